"""Who spoke when, from the embeddings of a whole recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fangyan.errors import UsageError
from fangyan.finishing.speakers.clustering import cluster, sum_by_label
from fangyan.finishing.speakers.viterbi import best_path
from fangyan.finishing.speakers.voices import Voices, unit_length

_PASSES = 2  # Of resegmentation. Each fits the centroids to the windows that they won.
# Of a change of speaker, in cosine similarity times seconds.
_CHANGE_COST, _CHANGE_COST_AT_PAUSE = 0.08, 0.02
_NARROWBAND_SHARE = 0.2  # Of the speech. A few callers are enough to be mistaken for each other.
_MAX_PAUSE = 0.5  # Seconds. A longer pause ends a turn, though the same speaker goes on.


@dataclass(frozen=True, slots=True)
class Turn:
    """One speaker's stretch of speech, in seconds. Speakers are numbered from 0 as they first speak."""

    start: float
    end: float
    speaker: int


def find_turns(voices: Sequence[Voices], count: int | None) -> list[Turn]:
    """The turns of one recording, in order and without overlap, from its VAD segments in order.

    There are `count` speakers, or fewer if the speech cannot be shared among so many. With None, their number
    is estimated.
    """
    if count is not None and count < 1:
        raise UsageError(f"The number of speakers must be at least 1, not {count}.")
    voices = [each for each in voices if len(each.times)]
    if not voices:
        return []
    seconds = np.array([each.durations.sum() for each in voices])
    narrowband_share = np.average([each.is_narrowband for each in voices], weights=seconds)
    centroids = cluster(
        np.concatenate([each.chunk_embeddings for each in voices]),
        np.concatenate([each.chunk_durations for each in voices]),
        count,
        is_narrowband=bool(narrowband_share >= _NARROWBAND_SHARE),
    )
    for _ in range(_PASSES):
        labels, centroids = _resegment(voices, centroids)
    turns: list[Turn] = []
    numbers: dict[int, int] = {}
    for each, own in zip(voices, labels, strict=True):
        for (start, end), label in zip(each.times.tolist(), own.tolist(), strict=True):
            speaker = numbers.setdefault(label, len(numbers))
            if turns and turns[-1].speaker == speaker and start - turns[-1].end <= _MAX_PAUSE:
                start = turns.pop().start
            turns.append(Turn(start, end, speaker))
    return turns


def _resegment(voices: Sequence[Voices], centroids: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The speaker of each window of each VAD segment, and the centroids of the speakers so found."""
    labels, sums = [], np.zeros(centroids.shape)
    for each in voices:
        weighted = unit_length(each.embeddings) * each.durations[:, None]
        at_pause = each.times[1:, 0] > each.times[:-1, 1]
        labels.append(
            best_path(weighted @ centroids.T, np.where(at_pause, _CHANGE_COST_AT_PAUSE, _CHANGE_COST))
        )
        sums += sum_by_label(weighted, labels[-1], len(centroids))
    return labels, unit_length(sums[sums.any(axis=1)])
