"""What a file's header promises. FFmpeg stops quietly where either the file or that promise ends."""

import re
from typing import Any, Literal, NamedTuple

from fangyan.audio.view import FileView

_MP3_TAGS = (b"Xing", b"Info")
_COUNTED_FORMATS = ("flac", "wv", "tta", "ape", "au", "nistsphere")
_TRUNCATED = "the file is truncated"
_LITTLE_JUNK = 1024  # Bytes, which hold less than a syllable.
_MOST_CHUNKS = 1000  # Before the samples.


class _Chunks(NamedTuple):
    """How a family of formats lays out its chunks, each of which is a name, a size and a body."""

    first: int
    samples: bytes  # How the name of the chunk that holds the samples begins.
    name_bytes: int
    size_bytes: int
    order: Literal["big", "little"]
    alignment: int
    counted: int = 0  # Bytes of a chunk's own header that its size includes.
    is_nested: bool = True  # The whole file is a chunk too.


_CHUNKED = {
    rb"(RIFF|RF64|BW64)....WAVE": _Chunks(12, b"data", 4, 4, "little", 2),
    rb"FORM....AIF": _Chunks(12, b"SSND", 4, 4, "big", 2),
    rb"caff": _Chunks(8, b"data", 4, 8, "big", 1, is_nested=False),
    rb"riff\x2e\x91": _Chunks(40, b"data", 16, 8, "little", 8, counted=24),
}


def inspect_header(file: FileView) -> tuple[str | None, dict[str, Any]]:
    """Why the audio will end early, if it will, and the keywords of a view whose header is up to date."""
    head = file.at(0, 64)
    for signature, layout in _CHUNKED.items():
        if re.match(signature, head, re.DOTALL):
            return _inspect_chunks(file, layout)
    return _TRUNCATED if _stated_end(file, head) > file.size else None, {}


def states_duration(file: FileView, format_name: str) -> bool:
    """Whether FFmpeg's duration for a bare audio stream is the encoder's own count, not an estimate."""
    if format_name != "mp3":
        return format_name in _COUNTED_FORMATS
    offset = 0
    while length := id3_length(file.at(offset, 10)):
        offset += length
    frame = file.at(offset, 64)
    if frame[36:40] == b"VBRI":
        stated = int.from_bytes(frame[46:50])
    else:
        tag = max(map(frame.find, _MP3_TAGS))
        if tag < 0 or int.from_bytes(frame[tag + 4 : tag + 8]) & 3 != 3:  # Frames and bytes are counted.
            return False
        stated = int.from_bytes(frame[tag + 12 : tag + 16])
    # A file well beyond its stated size is several joined, and the count covers only the first.
    return file.size - offset <= stated * 1.05


def id3_length(head: bytes) -> int:
    """The length of the ID3v2 tag that begins with these bytes, or 0 if none does."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(head[6:10])))


def _inspect_chunks(file: FileView, layout: _Chunks) -> tuple[str | None, dict[str, Any]]:
    offset, long_field = layout.first, 0
    for _ in range(_MOST_CHUNKS):
        name, field, width = file.at(offset, 4), offset + layout.name_bytes, layout.size_bytes
        body = field + width
        stated = max(0, file.number(field, width, layout.order) - layout.counted)
        if name == layout.samples or body > file.size:
            break
        if name == b"ds64":  # RF64 keeps the real size here.
            long_field = body + 8
        offset = body + stated + -stated % layout.alignment
    if name != layout.samples:
        return _TRUNCATED if offset > file.size else None, {}
    if long_field and _is_placeholder(stated):
        field, width = long_field, 8
        stated = file.number(field, width, layout.order)
    end = body + stated
    if end > file.size:
        if _is_placeholder(stated) if width == 4 else stated >= 2**62:
            return None, _up_to_date(file, layout, field, width, body)
        return None if end - file.size <= body else _TRUNCATED, {}  # Some recorders count the header as data.
    following = [file.at(at, 64) for at in (end, end + -stated % layout.alignment)]
    if any(head[:4] == file.at(0, 4) for head in following):
        return "the file goes on with a second recording and its header", {"size": end}
    if any(_is_chunk(head, layout, file.size - end) for head in following):
        return None, {}
    if _is_trailer(file, end):
        return None, {"size": end}
    # A recorder that crashes leaves the size that it last wrote, and a WAV's size wraps round at 4 GiB.
    return None, _up_to_date(file, layout, field, width, body)


def _up_to_date(file: FileView, layout: _Chunks, field: int, width: int, body: int) -> dict[str, Any]:
    """The keywords of a view in which the samples, whose size is at `field`, reach the end of the file."""

    def size_from(offset: int, width: int) -> bytes:
        return min(file.size - offset + layout.counted, 256**width - 1).to_bytes(width, layout.order)

    patches = {field: size_from(body, width)}
    if layout.is_nested:
        patches[layout.name_bytes] = size_from(layout.name_bytes + layout.size_bytes, layout.size_bytes)
    return {"patches": patches}


def _is_chunk(head: bytes, layout: _Chunks, room: int) -> bool:
    size = int.from_bytes(head[layout.name_bytes :][: layout.size_bytes], layout.order)
    return bool(re.match(rb"[\w ]{4}", head)) and size <= room


def _is_trailer(file: FileView, offset: int) -> bool:
    """Whether what follows the stated samples is a tag, padding or a little junk, and not more samples."""
    if file.size - offset <= _LITTLE_JUNK or re.match(rb"\0?(ID3[\2-\4]\0|APETAGEX)", file.at(offset, 9)):
        return True
    pieces = (file.at(at, 2**16) for at in range(offset, file.size, 2**16))
    return all(piece == bytes(len(piece)) for piece in pieces)


def _stated_end(file: FileView, head: bytes) -> int:
    """Where the last part of an AVI, MP4, Matroska, Ogg or ASF file should end, or 0 if nothing says."""
    if head[:4] == b"RIFF":
        stated = int.from_bytes(head[4:8], "little")
        return 0 if _is_placeholder(stated) else stated
    if head[4:8] == b"ftyp":
        return _mp4_end(file)
    if head[:4] == b"\x1a\x45\xdf\xa3":
        return _matroska_end(file)
    if head[:4] == b"\x30\x26\xb2\x75":
        return _asf_end(file)
    return _ogg_end(file) if head[:4] == b"OggS" else 0


def _is_placeholder(size: int) -> bool:
    """Programs that write to a pipe cannot go back, so they state a size of about 2 or 4 GiB."""
    return abs(size - 2**31) <= 2**25 or size >= 2**32 - 2**25


def _asf_end(file: FileView) -> int:
    data = file.number(16, 8, "little")  # The object of the packets follows that of the header.
    stated = file.number(data + 16, 8, "little")
    return data + stated if stated < 2**62 else 0


def _mp4_end(file: FileView) -> int:
    offset = 0
    while offset + 8 <= file.size:
        stated = file.number(offset, 4)
        if stated == 1:
            stated = file.number(offset + 8, 8)
        if stated < 8:
            return 0
        # Phones append data of their own, which is no box.
        if offset + stated > file.size and file.at(offset + 4, 4) not in (b"mdat", b"moov", b"moof"):
            return 0
        offset += stated
    return offset


def _matroska_end(file: FileView) -> int:
    head = file.at(0, 256)
    offset = head.find(b"\x18\x53\x80\x67") + 4  # The segment, which holds everything.
    if not 4 <= offset < len(head):
        return 0
    width = 9 - head[offset].bit_length()
    unknown = 2 ** (7 * width) - 1
    stated = file.number(offset, width) & unknown
    return 0 if stated == unknown else offset + width + stated


def _ogg_end(file: FileView) -> int:
    offset = max(0, file.size - 2**16)  # No page is longer.
    offset += max(0, file.at(offset, 2**16).rfind(b"OggS\0"))
    if file.at(offset, 4) != b"OggS":
        return 0
    segments = file.number(offset + 26, 1)
    return offset + 27 + segments + sum(file.at(offset + 27, segments))
