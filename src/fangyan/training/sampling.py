"""Which clips each update hears. The plan follows from the seed alone, so a resumed run repeats it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from fangyan.corpus.clip import Clip
from fangyan.training.corpus import Recording, seconds
from fangyan.training.recipe import BatchSettings, Recipe

_POOL_BATCHES = 200  # Sorted by length together. More would cut padding little, and vary batches less.
_JITTER = 0.03  # Of lengths when sorting, so that a small corpus does not form the same batches every time.


@dataclass(frozen=True, slots=True)
class Draw:
    """One example. Whatever changes its length is decided here, so that batches need little padding."""

    clips: tuple[Clip, ...]
    seed: int | None = None  # None: not to be augmented.
    speed: float = 1.0
    cut: float = 0.0  # Seconds taken off the end.

    @property
    def seconds(self) -> float:
        return sum(map(seconds, self.clips)) / self.speed - self.cut


class Sampler:
    def __init__(self, recipe: Recipe, recordings: Sequence[Recording], max_seconds: float) -> None:
        self._recipe, self._max_seconds = recipe, min(max_seconds, recipe.data.max_seconds)
        self._size = len(recordings)
        self._cells: dict[tuple[int, str | None], list[Recording]] = defaultdict(list)
        for recording in recordings:
            self._cells[recording.dataset, recording.clip.dialect].append(recording)
        self.shares = self._shares()

    def steps(self) -> int:
        """An epoch draws as many clips as the training sets hold."""
        if self._recipe.steps:
            return self._recipe.steps
        assert self._recipe.epochs
        updates = clips = 0
        batches = iter(self)
        while clips < self._recipe.epochs * self._size:
            updates, clips = updates + 1, clips + sum(len(draw.clips) for draw in next(batches))
        return updates

    def __iter__(self) -> Iterator[list[Draw]]:
        """Batches without end."""
        rng = np.random.default_rng([self._recipe.seed, 0])
        draws, limits = self._draws(rng), self._recipe.batch
        while True:
            pool: list[Draw] = []
            # A pool holds an epoch at most, or the clips of one batch could all be the same one.
            heard, length = 0, 0.0
            while heard < self._size and not _is_over(limits, len(pool), length, _POOL_BATCHES):
                pool.append(draw := next(draws))
                heard, length = heard + len(draw.clips), length + draw.seconds
            jittered = np.array([draw.seconds for draw in pool]) * rng.uniform(1, 1 + _JITTER, len(pool))
            batches = into_batches([pool[index] for index in jittered.argsort(kind="stable")], limits)
            yield from (batches[index] for index in rng.permutation(len(batches)))

    def _shares(self) -> dict[tuple[int, str | None], float]:
        """The share of the draws for each dialect of each set."""
        settings, sets = self._recipe.sampling, self._recipe.data.train
        side = 0 if settings.by == "dataset" else 1
        sizes: Counter[object] = Counter()
        for cell, members in self._cells.items():
            sizes[cell[side]] += len(members)
        weights = {
            cell: len(members)
            * sizes[cell[side]] ** (settings.temperature - 1)
            * settings.oversample.get(cell[1] or "", 1)
            for cell, members in self._cells.items()
        }
        # A set with a share of its own is scaled alone, and the others together.
        rest = 1 - sum(dataset.share or 0 for dataset in sets)
        pools = {cell: cell[0] if sets[cell[0]].share else None for cell in weights}
        totals: dict[int | None, float] = defaultdict(float)
        for cell, weight in weights.items():
            totals[pools[cell]] += weight
        return {cell: (sets[cell[0]].share or rest) * weights[cell] / totals[pools[cell]] for cell in weights}

    def _draws(self, rng: np.random.Generator) -> Iterator[Draw]:
        streams = {cell: _shuffled_forever(members, rng) for cell, members in self._cells.items()}
        taken = dict.fromkeys(streams, 0)
        for rounds in count(1):
            groups = []
            for cell, stream in streams.items():
                due = round(rounds * self._size * self.shares[cell]) - taken[cell]
                taken[cell] += due
                groups += self._joined(list(islice(stream, due)), rng)
            yield from (self._draw(groups[index], rng) for index in rng.permutation(len(groups)))

    def _joined(self, recordings: Sequence[Recording], rng: np.random.Generator) -> list[list[Clip]]:
        """Short clips of one dialect and one speaker, run together."""
        settings = self._recipe.sampling
        groups: list[list[Clip]] = []
        growing: dict[str | None, list[Clip]] = {}
        for recording in recordings:
            clip, join = recording.clip, settings.join
            if recording.copies and rng.random() < settings.converted:
                clip = recording.copies[rng.integers(len(recording.copies))]
            if not join or seconds(clip) >= join.shorter_than or rng.random() >= join.probability:
                groups.append([clip])
                continue
            group = growing.get(clip.speaker)
            if group and sum(map(seconds, [*group, clip])) <= min(join.up_to, self._max_seconds):
                group.append(clip)
            else:
                growing[clip.speaker] = [clip]
                groups.append(growing[clip.speaker])
        return groups

    def _draw(self, clips: list[Clip], rng: np.random.Generator) -> Draw:
        length, streaming = sum(map(seconds, clips)), self._recipe.streaming
        speeds = [each for each in self._recipe.augmentation.speed if length / each <= self._max_seconds]
        speed = speeds[rng.integers(len(speeds))] if speeds else 1.0
        cut = 0.0
        if streaming and rng.random() < streaming.truncate:
            cut = rng.uniform(0, min(streaming.truncate_seconds, length / speed / 4))
        return Draw(tuple(clips), int(rng.integers(1 << 63)), speed, cut)


def into_batches(draws: Sequence[Draw], limits: BatchSettings) -> list[list[Draw]]:
    """Runs of draws within the limits. The draws are in order of length."""
    batches: list[list[Draw]] = []
    length = 0.0
    for draw in draws:
        if not batches or length + draw.seconds > limits.seconds or len(batches[-1]) == limits.clips:
            batches.append([])
            length = 0.0
        batches[-1].append(draw)
        length += draw.seconds
    # A last batch of one clip would weigh as much in its update as a full one.
    while len(batches) > 1 and len(batches[-1]) + 1 < len(batches[-2]):
        if (length := length + batches[-2][-1].seconds) > limits.seconds:
            break
        batches[-1].insert(0, batches[-2].pop())
    return batches


def into_parts(batch: Sequence[Draw], parts: int) -> list[list[Draw]]:
    """Dealt in turn, so that every process and pass has about the same work. A part may be empty."""
    return [list(batch[part::parts]) for part in range(parts)]


def _is_over(limits: BatchSettings, clips: int, length: float, batches: int) -> bool:
    return length >= batches * limits.seconds or clips >= batches * (limits.clips or math.inf)


def _shuffled_forever(members: Sequence[Recording], rng: np.random.Generator) -> Iterator[Recording]:
    while True:
        yield from (members[index] for index in rng.permutation(len(members)).tolist())
