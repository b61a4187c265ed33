"""SubRip and WebVTT output."""

import html
import math
from abc import ABC, abstractmethod

from fangyan.corpus.clip import Clip
from fangyan.output.cues import Cue, cut_cues
from fangyan.output.sink import Sink
from fangyan.output.writers import Style, Writer, channel_label, one_line
from fangyan.results import Segment, Transcript

# SubRip has no escapes, and players obey <tags> and {\codes}: their full-width forms stay text.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "＜＞｛｝＼")


def _timestamp(milliseconds: int, point: str) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{fraction:03}"


class SubtitleWriter(Writer, ABC):
    """The subtitles of one clip."""

    _header = ""

    def __init__(self, sink: Sink, style: Style) -> None:
        super().__init__(sink, style)
        self._waiting: list[Cue] = []

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        label = channel_label(clip, segment)
        self._waiting = sorted(self._waiting + cut_cues(segment, label))
        # Cues must start in order, and another channel's next segment may begin before this one ends.
        self._write_until(round(segment.start * 1000) if label else math.inf)

    def finish_clip(self, transcript: Transcript) -> None:
        self._write_until(math.inf)
        if transcript.error is None:
            self._write("")  # Silence gives a file with no cues.

    def close(self) -> None:
        self._write_until(math.inf)
        super().close()

    def _write_until(self, milliseconds: float) -> None:
        ready = [cue for cue in self._waiting if cue.start <= milliseconds]
        del self._waiting[: len(ready)]
        if ready:
            self._write("".join(map(self._block, ready)))

    def _write(self, text: str) -> None:
        self._sink.write(self._header + text)
        self._header = ""

    @abstractmethod
    def _block(self, cue: Cue) -> str: ...


class SrtWriter(SubtitleWriter):
    _count = 0

    def _block(self, cue: Cue) -> str:
        self._count += 1
        return f"{self._count}\n{_times(cue, ',')}\n{one_line(cue.text).translate(_SRT_LOOKALIKES)}\n\n"


class VttWriter(SubtitleWriter):
    _header = "WEBVTT\n\n"

    def _block(self, cue: Cue) -> str:
        return f"{_times(cue, '.')}\n{html.escape(one_line(cue.text), quote=False)}\n\n"


def _times(cue: Cue, point: str) -> str:
    return f"{_timestamp(cue.start, point)} --> {_timestamp(cue.end, point)}"
