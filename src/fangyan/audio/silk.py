"""The SILK voice notes of WeChat and QQ, which FFmpeg cannot decode. Each packet holds 20 ms."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.signatures import SILK_SIGNATURE
from fangyan.errors import AudioError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_PACKETS_A_SECOND = 50
_FRAME_BYTES = 2 * SAMPLE_RATE // _PACKETS_A_SECOND
_MOST_HOURS = 3
_MOST_EMPTY = 50  # In a row. An encoder sends a real packet sooner, so more are a zeroed part of the file.
_SIGNATURE, _END = b"#!SILK_V3", b"\xff\xff"


def decode_silk(file: BinaryIO, samples: BinaryIO) -> str | None:
    """Write the note as 16-bit samples at 16 kHz. If that stops early, give the reason."""
    try:
        import pysilk  # type: ignore[import-untyped]
    except ImportError:
        raise AudioError(
            "it is a SILK voice note, as WeChat makes. To read those, run in fangyan's folder: "
            "pip install '.[silk]'"
        ) from None
    packets, pauses, is_whole = _read_packets(file)
    output = _PausingWriter(samples, pauses)
    with suppress(pysilk.SilkError):
        pysilk.decode(packets, output, SAMPLE_RATE)
    return None if is_whole and output.frames == len(pauses) else "the file is truncated or corrupt"


def _read_packets(file: BinaryIO) -> tuple[io.BytesIO, bytearray, bool]:
    """The note without its empty packets, which stand for silence and which the library refuses.

    Also gives the number of those before each other packet, and whether the note ended properly.
    """
    if not SILK_SIGNATURE.fullmatch(file.read(len(_SIGNATURE))):
        file.read(1)
    kept, pauses, empty = bytearray(_SIGNATURE), bytearray(), 0
    for _ in range(_MOST_HOURS * 3600 * _PACKETS_A_SECOND):
        field = file.read(2)
        if field in (b"", _END):
            return io.BytesIO(kept), pauses, True
        size = int.from_bytes(field, "little")
        if (
            len(field) < 2
            or size > _FRAME_BYTES
            or len(packet := file.read(size)) < size
            or empty > _MOST_EMPTY
        ):
            return io.BytesIO(kept), pauses, False
        if size:
            kept += field + packet
            pauses.append(empty)
        empty = 0 if size else empty + 1
    raise AudioError(f"a SILK voice note may last at most {_MOST_HOURS} hours")


class _PausingWriter(io.BytesIO):
    """Passes the decoder's frames on to a file, each after its pause."""

    def __init__(self, file: BinaryIO, pauses: bytearray) -> None:
        super().__init__()
        self._file, self._pauses = file, pauses
        self.frames = 0

    def write(self, frame: ReadableBuffer, /) -> int:
        self._file.write(bytes(self._pauses[self.frames] * _FRAME_BYTES))
        self.frames += 1
        return self._file.write(frame)
