"""What a file's header promises. FFmpeg stops quietly where a file ends, however early that is."""

import os
from typing import BinaryIO, Literal

_MP3_TAGS = (b"Xing", b"Info")


def is_cut_short(file: BinaryIO) -> bool:
    """Whether a WAV, AIFF, MP4, Matroska or Ogg file ends inside a part whose size it states."""
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 64)
    if head[:4] in (b"RIFF", b"RF64") and head[8:12] == b"WAVE":
        return _wav_end(file, size) > size
    if head[:4] in (b"RIFF", b"FORM"):
        stated = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return not _is_placeholder(stated) and stated > size
    if head[4:8] == b"ftyp":
        return _mp4_end(file, size) > size
    if head[:4] == b"\x1a\x45\xdf\xa3":
        return _matroska_end(file) > size
    return head[:4] == b"OggS" and _ogg_end(file, size) > size


def states_duration(file: BinaryIO, format_name: str) -> bool:
    """Whether FFmpeg's duration for a bare audio stream is the encoder's own count, not an estimate."""
    if format_name != "mp3":
        return format_name == "flac"
    offset = 0
    while _read(file, offset, 3) == b"ID3":
        offset += 10 + sum(byte << 7 * i for i, byte in enumerate(reversed(_read(file, offset + 6, 4))))
    frame = _read(file, offset, 64)
    if frame[36:40] == b"VBRI":
        stated = int.from_bytes(frame[46:50])
    else:
        tag = max(map(frame.find, _MP3_TAGS))
        if tag < 0 or int.from_bytes(frame[tag + 4 : tag + 8]) & 3 != 3:  # Frames and bytes are counted.
            return False
        stated = int.from_bytes(frame[tag + 12 : tag + 16])
    # A file well beyond its stated size is several joined, and the count covers only the first.
    return file.seek(0, os.SEEK_END) - offset <= stated * 1.05


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _number(file: BinaryIO, offset: int, count: int, order: Literal["big", "little"] = "big") -> int:
    return int.from_bytes(_read(file, offset, count), order)


def _is_placeholder(size: int) -> bool:
    """Programs that write to a pipe cannot go back, so they state a size of about 2 or 4 GiB."""
    return abs(size - 2**31) <= 2**25 or size >= 2**32 - 2**25


def _wav_end(file: BinaryIO, size: int) -> int:
    offset, long_size = 12, 0
    while offset + 8 <= size and (name := _read(file, offset, 4)) != bytes(4):
        stated = _number(file, offset + 4, 4, "little")
        if name == b"ds64":
            long_size = _number(file, offset + 16, 8, "little") % (2**64 - 1)
        if name == b"data":
            end = offset + 8 + (long_size if _is_placeholder(stated) else stated)
            # Some recorders count the header as data.
            return end if end - size > offset + 8 else 0
        offset += 8 + stated + stated % 2
    return 0


def _mp4_end(file: BinaryIO, size: int) -> int:
    offset = 0
    while offset + 8 <= size:
        stated = _number(file, offset, 4)
        if stated == 1:
            stated = _number(file, offset + 8, 8)
        if stated < 8:
            return 0
        # Phones append data of their own, which is no box.
        if offset + stated > size and _read(file, offset + 4, 4) not in (b"mdat", b"moov", b"moof"):
            return 0
        offset += stated
    return offset


def _matroska_end(file: BinaryIO) -> int:
    head = _read(file, 0, 256)
    offset = head.find(b"\x18\x53\x80\x67") + 4  # The segment, which holds everything.
    if not 4 <= offset < len(head):
        return 0
    width = 9 - head[offset].bit_length()
    unknown = 2 ** (7 * width) - 1
    stated = _number(file, offset, width) & unknown
    return 0 if stated == unknown else offset + width + stated


def _ogg_end(file: BinaryIO, size: int) -> int:
    offset = max(0, size - 2**16)  # No page is longer.
    offset += max(0, _read(file, offset, 2**16).rfind(b"OggS\0"))
    if _read(file, offset, 4) != b"OggS":
        return 0
    segments = _number(file, offset + 26, 1)
    return offset + 27 + segments + sum(file.read(segments))
