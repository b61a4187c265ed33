"""The one path from recordings to results, for short clips, long files and corpora alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, ModelError
from fangyan.recognition.arguments import Audio, Recordings, many_sources, one_source
from fangyan.recognition.assembly import Draft, Passage
from fangyan.recognition.cutting import Cutter, Stretch
from fangyan.recognition.decoded import Checked, Named, Namer
from fangyan.recognition.options import Options
from fangyan.recognition.reading import clip_blocks
from fangyan.results import Segment, Transcript
from fangyan.runtime.heap import release_gaps
from fangyan.runtime.placement import out_of_memory

Inputs = Iterable[str | Path] | str | Path
Event = tuple[Clip, Segment | Transcript]
Step = tuple[Draft, Stretch | Cutter]  # A stretch to decode, or the end of a clip.

BATCHES_AHEAD = 3  # Read before decoding, so that clips of like length can be put together.


class SavedPassages(Protocol):
    """The finished passages of one clip, by their place in it. A dictionary will do."""

    def get(self, place: str, /) -> Passage | None: ...

    def __setitem__(self, place: str, passage: Passage, /) -> None: ...


Saved = Callable[[Clip], SavedPassages | None]


def _nothing_saved(clip: Clip) -> None:
    return None


class Pipeline(ABC):
    """Reads, cuts, batches and assembles. A subclass says what is done with each stretch of speech."""

    def __init__(self, name: str, model: Namer) -> None:
        self.name = name
        self._model = model

    def run(self, clips: Iterable[Clip], options: Options, saved: Saved = _nothing_saved) -> Iterator[Event]:
        """For each clip in turn, its segments as they become ready and then its transcript.

        `saved` gives a store for a long clip's passages. Those that are in it are not decoded again.
        """
        options = self.check(options)
        return self._events(
            (self.begin(clip, clip_blocks(clip, options), options) for clip in clips), options, saved
        )

    @abstractmethod
    def check(self, options: Options) -> Options:
        """Refuse what cannot be honoured, and spell the rest as the model does."""

    @abstractmethod
    def _process(self, stretches: Sequence[Stretch], options: Options) -> Sequence[Checked | Named]: ...

    def _one(self, audio: Audio, sample_rate: int | None, options: Options) -> Transcript:
        options = self.check(options)
        draft, cutter = self.begin(*one_source(audio, sample_rate, options), options)
        *_, (_, transcript) = self._events([(draft, cutter)], options)
        if cutter.error or draft.error:
            raise AudioError(cutter.error) if cutter.error else ModelError(draft.error)
        assert isinstance(transcript, Transcript)
        return transcript

    def _many(
        self, inputs: Recordings, options: Options, sample_rate: int | None = None
    ) -> Iterator[Transcript]:
        options = self.check(options)
        sources = many_sources(inputs, sample_rate, options)
        events = self._events((self.begin(clip, blocks, options) for clip, blocks in sources), options)
        return (result for _, result in events if isinstance(result, Transcript))

    def begin(self, clip: Clip, blocks: Iterable[np.ndarray], options: Options) -> tuple[Draft, Cutter]:
        return Draft(clip, options), Cutter(blocks, self._model.max_seconds, options)

    def _events(
        self, jobs: Iterable[tuple[Draft, Cutter]], options: Options, saved: Saved = _nothing_saved
    ) -> Iterator[Event]:
        for number, steps in enumerate(self._model.placement.feed(self._windows(jobs))):
            events = list(self.settle(steps, options, saved))
            if number:  # A short job would only fault the same pages in again.
                release_gaps()
            yield from events

    def settle(
        self, steps: Sequence[Step], options: Options, saved: Saved = _nothing_saved
    ) -> Iterator[Event]:
        """Decode one lot. Steps of different clips may alternate, if each clip's stay in order."""
        passages = self._passages(steps, options, saved)
        for draft, step in steps:
            if isinstance(step, Cutter):
                yield draft.clip, draft.finish(self.name, step)
            elif isinstance(passage := passages[step], ModelError):
                draft.error = str(passage)
            else:
                draft.add(passage)
                yield from ((draft.clip, segment) for segment in passage.segments)

    def _passages(
        self, steps: Sequence[Step], options: Options, saved: Saved
    ) -> dict[Stretch, Passage | ModelError]:
        passages: dict[Stretch, Passage | ModelError] = {}
        stores = {draft: saved(draft.clip) for draft in {draft for draft, _ in steps}}
        fresh = []
        for draft, step in steps:
            if isinstance(step, Cutter):
                stores[draft] = None  # The clip's whole result is about to be kept instead.
            elif (store := stores[draft]) is not None and (passage := store.get(_place(step))):
                passages[step] = passage
            else:
                fresh.append((draft, step))
        results = self._decode([stretch for _, stretch in fresh], options)
        for (draft, stretch), result in zip(fresh, results, strict=True):
            if isinstance(result, ModelError):
                passages[stretch] = result
                continue
            passages[stretch] = passage = draft.passage(stretch, result)
            if (store := stores[draft]) is not None:
                store[_place(stretch)] = passage
        return passages

    def _windows(self, jobs: Iterable[tuple[Draft, Cutter]]) -> Iterator[list[Step]]:
        """The work in input order, in lots of bounded size."""
        placement = self._model.placement
        most_samples = BATCHES_AHEAD * placement.batch_frames * SAMPLE_RATE // 100
        most_steps = BATCHES_AHEAD * placement.batch_clips * 2
        steps: list[Step] = []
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

    def _decode(
        self, stretches: Sequence[Stretch], options: Options
    ) -> Sequence[Checked | Named | ModelError]:
        try:
            return self._process(stretches, options) if stretches else []
        except ModelError as error:
            if len(stretches) == 1:
                return [error]
        except torch.OutOfMemoryError:
            if len(stretches) == 1:
                return [out_of_memory()]
        # One stretch that fails must not cost the others their results, and half a lot may fit in memory.
        half = len(stretches) // 2
        return [*self._decode(stretches[:half], options), *self._decode(stretches[half:], options)]


def _place(stretch: Stretch) -> str:
    return f"{stretch.channel}:{stretch.start}+{len(stretch.samples)}"
