"""Faults in the framing of a format, which FFmpeg passes over with at most a line in its log."""

import re
from collections.abc import Iterator

from fangyan.audio.truncation import id3_length
from fangyan.audio.view import FileView

STEADY_FRAMES = 8  # In a row. Junk can pass for one or two.
_ADTS_OR_TAG = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]|ID3[\2-\4]\0")
_TS_SIZES = (188, 192, 204)
_TS_SYNC = 0x47


def ogg_breaks(file: FileView, first: int, last: int) -> bool:
    """Whether the pages that begin at offset `first` fail to lead to the one at `last`."""
    return all(offset != last for offset, _ in _ogg_pages(file, first, last))


def ogg_skips(file: FileView, first: int, last: int) -> bool:
    """Whether pages are missing between two offsets, as their numbers or their lengths show."""
    expected: dict[bytes, int] = {}
    for _, page in _ogg_pages(file, first, last):
        serial, number = page[14:18], int.from_bytes(page[18:22], "little")
        if number > expected.get(serial, number):
            return True
        expected[serial] = number + 1
    return ogg_breaks(file, first, last)


def _ogg_pages(file: FileView, offset: int, last: int) -> Iterator[tuple[int, bytes]]:
    while offset <= last and (page := file.at(offset, 27 + 255)).startswith(b"OggS"):
        yield offset, page
        segments = int.from_bytes(page[26:27])
        offset += 27 + segments + sum(page[27 : 27 + segments])


def transport_stream_skips(file: FileView, first: int, last: int, stream_id: int) -> bool:
    """Whether MPEG-TS packets lose their rhythm between two offsets, or one stream's counter jumps."""
    head = file.at(first, 4 + 2 * max(_TS_SIZES) + 1)
    # Blu-ray and camcorders put four bytes before each packet.
    layouts = [(lead, size) for size in _TS_SIZES for lead in (0, 4) if set(head[lead::size]) == {_TS_SYNC}]
    if not layouts:
        return True
    (lead, size), expected = layouts[0], None
    for offset in range(first + lead, last + lead + 1, size):
        packet = file.at(offset, 6)
        if len(packet) < 6 or packet[0] != _TS_SYNC:
            return True
        if int.from_bytes(packet[1:3]) & 0x1FFF == stream_id and packet[3] & 0x10:  # It has a payload.
            is_announced = packet[3] & 0x20 and packet[4] and packet[5] & 0x80
            if expected not in (None, packet[3] & 15) and not is_announced:
                return True
            expected = (packet[3] + 1) & 15
    return False


def matroska_ends_in_block(file: FileView, offset: int) -> bool:
    """Whether another block or cluster begins after the last whole block, which ends near `offset`."""
    # FFmpeg's offset of a block leaves out the four bytes of its header.
    rest = file.at(offset + 4, 32)
    return len(rest) == 32 and rest.startswith((b"\xa3", b"\xa0", b"\x1f\x43\xb6\x75"))


def adts_junk(file: FileView) -> int:
    """The number of bytes between a bare AAC file's frames that are neither frame nor tag."""
    offset = junk = skipped = run = 0
    has_begun = False
    while head := file.at(offset, 10):
        length = id3_length(head) or (int.from_bytes(head[3:6]) >> 5 & 0x1FFF)
        if _ADTS_OR_TAG.match(head) and length > 7:
            run += 1
            if run >= STEADY_FRAMES:
                junk, skipped, has_begun = junk + skipped * has_begun, 0, True
        else:
            found = _ADTS_OR_TAG.search(file.at(offset + 1, 4096))
            length = 1 + found.start() if found else 4092
            skipped, run = skipped + length, 0
        offset += length
    return junk
