"""Sample arithmetic on (channels, n) arrays: scaling, mixing, regrouping and resampling."""

from collections.abc import Iterable, Iterator, Sequence

import av
import numpy as np

from fangyan.audio import RATES, SAMPLE_RATE
from fangyan.errors import AudioError

BLOCK_SECONDS = 10
MAX_FLOAT_PEAK = 100  # Beyond any overshoot: such floats are unscaled integers.


def check_rate(rate: float) -> int:
    whole = isinstance(rate, int | float | np.number) and np.isfinite(rate) and rate == int(rate)
    if not whole or int(rate) not in RATES:
        raise AudioError(
            f"the sample rate must be a whole number of hertz from {RATES[0]} to {RATES[-1]}, not {rate!r}"
        )
    return int(rate)


def to_float(samples: np.ndarray) -> np.ndarray:
    """A float32 copy of PCM samples, with the full range of an integer type scaled to -1..1."""
    floats = samples.astype(np.float32, order="C")
    if samples.dtype.kind in "iu":
        floats /= 2.0 ** (8 * samples.dtype.itemsize - 1)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats


class Mixer:
    """Mixes consecutive blocks to one row without letting channels cancel or dilute each other."""

    def __init__(self, channels: int) -> None:
        self._signs = np.ones(channels)
        self._energies = np.zeros(channels)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if len(block) == 1:
            return block
        # A constant offset says nothing of phase or of loudness.
        varying = block - block.mean(axis=1, keepdims=True)
        energies = np.einsum("cn,cn->c", varying, varying).astype(np.float64)
        lead = energies.argmax()
        shared = np.einsum("cn,n->c", varying, varying[lead])
        related = np.abs(shared) > 0.3 * np.sqrt(energies * energies[lead])
        self._signs[related] = np.sign(shared[related]) * self._signs[lead]
        # Every channel is added, but those that have stayed near silence do not lower the gain.
        self._energies += energies
        sounding = np.count_nonzero(self._energies >= 0.01 * self._energies.max())
        return np.einsum("c,cn->n", (self._signs / sounding).astype(np.float32), block)[None]


def gather(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Join small pieces into blocks of at least `size` samples; the last may be shorter."""
    held: list[np.ndarray] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        count += piece.shape[1]
        if count >= size:
            yield np.concatenate(held, axis=1) if len(held) > 1 else piece
            held, count = [], 0
    if count:
        yield np.concatenate(held, axis=1)


def side_by_side(sources: Sequence[Iterator[np.ndarray]], rows: Sequence[int]) -> Iterator[np.ndarray]:
    """Blocks that hold the `rows` of each source in turn. Sources that end sooner go on as silence."""
    size = BLOCK_SECONDS * SAMPLE_RATE
    held = [np.zeros((count, 0), np.float32) for count in rows]
    while True:
        for index, source in enumerate(sources):
            while held[index].shape[1] < size and (block := next(source, None)) is not None:
                held[index] = np.concatenate([held[index], block], axis=1)
        if not (width := min(size, max(each.shape[1] for each in held))):
            return
        parts = [each[:, :width] for each in held]
        yield np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])
        held = [each[:, width:] for each in held]


class Resampler:
    """Brings one row to 16 kHz. The result does not depend on how the row is cut into pieces."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._filter = av.AudioResampler("flt", "mono", SAMPLE_RATE)

    def push(self, row: np.ndarray) -> np.ndarray:
        if self._rate == SAMPLE_RATE or not len(row):
            return row
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(row)[None], format="flt", layout="mono")
        frame.sample_rate = self._rate
        return self._feed(frame)

    def finish(self) -> np.ndarray:
        """The last few samples, which the filter was holding."""
        return self._feed(None)

    def _feed(self, frame: av.AudioFrame | None) -> np.ndarray:
        rows = [out.to_ndarray()[0] for out in self._filter.resample(frame) if out is not None]
        return np.concatenate([np.zeros(0, np.float32), *rows])


def resample(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Consecutive blocks at `rate`, as blocks at 16 kHz."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    # One resampler a row, as FFmpeg has no layout for most numbers of channels.
    resamplers: list[Resampler] = []
    ready = None
    for block in blocks:
        if ready is not None:
            yield ready
        resamplers = resamplers or [Resampler(rate) for _ in block]
        ready = np.stack([each.push(row) for each, row in zip(resamplers, block, strict=True)])
    if ready is not None:
        yield np.concatenate([ready, np.stack([each.finish() for each in resamplers])], axis=1)
