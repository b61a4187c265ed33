"""The recogniser that `fangyan.load` returns. Short clips, long files and corpora take one path."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import array_blocks, read_blocks
from fangyan.corpus.clip import Clip
from fangyan.corpus.inputs import collect_clips
from fangyan.dialects import CHALLENGE_LABELS, require_label
from fangyan.errors import AudioError, ModelError, UsageError
from fangyan.recognition.assembly import Draft
from fangyan.recognition.cutting import Cutter, Stretch
from fangyan.recognition.decoded import Decoded, SpeechEngine
from fangyan.recognition.options import Options
from fangyan.results import Segment, Transcript

Event = tuple[Clip, Segment | Transcript]
_Step = tuple[Draft, Stretch | Cutter]  # A stretch to decode, or the end of a clip.

_BATCHES_AHEAD = 3  # Read before decoding, so that clips of like length can be put together.


class Recognizer:
    """Keyword `options` are the fields of `fangyan.Options`."""

    def __init__(self, name: str, engine: SpeechEngine) -> None:
        self.name = name
        self.engine = engine

    @property
    def dialects(self) -> tuple[str, ...]:
        """The labels that this model can give."""
        return self.engine.dialects

    def transcribe(
        self, audio: str | os.PathLike[str] | np.ndarray, sample_rate: int | None = None, **options: Any
    ) -> Transcript:
        """Transcribe one file, or an array of samples at `sample_rate`. Raises if that fails."""
        chosen = self._check(Options(**options))
        if isinstance(audio, str | os.PathLike):
            clip = Clip(Path(audio).stem, Path(audio))
            blocks = _file_blocks(clip, chosen)
        elif sample_rate is None:
            raise UsageError("An array of samples needs its sample_rate.")
        else:
            clip, blocks = Clip("array"), array_blocks(audio, sample_rate, split=chosen.channels == "split")
        draft, cutter = self._begin(clip, blocks, chosen)
        *_, (_, transcript) = self._events([(draft, cutter)], chosen)
        if cutter.error or draft.error:
            raise AudioError(cutter.error) if cutter.error else ModelError(draft.error)
        assert isinstance(transcript, Transcript)
        return transcript

    def transcribe_many(
        self, inputs: Iterable[str | Path] | str | Path, **options: Any
    ) -> Iterator[Transcript]:
        """Transcribe files, folders and manifests, lazily and in order. A failure goes in its `error`."""
        clips = collect_clips([inputs] if isinstance(inputs, str | Path) else list(inputs))
        return (result for _, result in self.run(clips, Options(**options)) if isinstance(result, Transcript))

    def run(self, clips: Iterable[Clip], options: Options) -> Iterator[Event]:
        """For each clip in turn, its segments as they become ready and then its transcript."""
        options = self._check(options)
        return self._events(
            (self._begin(clip, _file_blocks(clip, options), options) for clip in clips), options
        )

    def _check(self, options: Options) -> Options:
        if options.search not in (None, *self.engine.searches):
            searches = " or ".join(self.engine.searches)
            raise UsageError(f"{self.name} has no {options.search} search: use {searches}.")
        if options.dialect is None:
            return options
        label = require_label(options.dialect, self.dialects, self.name)
        if options.challenge and label not in CHALLENGE_LABELS:
            raise UsageError(f"{label} is not one of the challenge's 16 labels.")
        return replace(options, dialect=label)

    def _begin(self, clip: Clip, blocks: Iterable[np.ndarray], options: Options) -> tuple[Draft, Cutter]:
        return Draft(clip, options), Cutter(blocks, self.engine.max_seconds, options)

    def _events(self, jobs: Iterable[tuple[Draft, Cutter]], options: Options) -> Iterator[Event]:
        for steps in self._windows(jobs):
            decoded = iter(self._decode([step for _, step in steps if isinstance(step, Stretch)], options))
            for draft, step in steps:
                if isinstance(step, Cutter):
                    yield draft.clip, draft.finish(self.name, step.samples, step.error)
                elif isinstance(result := next(decoded), ModelError):
                    draft.error = str(result)
                elif segment := draft.add(step, result):
                    yield draft.clip, segment

    def _windows(self, jobs: Iterable[tuple[Draft, Cutter]]) -> Iterator[list[_Step]]:
        """The work in input order, in lots of bounded size."""
        placement = self.engine.placement
        most_samples = _BATCHES_AHEAD * placement.batch_frames * SAMPLE_RATE // 100
        most_steps = _BATCHES_AHEAD * placement.batch_clips * 2
        steps: list[_Step] = []
        samples = 0
        for draft, cutter in jobs:
            for stretch in cutter:
                if samples >= most_samples or len(steps) >= most_steps:
                    yield steps
                    steps, samples = [], 0
                steps.append((draft, stretch))
                samples += len(stretch.samples)
            steps.append((draft, cutter))
            if len(steps) >= most_steps:
                yield steps
                steps, samples = [], 0
        yield steps

    def _decode(self, stretches: Sequence[Stretch], options: Options) -> Sequence[Decoded | ModelError]:
        try:
            return self.engine.decode([stretch.samples for stretch in stretches], options)
        except ModelError as error:
            if len(stretches) == 1:
                return [error]
        # One stretch that overflows must not cost the others their results.
        return [self._decode([stretch], options)[0] for stretch in stretches]


def _file_blocks(clip: Clip, options: Options) -> Iterator[np.ndarray]:
    if clip.audio is None:
        raise AudioError(f"The manifest names no audio for {clip.key}.")
    split = options.channels == "split"
    yield from read_blocks(clip.audio, start=clip.start, end=clip.end, channel=clip.channel, split=split)
