"""From planned draws to padded tensors, in worker processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.effects import change_speed
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, FangyanError
from fangyan.runtime.cores import usable_cores
from fangyan.text.join import join_text
from fangyan.training.augment import Augmenter
from fangyan.training.corpus import Skipped, read_clip
from fangyan.training.recipe import Recipe
from fangyan.training.sampling import Draw
from fangyan.training.task import Examples, Sample, Tensors

_LEAST_SAMPLES = SAMPLE_RATE // 10


@dataclass
class Loaded:
    """One forward pass."""

    batch: Tensors | None = None  # None if no clip could be read.
    draws: list[Draw] = field(default_factory=list)  # Those in the batch.
    seconds: list[float] = field(default_factory=list)
    samples: list[Samples] = field(default_factory=list)  # Kept for draws that are not augmented.
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return int(self.batch["tokens"].sum()) if self.batch else 0


class Loader(Dataset[Loaded | FangyanError]):
    def __init__(self, recipe: Recipe, examples: Examples, on_cuda: bool) -> None:
        self._examples = examples
        # The sampler has already chosen each speed.
        self._augmenter = Augmenter(recipe.augmentation.model_copy(update={"speed": ()}))
        self._cache: dict[object, Samples] = {}
        self._room = self._capacity = recipe.runtime.cache_megabytes << 20
        self._workers = recipe.runtime.workers
        if self._workers is None:
            cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            self._workers = max(1, min(8, cores - 1 if on_cuda else cores // 8))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker has no use for the validation audio that this process has cached."""
        return self.__dict__ | {"_cache": {}, "_room": self._capacity}

    def load(self, parts: Iterable[Sequence[Draw]], in_workers: bool = True) -> Iterator[Loaded]:
        workers = self._workers if in_workers else 0
        assert workers is not None
        for loaded in DataLoader(self, batch_size=None, sampler=parts, num_workers=workers, collate_fn=_same):
            if isinstance(loaded, FangyanError):
                raise loaded
            yield loaded

    def __getitem__(self, draws: Sequence[Draw]) -> Loaded | FangyanError:
        try:
            return self._load(draws)
        except FangyanError as error:
            return error  # Raised in a worker, its message would come back wrapped in a traceback.

    def _load(self, draws: Sequence[Draw]) -> Loaded:
        loaded, examples = Loaded(), []
        for draw in draws:
            heard = [(clip, self._read(clip, loaded.skipped)) for clip in draw.clips]
            if not (sound := [(clip, samples) for clip, samples in heard if samples is not None]):
                continue
            rng = None if draw.seed is None else np.random.default_rng(draw.seed)
            sample = self._utterance(draw, sound, rng)
            augment = _same if rng is None else partial(self._augmenter.features, rng=rng)
            examples.append(self._examples.example(sample, augment, rng))
            loaded.draws.append(draw)
            loaded.seconds.append(len(sample.samples) / SAMPLE_RATE)
            loaded.samples += [sample.samples] if rng is None else []
        loaded.batch = self._examples.collate(examples) if examples else None
        return loaded

    def _utterance(
        self, draw: Draw, sound: Sequence[tuple[Clip, Samples]], rng: np.random.Generator | None
    ) -> Sample:
        samples = change_speed(np.concatenate([samples for _, samples in sound]), draw.speed)
        kept = max(_LEAST_SAMPLES, len(samples) - round(draw.cut * SAMPLE_RATE))
        samples = samples[: min(kept, int(self._examples.max_seconds * SAMPLE_RATE))]
        if rng is not None:
            samples = self._augmenter.waveform(samples, rng)
        ends = accumulate(len(each) / draw.speed for _, each in sound)
        times = [0.0, *(min(end, len(samples)) / SAMPLE_RATE for end in ends)]
        texts = [clip.text or "" for clip, _ in sound]
        spans = list(zip(times, times[1:], texts, strict=False))
        return Sample(samples, join_text(texts), sound[0][0].dialect, spans)

    def _read(self, clip: Clip, skipped: list[Skipped]) -> Samples | None:
        key = (clip.audio, clip.start, clip.end, clip.channel)
        if key in self._cache:
            return self._cache[key]
        try:
            samples = read_clip(clip)
        except AudioError, OSError:
            skipped.append(Skipped.of(clip, "damaged audio"))
            return None
        # A header may understate the length, and the text of a clip that was cut would not be heard.
        if not _LEAST_SAMPLES <= len(samples) <= (self._examples.max_seconds + 0.1) * SAMPLE_RATE:
            skipped.append(Skipped.of(clip, "audio of another length than its header says"))
            return None
        if samples.nbytes <= self._room:
            self._cache[key] = samples
            self._room -= samples.nbytes
        return samples


def _same(value: Any) -> Any:
    return value
