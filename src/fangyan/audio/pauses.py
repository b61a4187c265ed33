"""The short silences inside a stretch of speech."""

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
    edges = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    for start, end in edges:
        quiet[start:end] = (end - start) * frame_seconds >= _SHORTEST_SECONDS
    return quiet
