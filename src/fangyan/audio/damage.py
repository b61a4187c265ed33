"""Noticing audio that is lost inside a file. FFmpeg mostly steps over damage without raising anything."""

import heapq
import math
import re
import struct
from collections import deque
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from fangyan.audio import framing
from fangyan.audio.truncation import id3_length
from fangyan.audio.view import FileView

BARE_FORMATS = ("mp3", "aac", "ac3", "eac3", "wav")  # Frames with no timestamps, so a loss leaves no gap.
# A header or an index says where the samples of these lie, so the other bytes prove nothing.
INDEXED_FORMATS = ("mov", "wav", "w64", "caf", "aiff")
_SMALL_FRAMED, _LARGEST_FRAME = ("mp3", "ac3", "eac3"), 4096
_GAPLESS_FORMATS = ("flac", "wv", "tta", "ape")
_TOLERANCE = 0.2  # Seconds that may be lost in all.
_BRIEF = 0.025  # Seconds taken for a packet that states none.
# Bytes of headers and padding that may lie between two packets.
_OVERHEAD, _PADDED_OVERHEAD, _PADDED_FORMATS = 1024, 8192, ("asf", "mpeg")
_REORDERED = 256  # Packets of different streams come out of file order by no more than this.
_LARGEST_SILENCE = 8  # Bytes of an Opus packet that is meant to be empty.
_LITTLE_JUNK, _LITTLE_SHARE = 2**14, 0.1  # Bytes, and a share of the file, that may follow the audio.
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LYRICSBEGIN|TAG")
_FLV_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.DOTALL)
_FLV_TAG_HEADER = 11


class _Gap(NamedTuple):
    time: float
    seconds: float
    first: int  # The offsets of audio packets before and after it.
    last: int


class Damage:
    """Follows one pass over a file, and tells losses from pauses, tags and junk.

    A gap in the timestamps is a pause, as a recorder or a call leaves. It is a loss only if an error
    precedes it, if the file's own numbering jumps, or if it falls where the file has bytes that belong
    to no packet of any stream.
    """

    def __init__(self, container: InputContainer, stream: av.AudioStream, file: FileView | None) -> None:
        self._container, self._file = container, file
        self._index, self._id = stream.index, stream.id
        self._format = format_name(container)
        self._is_opus = stream.cctx.name in ("opus", "libopus")
        self._overhead = _PADDED_OVERHEAD if self._format in _PADDED_FORMATS else _OVERHEAD
        self._first: str | None = None  # Where the first loss was, and why.
        self._excuse: str | None = None  # The same for a packet that may be only a tag.
        self.doubt: float | None = None  # The time of damage that hides how much it took.
        self._lost = 0.0  # Seconds.
        self._error_time = -math.inf
        self._gaps: deque[_Gap] = deque(maxlen=_REORDERED)
        self._offsets: deque[int] = deque(maxlen=3)  # Of the latest audio packets.
        self._stream_offsets: dict[int, int] = {}
        self._waiting: list[tuple[int, int]] = []  # A heap of packets' offsets and sizes.
        self._claimed = 0  # The offset up to which packets account for the file.
        self._first_offset = 0
        self._latest = 0.0  # The end of the latest packet of any stream, in seconds.
        self._is_ragged = False  # The file ended inside the latest packet.
        self._good_bytes = self._good_run = 0
        self._good_seconds = 0.0
        self._junk: list[tuple[float, int]] = []  # Times and sizes of bad packets with no audio after them.
        self._tag_end = 0

    @property
    def cause(self) -> str | None:
        return self._first or self._excuse

    @property
    def is_serious(self) -> bool:
        return self._lost > _TOLERANCE

    def lose(self, time: float, seconds: float, cause: str | None) -> None:
        self._lost += seconds
        self._error_time = time
        self._first = self._first or f"near {time:.1f} s: {cause}"

    def see(self, packet: av.Packet[Any], time: float) -> None:
        """Account for a packet of any stream."""
        self._is_ragged = packet.is_corrupt
        if packet.is_corrupt:
            self._error_time = time
        if self._format in INDEXED_FORMATS:
            return
        index = packet.stream_index
        offset = self._stream_offsets[index] = packet.pos or self._stream_offsets.get(index, 0)
        if index == self._index and offset not in self._offsets:
            self._offsets.append(offset)
        if packet.pts is not None and packet.time_base:
            ticks = packet.pts + (packet.duration or 0)
            self._latest = max(self._latest, ticks * float(packet.time_base))
        heapq.heappush(self._waiting, (offset, packet.size))
        if len(self._waiting) > _REORDERED:
            self._claim(*heapq.heappop(self._waiting))

    def decoded(self, packet: av.Packet[Any], time: float, seconds: float) -> None:
        # Opus has no invalid packets: its decoder takes a zeroed one for silence.
        if self._is_opus and packet.size > _LARGEST_SILENCE and not any(memoryview(packet)):
            self.lose(time, seconds, "frames are zeroed")
        if self._format in _SMALL_FRAMED and packet.size > _LARGEST_FRAME:  # A frame, and then junk.
            self._pass_over(packet, time)
            return
        self._good_bytes += packet.size
        self._good_seconds += seconds
        self._good_run += 1
        if self._junk and self._good_run >= framing.STEADY_FRAMES:
            for when, size in self._junk:
                if when:  # A broadcast starts raggedly.
                    self.lose(when, self._seconds_in(size), "frames are unreadable")
                    self.doubt = self.doubt or when
            self._junk.clear()

    def undecodable(self, packet: av.Packet[Any], time: float, cause: str | None) -> None:
        if self._format in BARE_FORMATS:
            self._pass_over(packet, time)
            self._excuse = self._excuse or f"near {time:.1f} s: {cause}"
        else:
            self.lose(time, float((packet.duration or 0) * (packet.time_base or 0)) or _BRIEF, cause)

    def gap(self, time: float, seconds: float) -> None:
        """Weigh a jump in the timestamps before the latest audio packet."""
        gap = _Gap(time, seconds, min(self._offsets, default=0), max(self._offsets, default=0))
        if self._format == "asf":  # Its demuxer gives the first packets after a hole the offset of the hole.
            gap = gap._replace(last=gap.last + _PADDED_OVERHEAD)
        if self._format in _GAPLESS_FORMATS or time - self._error_time < 1 or self._skips_numbers(gap):
            self._lose_gap(gap)
        elif self._format != "mpegts":  # That is stuffed with empty packets to keep its bit rate.
            self._gaps.append(gap)

    def finish(self, time: float, *, from_start: bool, to_end: bool) -> None:
        """Weigh what is left, given whether the pass took in the first packet and the last."""
        while self._waiting:
            self._claim(*heapq.heappop(self._waiting))
        if self._file is None or not self._claimed:
            return
        if from_start and self._format == "ogg" and framing.ogg_breaks(self._file, 0, self._first_offset):
            self.lose(0, math.inf, "the start is missing")
        unread = self._file.size - self._claimed + sum(size for _, size in self._junk)
        # FFmpeg drops junk from bare AAC before it counts offsets, so there it all seems to come last.
        if self._format == "aac" and (self.doubt or (to_end and self._seconds_in(unread) > _TOLERANCE)):
            self.lose(
                self.doubt or time, self._seconds_in(framing.adts_junk(self._file)), "frames are missing"
            )
        if to_end and self._ends_early(self._file, unread):
            self.lose(time, math.inf, "the rest is missing or unreadable")

    def _ends_early(self, file: FileView, unread: int) -> bool:
        if self._format == "flv" and _flv_stated_size(file) - file.size > self._overhead:
            return True
        # An Ogg file's duration is that of its last good page.
        if self._container.duration_estimation_method == "stream" and self._format != "ogg":
            is_short = self._latest < (self._container.duration or 0) / av.time_base - 1
            # The MP3 parser drops the mark of a packet that was cut off, so FLV's own framing is asked.
            is_ragged = self._is_ragged or (self._format == "flv" and _flv_ends_in_tag(file))
            return is_short and (unread > self._overhead or is_ragged)
        if self._format == "matroska" and framing.matroska_ends_in_block(file, self._claimed):
            return True
        is_tag = id3_length(file.at(self._claimed, 10)) or b"APETAGEX" in file.at(file.size - 160, 160)
        return not is_tag and unread > max(_LITTLE_JUNK, _LITTLE_SHARE * file.size)

    def _seconds_in(self, size: int) -> float:
        return size * self._good_seconds / max(1, self._good_bytes)

    def _claim(self, offset: int, size: int) -> None:
        if not self._claimed:
            self._first_offset = offset
        elif self._gaps and offset - self._claimed > self._overhead:
            for gap in [gap for gap in self._gaps if gap.first < offset and self._claimed < gap.last]:
                self._gaps.remove(gap)
                self._lose_gap(gap)
        self._claimed = max(self._claimed, offset) + size

    def _lose_gap(self, gap: _Gap) -> None:
        self.lose(gap.time, gap.seconds, f"{gap.seconds:.1f} s are missing")

    def _skips_numbers(self, gap: _Gap) -> bool:
        if self._file and self._format == "mpegts":
            return framing.transport_stream_skips(self._file, gap.first, gap.last, self._id)
        return bool(
            self._file and self._format == "ogg" and framing.ogg_skips(self._file, gap.first, gap.last)
        )

    def _pass_over(self, packet: av.Packet[Any], time: float) -> None:
        """A parser hands over whatever lies between two bare frames, such as the tags of joined files."""
        self._good_run = 0
        offset, head = packet.pos or 0, bytes(memoryview(packet)[:_LARGEST_FRAME])
        for tag in _TAG.finditer(head):
            rest = head[tag.start() :]
            length = int.from_bytes(rest[12:16], "little") + 32 if tag[0] == b"APETAGEX" else id3_length(rest)
            self._tag_end = max(self._tag_end, offset + tag.start() + max(length, 128))
        if offset >= self._tag_end:
            self._junk.append((time, packet.size))


def format_name(container: InputContainer) -> str:
    """The first of the names that FFmpeg gives a demuxer."""
    return container.format.name.partition(",")[0]


def _flv_stated_size(file: FileView) -> float:
    """The bytes that its metadata promises. A live stream states 0, or nothing."""
    found = _FLV_SIZE.search(file.at(0, 4096))
    return struct.unpack(">d", found[1])[0] if found else 0


def _flv_ends_in_tag(file: FileView) -> bool:
    """A whole tag states its size at both ends."""
    size = file.number(file.size - 4, 4)
    return size > file.size - 4 or file.number(file.size - 4 - size + 1, 3) + _FLV_TAG_HEADER != size
