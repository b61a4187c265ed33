"""The short silences inside a segment of speech."""

import numpy as np
from numpy.typing import NDArray

from fangyan.audio import SAMPLE_RATE

_SHORTEST_SECONDS = 0.12  # The closure of a stop consonant is shorter.
_RANGE_DECIBELS = 50  # Digital silence must not make room noise look loud.


def pause_frames(samples: NDArray[np.float32], frame_seconds: float) -> NDArray[np.bool_]:
    """For each whole frame, whether it lies in a run that is far quieter than the speech around it."""
    size = round(frame_seconds * SAMPLE_RATE)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    decibels = 10 * np.log10(frames.var(axis=1) + 1e-12)
    floor, loud = np.percentile(decibels, [5, 95])
    floor = max(floor, loud - _RANGE_DECIBELS)
    quiet = decibels < floor + 0.3 * (loud - floor)
    for start, end in runs(quiet):
        quiet[start:end] = (end - start) * frame_seconds >= _SHORTEST_SECONDS
    return quiet


def runs(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and the end of each run of marked frames."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def phrases(pauses: NDArray[np.bool_], start: int, end: int, least: int, most: int) -> list[tuple[int, int]]:
    """Cut frames at their longest pauses, until each part has at most `most` frames or no pause is left.

    Every part keeps at least `least` frames of sound.
    """
    sound = np.cumsum(~pauses[start:end])
    cuts = [
        (last - first, start + (first + last) // 2)
        for first, last in runs(pauses[start:end])
        if end - start > most and least <= sound[first] <= sound[-1] - least
    ]
    if not cuts:
        return [(start, end)]
    _, cut = max(cuts)
    return phrases(pauses, start, cut, least, most) + phrases(pauses, cut, end, least, most)
