"""What subtitle formats share, and SubRip and WebVTT output."""

import html
import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from fangyan.corpus.clip import Clip
from fangyan.output.cues import Cue, cut_cues
from fangyan.output.sink import Sink
from fangyan.output.style import Style, channel_name, label, milliseconds, one_line, timestamp
from fangyan.output.writers import Writer
from fangyan.results import Segment, TranscriptData

# SubRip has no escapes, and players obey <tags> and {\codes}: their full-width forms stay text.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "＜＞｛｝＼")


class VoicedCue(NamedTuple):
    cue: Cue
    speaker: str  # Empty if it is not known.
    channel: str  # Empty unless channels were split.


class SubtitleWriter(Writer, ABC):
    """The subtitles of one clip."""

    _is_streamed = True  # Otherwise nothing is written until the header can know of every cue.

    def __init__(self, sink: Sink, style: Style) -> None:
        super().__init__(sink, style)
        self._waiting: list[VoicedCue] = []
        self._ends: dict[int | None, int] = {}  # That of each channel's last cue.
        self._has_header = False

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        speaker, channel = one_line(segment.speaker or ""), channel_name(clip, segment)
        for cue in cut_cues(segment, self._style.subtitles, self._ends.get(segment.channel, 0)):
            self._waiting.append(VoicedCue(cue, speaker, channel))
            self._ends[segment.channel] = cue.end
        if self._is_streamed:
            # Cues must start in order, and another channel's next segment may begin before this one ends.
            self._write_until(milliseconds(segment.start) if channel else math.inf)

    def finish_clip(self, transcript: TranscriptData) -> None:
        self._write_until(math.inf)
        if transcript.error is None:
            self._write([])  # Silence gives a file with no cues.

    def close(self) -> None:
        self._write_until(math.inf)
        super().close()

    def _write_until(self, limit: float) -> None:
        self._waiting.sort(key=lambda each: each.cue.start)
        if ready := [each for each in self._waiting if each.cue.start <= limit]:
            del self._waiting[: len(ready)]
            self._write(ready)

    def _write(self, cues: list[VoicedCue]) -> None:
        header = "" if self._has_header else self._header(cues)
        self._sink.write(header + "".join(self._block(*each) for each in cues))
        self._has_header = True

    def _header(self, cues: list[VoicedCue]) -> str:
        return ""

    @abstractmethod
    def _block(self, cue: Cue, speaker: str, channel: str) -> str: ...


class SrtWriter(SubtitleWriter):
    _count = 0

    def _block(self, cue: Cue, speaker: str, channel: str) -> str:
        self._count += 1
        text = label(speaker or channel) + "\n".join(cue.lines)
        return f"{self._count}\n{_times(cue, ',')}\n{text.translate(_SRT_LOOKALIKES)}\n\n"


class VttWriter(SubtitleWriter):
    def _header(self, cues: list[VoicedCue]) -> str:
        return "WEBVTT\n\n"

    def _block(self, cue: Cue, speaker: str, channel: str) -> str:
        text = html.escape("\n".join(cue.lines), quote=False)
        text = f"<v {html.escape(speaker, quote=False)}>{text}</v>" if speaker else label(channel) + text
        return f"{_times(cue, '.')}\n{text}\n\n"


def _times(cue: Cue, point: str) -> str:
    return f"{timestamp(cue.start, point)} --> {timestamp(cue.end, point)}"
