"""The one path from recordings to results, for short clips, long files, corpora and uploads alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from fangyan.audio.features import HOP
from fangyan.audio.segmenter import Segmenter, SpeechSegment
from fangyan.corpus.clip import Clip
from fangyan.errors import ModelError
from fangyan.models.interface import DialectResult
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.recognition.builder import TranscriptBuilder
from fangyan.recognition.coverage import CheckedSegment
from fangyan.recognition.reading import clip_blocks
from fangyan.results import Passage, SavedPassages, Segment
from fangyan.runtime.batching import isolating_failures
from fangyan.runtime.heap import release_gaps
from fangyan.runtime.placement import Placement

Event = tuple[Clip, Segment | Transcript]
Step = tuple[TranscriptBuilder, SpeechSegment | Segmenter]  # A segment to decode, or the end of a clip.
Saved = Callable[[Clip], SavedPassages | None]

BATCHES_AHEAD = 3  # Read before decoding, so that segments of like length can be put together.


class ReadAhead:
    """Steps that have been read, and wait to be decoded together."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self.steps: list[Step] = []
        self.clips = self.samples = 0

    def add(self, steps: Sequence[Step]) -> None:
        lengths = [len(step.samples) for _, step in steps if isinstance(step, SpeechSegment)]
        self.steps += steps
        self.clips += max(1, len(lengths))  # Silence counts too, so that reading always ends.
        self.samples += sum(lengths)

    def fills(self, batches: int = BATCHES_AHEAD) -> bool:
        limits = self._placement
        return (
            self.samples // HOP >= batches * limits.batch_frames or self.clips >= batches * limits.batch_clips
        )


class Pipeline(ABC):
    """Reads, segments, batches and assembles. A subclass says what is done with each speech segment."""

    def __init__(self, name: str, placement: Placement, max_seconds: float) -> None:
        self.name, self._placement, self._max_seconds = name, placement, max_seconds

    @abstractmethod
    def check(self, options: Options) -> Options:
        """Refuse what cannot be honoured, and spell the rest as the model does."""

    @abstractmethod
    def _process(
        self, options: Options, speech: Sequence[SpeechSegment]
    ) -> Sequence[CheckedSegment | DialectResult]: ...

    def _builder(self, clip: Clip, options: Options) -> TranscriptBuilder:
        return TranscriptBuilder(clip, options)

    def run(self, clips: Iterable[Clip], options: Options, saved: Saved | None = None) -> Iterator[Event]:
        """For each clip in turn, give its segments as they become ready and then its transcript.

        `saved` gives a store for a long clip's passages. Those that are in it are not decoded again.
        """
        options = self.check(options)
        return self.events(
            (self.begin(clip, clip_blocks(clip, options), options) for clip in clips), options, saved
        )

    def begin(
        self, clip: Clip, blocks: Iterable[np.ndarray], options: Options
    ) -> tuple[TranscriptBuilder, Segmenter]:
        """Make ready to read one clip, with options that have been checked."""
        segmenter = Segmenter(
            blocks, self._max_seconds, options.detect_speech, never_empty=bool(options.labels)
        )
        return self._builder(clip, options), segmenter

    def events(
        self,
        begun: Iterable[tuple[TranscriptBuilder, Segmenter]],
        options: Options,
        saved: Saved | None = None,
    ) -> Iterator[Event]:
        for number, steps in enumerate(self._placement.feed(self._read_ahead(begun))):
            events = list(self.decode_batch(steps, options, saved))
            if number:  # A short job would only fault the same pages in again.
                release_gaps()
            yield from events

    def decode_batch(
        self, steps: Sequence[Step], options: Options, saved: Saved | None = None
    ) -> Iterator[Event]:
        """Steps of different clips may alternate, as long as each clip's stay in order."""
        passages = self._passages(steps, options, saved)
        for builder, step in steps:
            if isinstance(step, Segmenter):
                yield from ((builder.clip, segment) for segment in builder.end())
                yield builder.clip, builder.build(self.name, step)
            elif isinstance(passage := passages[step], ModelError):
                builder.error = str(passage)
            else:
                yield from ((builder.clip, segment) for segment in builder.add(passage))

    def _passages(
        self, steps: Sequence[Step], options: Options, saved: Saved | None
    ) -> dict[SpeechSegment, Passage | ModelError]:
        passages: dict[SpeechSegment, Passage | ModelError] = {}
        stores = {builder: saved(builder.clip) if saved else None for builder in dict(steps)}
        fresh = []
        for builder, step in steps:
            if isinstance(step, Segmenter):
                stores[builder] = None  # The clip's whole result is about to be kept instead.
            elif (store := stores[builder]) is not None and (passage := store.get(_place(step))):
                passages[step] = passage
            else:
                fresh.append((builder, step))
        results = isolating_failures(partial(self._process, options), [speech for _, speech in fresh])
        for (builder, speech), result in zip(fresh, results, strict=True):
            if isinstance(result, ModelError):
                passages[speech] = result
                continue
            passages[speech] = passage = builder.passage(speech, result)
            if (store := stores[builder]) is not None:
                store[_place(speech)] = passage
        return passages

    def _read_ahead(self, begun: Iterable[tuple[TranscriptBuilder, Segmenter]]) -> Iterator[list[Step]]:
        """The work in input order, in portions of bounded size."""
        ahead = ReadAhead(self._placement)
        for builder, segmenter in begun:
            for speech in segmenter:
                if ahead.fills():
                    yield ahead.steps
                    ahead = ReadAhead(self._placement)
                ahead.add([(builder, speech)])
            if not ahead.steps or ahead.steps[-1][0] is not builder:
                ahead.add([])
            ahead.steps.append((builder, segmenter))
            if ahead.fills():
                yield ahead.steps
                ahead = ReadAhead(self._placement)
        yield ahead.steps


def _place(speech: SpeechSegment) -> str:
    return f"{speech.channel}:{speech.start}+{len(speech.samples)}"
