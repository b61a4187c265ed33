"""One channel of live audio, from arrays or raw bytes in pieces of any size, to floats at 16 kHz."""

from functools import cache

import av
import numpy as np
from numpy.typing import ArrayLike

from fangyan.audio import SampleFormat
from fangyan.audio.convert import MAX_FLOAT_PEAK, Resampler, check_rate, to_float
from fangyan.errors import AudioError, UsageError, suggest

Piece = bytes | bytearray | memoryview | ArrayLike

_TYPES = {
    "s16le": "<i2",
    "s16be": ">i2",
    "s32le": "<i4",
    "f32le": "<f4",
    "u8": "u1",
    "mulaw": "u1",
    "alaw": "u1",
}
# Read as samples, a file's bytes would give wrong text or none, and no error.
_FILE_MARKS = {
    b"RIFF": "a WAV",
    b"fLaC": "a FLAC",
    b"OggS": "an Ogg",
    b"\x1aE\xdf\xa3": "a WebM",
    b"ID3\3": "an MP3",
    b"ID3\4": "an MP3",
}
_MARK_BYTES = 4


class PcmReader:
    """`sample_format` says how to read bytes. Arrays hold floats in -1..1 or 16-bit integers."""

    def __init__(self, rate: int, sample_format: SampleFormat = "s16le") -> None:
        if sample_format not in _TYPES:
            raise UsageError(
                f"Unknown sample format '{sample_format}'. {suggest(str(sample_format), _TYPES)}"
            )
        try:
            self._resampler = Resampler(check_rate(rate))
        except AudioError as error:
            raise UsageError(f"Cannot stream: {error}.") from None
        self._format, self._type = sample_format, np.dtype(_TYPES[sample_format])
        self._held = b""  # Part of a sample, or too little of the start to tell it from a file's.
        self._begun = False

    def push(self, piece: Piece) -> np.ndarray:
        """The samples that are now known. A piece that is refused changes nothing."""
        try:
            if not isinstance(piece, bytes | bytearray | memoryview):
                return self._resampler.push(_checked(_from_array(piece)))
            data = self._held + bytes(piece)
            if not self._begun and (kind := _FILE_MARKS.get(data[:_MARK_BYTES])):
                raise AudioError(f"these bytes are {kind} file, not raw samples")
            enough = self._begun or len(data) >= _MARK_BYTES
            samples = _checked(self._from_bytes(data if enough else b""))
        except AudioError as error:
            raise AudioError(f"Cannot read the stream: {error}.") from None
        self._held, self._begun = data[len(samples) * self._type.itemsize :], enough
        return self._resampler.push(samples)

    def finish(self) -> np.ndarray:
        return self._resampler.finish()

    def _from_bytes(self, data: bytes) -> np.ndarray:
        samples = np.frombuffer(data, self._type, len(data) // self._type.itemsize)
        return _expansion(self._format)[samples] if self._format.endswith("law") else to_float(samples)


def _from_array(piece: ArrayLike) -> np.ndarray:
    try:
        samples = np.asarray(piece)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AudioError(f"the piece is not an array of numbers ({error})") from error
    if samples.ndim != 1 and samples.shape[1:] != (1,):
        raise AudioError(
            f"a piece's shape is {samples.shape}, not (samples,); give each channel its own stream"
        )
    if samples.dtype == np.int64 and (samples == samples.astype(np.int16)).all():  # As a Python list gives.
        samples = samples.astype(np.int16)
    # A quiet piece does not show the full scale of a wider integer, nor a byte its law.
    if samples.dtype.kind != "f" and samples.dtype.name != "int16":
        raise AudioError(
            f"an array must hold floats or int16, not {samples.dtype}; pass bytes and a sample_format"
        )
    return to_float(samples.ravel())


def _checked(samples: np.ndarray) -> np.ndarray:
    if not (np.abs(samples) <= MAX_FLOAT_PEAK).all():
        raise AudioError(
            "floats must lie in -1..1, but some are NaN or far outside, as 16-bit values would be"
        )
    return samples


@cache
def _expansion(law: str) -> np.ndarray:
    """The sample that each G.711 byte stands for."""
    codec = av.CodecContext.create(f"pcm_{law}", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.layout, codec.sample_rate = "mono", 8000
    [frame] = codec.decode(av.Packet(bytes(range(256))))
    return to_float(frame.to_ndarray()[0])
