"""Any recording or array, as float32 blocks at 16 kHz."""

import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.choice import list_tracks
from fangyan.audio.convert import (
    BLOCK_SECONDS,
    MAX_FLOAT_PEAK,
    Mixer,
    check_rate,
    gather,
    resample,
    side_by_side,
    to_float,
)
from fangyan.audio.track import Track, open_track, subject_of
from fangyan.errors import AudioError

_MAX_ARRAY_CHANNELS = 32


@lru_cache(maxsize=4096)
def log_once(note: str) -> None:
    """Tell the user, but not again for each clip of a file or each epoch of training."""
    logging.getLogger("fangyan").warning("%s", note)


def read_blocks(
    source: str | Path | BinaryIO,
    *,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
    split: bool = False,
    track: int | Literal["all"] | None = None,
    rate: int | None = None,
    language: str = "auto",
    name: str = "",
    tell: Callable[[str], object] = log_once,
) -> Generator[np.ndarray]:
    """The stretch from `start` to `end` seconds, as (channels, n) blocks of about ten seconds.

    A track gives one row, the mix or the chosen `channel`, unless `split` asks for all its channels.
    With `track="all"`, the rows of each track follow those of the one before. Without a `track`, the
    first that holds sound is read, preferring `language` and then Chinese, and `tell` gets a sentence
    that names the others. `rate` is that of raw samples, and `name` is the file name of an open file.
    A damaged or truncated file yields what is readable, then raises AudioError.
    """
    start, end = start or 0.0, math.inf if end is None else end
    number = None if track == "all" else track
    with open_track(source, track=number, rate=rate, language=language, name=name) as chosen:
        if not 0 <= start <= end or start == math.inf:
            raise AudioError(f"there is no stretch from {start} s to {end} s")
        streams = chosen.container.streams.audio
        tracks = chosen.with_others() if track == "all" else [chosen]
        for each in tracks:
            if channel is not None and not 0 <= channel < each.channels:
                raise AudioError(f"it has no channel {channel}, only {each.channels} counted from 0")
        read = [each.number for each in tracks]
        if number is None and (unread := [each for each in range(len(streams)) if each not in read]):
            tell(
                f"Of the audio tracks in {subject_of(source)}, read: {list_tracks(streams, read)}; "
                f"not read: {list_tracks(streams, unread)}. Choose with --track N or --track all."
            )
        ends: list[float] = []
        sources = [_stretch(each, start, end, channel, split, ends) for each in tracks]
        rows = [each.channels if split and channel is None else 1 for each in tracks]
        yield from side_by_side(sources, rows) if len(tracks) > 1 else sources[0]
        for each in tracks:
            if doubt := each.check(end):
                tell(f"The audio in {subject_of(source)} {doubt}.")
        if max(ends) < round(start * SAMPLE_RATE):
            raise AudioError(
                f"the audio ends at {max(ends) / SAMPLE_RATE:.2f} s, before the start at {start} s"
            )


def _stretch(
    track: Track, start: float, end: float, channel: int | None, split: bool, ends: list[float]
) -> Iterator[np.ndarray]:
    """One track's blocks. The number of the sample that it got to is then added to `ends`."""
    second, pieces = track.read(start, end)
    position = second * SAMPLE_RATE
    first, last = round(start * SAMPLE_RATE), np.rint(end * SAMPLE_RATE)
    for block in _convert(pieces, track.channels, channel, split):
        wanted = block[:, max(0, first - position) : int(np.clip(last - position, 0, block.shape[1]))]
        position += block.shape[1]
        if wanted.size:
            yield wanted
    ends.append(position)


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
    except AudioError, OSError:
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
    if rows.dtype.kind == "f":
        _checked_peak(rows)
    elif rows.dtype.itemsize > 2 and int(rows.min()) >= -(2**15) and int(rows.max()) < 2**15:
        rows = rows.astype(np.int16)  # 16-bit values in a wider type, as a Python list gives.
    elif rows.dtype.itemsize > 4:
        raise AudioError("64-bit integers have no known full scale; pass int16, int32 or floats in -1..1")
    rows = np.atleast_2d(rows)
    return rows.T if len(rows) > rows.shape[1] else rows


def _checked_peak(samples: np.ndarray) -> float:
    low, high = float(samples.min()), float(samples.max())
    if not math.isfinite(low + high):
        raise AudioError("some samples are NaN or infinite")
    if (peak := max(-low, high)) > MAX_FLOAT_PEAK:
        raise AudioError(
            f"float samples must lie in -1..1, but reach {peak:g}; divide 16-bit values by 32768"
        )
    return peak


def _convert(
    pieces: Iterable[tuple[int, np.ndarray]], channels: int, channel: int | None, split: bool
) -> Iterator[np.ndarray]:
    mix = Mixer(channels)

    def choose_rows(block: np.ndarray) -> np.ndarray:
        peak = _checked_peak(block)
        if channel is not None:
            return block[channel : channel + 1]
        if split:
            return block
        return mix(block) if peak else block[:1]

    for rate, run in groupby(pieces, itemgetter(0)):
        blocks = gather(map(itemgetter(1), run), BLOCK_SECONDS * rate)
        yield from (block for block in resample(map(choose_rows, blocks), rate) if block.size)
