"""Silencing what one channel only overhears of another."""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fangyan.audio.vad import FRAME

_WINDOW, _HOP = 16, 4  # Frames: half a second, in which two channels are compared.
_REACH = 6  # Frames by which a leak may trail its source, through a delay or a room's echo.
_MOST_LEAK = 0.5  # Of the source's level. Channels that are nearer than this share the sound as equals.
_LEAST_LIKENESS = 0.12  # Unrelated sounds stay under 0.08.
_LEAST_COPIES, _LEAST_SHARE = 4, 0.2  # Of the windows in which a channel is the fainter.
_MARGIN = 2.5  # A frame that is this much louder than the leak holds a voice of its own.


def without_crosstalk(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same (channels, n) samples, with zeros where a channel holds only a faint copy of another."""
    lead = np.zeros((0, 0), np.float32)
    for block in blocks:
        if len(block) == 1:
            yield block
            continue
        # The end of the last block lets the first frames of this one be judged too.
        joined = np.concatenate([lead, block], axis=1) if lead.size else block
        lead = joined[:, -_WINDOW * FRAME :]
        padded = np.pad(joined, ((0, 0), (0, -joined.shape[1] % (_HOP * FRAME) + _WINDOW * FRAME)))
        frames = padded.reshape(len(block), -1, FRAME)
        levels = frames.std(axis=2)
        leaked = np.zeros(levels.shape, bool)
        for own, other in permutations(range(len(block)), 2):
            leaked[own] |= _leaked_frames(padded[own], padded[other], levels[own], levels[other])
        cleaned = np.where(leaked[..., None], 0, frames).reshape(padded.shape)
        yield cleaned[:, joined.shape[1] - block.shape[1] : joined.shape[1]]


def _leaked_frames(
    own: np.ndarray, other: np.ndarray, own_levels: np.ndarray, other_levels: np.ndarray
) -> np.ndarray:
    own_sums, other_sums = (
        sliding_window_view(each, _WINDOW)[::_HOP].sum(axis=1) for each in (own_levels, other_levels)
    )
    fainter = np.flatnonzero((own_sums > 0) & (own_sums < _MOST_LEAK * other_sums))
    pairs = (sliding_window_view(each, _WINDOW * FRAME)[:: _HOP * FRAME][fainter] for each in (own, other))
    correlations = _correlations(*pairs)
    # Two voices of like pitch correlate now and then, but only a leak does so at one delay throughout.
    alike = correlations > _LEAST_LIKENESS
    delay = alike.sum(axis=0).argmax()
    copies = fainter[alike.take([delay - 1, delay, delay + 1], axis=1, mode="wrap").any(axis=1)]
    near_copy = np.zeros(len(own_levels), bool)
    if len(copies) < max(_LEAST_COPIES, _LEAST_SHARE * len(fainter)):
        return near_copy
    for first in copies * _HOP:
        near_copy[max(0, first - _HOP) : first + _WINDOW + _HOP] = True
    leak = np.median(own_sums[copies] / other_sums[copies])
    source = sliding_window_view(np.pad(other_levels, (_REACH, 1)), _REACH + 2).max(axis=1)
    return near_copy & (own_levels < min(_MARGIN * leak, 1) * source)


def _correlations(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each pair of rows, their cross-correlation by phase alone (GCC-PHAT), from 0 to 1 at each delay."""
    size = own.shape[1]
    taper = np.hanning(size).astype(np.float32)
    # Up to 4 kHz, since a telephone line carries nothing above.
    cross = (np.fft.rfft(own * taper) * np.fft.rfft(other * taper).conj())[:, : size // 4 + 1]
    return np.abs(np.fft.irfft(cross / np.abs(cross).clip(1e-20)))
