"""Any recording or array, as float32 blocks at 16 kHz."""

import math
from collections.abc import Generator, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.convert import BLOCK_SECONDS, MAX_FLOAT_PEAK, Mixer, check_rate, gather, resample, to_float
from fangyan.audio.track import open_track
from fangyan.errors import AudioError

_MAX_ARRAY_CHANNELS = 32


def read_blocks(
    source: str | Path | BinaryIO,
    *,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
    split: bool = False,
) -> Generator[np.ndarray, None, None]:
    """The stretch from `start` to `end` seconds, as (channels, n) blocks of about ten seconds.

    There is one row, the mix or the chosen `channel`, unless `split` asks for all of them.
    A damaged or truncated file yields what is readable, then raises AudioError.
    """
    start, end = start or 0.0, math.inf if end is None else end
    with open_track(source) as track:
        if not 0 <= start <= end or start == math.inf:
            raise AudioError(f"there is no stretch from {start} s to {end} s")
        if channel is not None and not 0 <= channel < track.channels:
            raise AudioError(f"it has no channel {channel}, only {track.channels} counted from 0")
        second, pieces = track.read(start, end)
        position = second * SAMPLE_RATE
        first, last = round(start * SAMPLE_RATE), np.rint(end * SAMPLE_RATE)
        for block in _convert(pieces, track.channels, channel, split):
            wanted = block[:, max(0, first - position) : int(np.clip(last - position, 0, block.shape[1]))]
            position += block.shape[1]
            if wanted.size:
                yield wanted
        track.check(end)
        if position < first:
            raise AudioError(
                f"the audio ends at {position / SAMPLE_RATE:.2f} s, before the start at {start} s"
            )


def read_samples(
    path: str | Path, *, start: float | None = None, end: float | None = None, channel: int | None = None
) -> np.ndarray:
    """A whole clip as one mono array."""
    rows = [block[0] for block in read_blocks(path, start=start, end=end, channel=channel)]
    return np.concatenate([np.zeros(0, np.float32), *rows])


def probe_duration(path: str | Path) -> float | None:
    """Seconds according to the header, which may be an estimate. None if it is silent or unreadable."""
    try:
        if not Path(path).is_file():  # Probing a pipe would use it up.
            return None
        with open_track(path) as track:
            return track.duration
    except (AudioError, OSError):
        return None


def array_blocks(samples: np.ndarray, sample_rate: int, *, split: bool = False) -> Iterator[np.ndarray]:
    """Like `read_blocks`, from floats in -1..1 or integer PCM, mono or 2-D either way round."""
    try:
        rate = check_rate(sample_rate)
        rows = _channel_rows(samples)
        pieces = ((rate, to_float(rows[:, at : at + rate])) for at in range(0, rows.shape[1], rate))
        yield from _convert(pieces, len(rows), None, split)
    except AudioError as error:
        raise AudioError(f"Cannot read the array: {error}.") from None


def _channel_rows(samples: np.ndarray) -> np.ndarray:
    try:
        rows = np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AudioError(f"it is not an array of numbers ({error})") from error
    if rows.dtype.kind not in "fiu":
        raise AudioError(f"samples must be floats or integers, not {rows.dtype}")
    if rows.ndim not in (1, 2) or (rows.ndim == 2 and min(rows.shape) > _MAX_ARRAY_CHANNELS):
        raise AudioError(f"its shape is {rows.shape}, not (samples,) or samples by at most 32 channels")
    if not rows.size:
        return np.zeros((1, 0), np.float32)
    low, high = float(rows.min()), float(rows.max())
    if rows.dtype.kind == "f":
        if MAX_FLOAT_PEAK < (peak := max(-low, high)) < math.inf:
            raise AudioError(f"floats must lie in -1..1, but reach {peak:g}; divide 16-bit values by 32768")
    elif rows.dtype.itemsize > 2 and low >= -(2**15) and high < 2**15:
        rows = rows.astype(np.int16)  # 16-bit values in a wider type, as a Python list gives.
    elif rows.dtype.itemsize > 4:
        raise AudioError("64-bit integers have no known full scale; pass int16, int32 or floats in -1..1")
    rows = np.atleast_2d(rows)
    return rows.T if len(rows) > rows.shape[1] else rows


def _convert(
    pieces: Iterable[tuple[int, np.ndarray]], channels: int, channel: int | None, split: bool
) -> Iterator[np.ndarray]:
    mix = Mixer(channels)

    def choose_rows(block: np.ndarray) -> np.ndarray:
        if not np.isfinite(block).all():
            raise AudioError("some samples are NaN or infinite")
        if channel is not None:
            return block[channel : channel + 1]
        return block if split else mix(block)

    for rate, run in groupby(pieces, itemgetter(0)):
        blocks = gather(map(itemgetter(1), run), BLOCK_SECONDS * rate)
        yield from (block for block in resample(map(choose_rows, blocks), rate) if block.size)
