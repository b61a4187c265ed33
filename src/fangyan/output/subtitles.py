"""SubRip and WebVTT output."""

import html
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from fangyan.corpus.clip import Clip
from fangyan.output.cues import Cue, cut_cues
from fangyan.output.sink import Sink
from fangyan.output.writers import Writer, channel_label, one_line
from fangyan.results import Segment, Transcript

SubtitleFormat = Literal["srt", "vtt"]

# SubRip has no escapes, and players obey <tags> and {\codes}: their full-width forms stay text.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "＜＞｛｝＼")


def _timestamp(milliseconds: int, point: str) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{fraction:03}"


class SubtitleWriter(Writer):
    """The subtitles of one clip."""

    def __init__(self, sink: Sink, format: SubtitleFormat) -> None:
        super().__init__(sink)
        self._format = format
        self._header = "WEBVTT\n\n" if format == "vtt" else ""
        self._count = 0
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

    def _block(self, cue: Cue) -> str:
        self._count += 1
        point = "." if self._format == "vtt" else ","
        times = f"{_timestamp(cue.start, point)} --> {_timestamp(cue.end, point)}"
        if self._format == "vtt":
            return f"{times}\n{html.escape(one_line(cue.text), quote=False)}\n\n"
        return f"{self._count}\n{times}\n{one_line(cue.text).translate(_SRT_LOOKALIKES)}\n\n"


class SubtitleFolderWriter:
    """One subtitle file per key."""

    def __init__(
        self, paths: Mapping[str, Path], format: SubtitleFormat, open_file: Callable[[Path], Sink]
    ) -> None:
        self._paths = paths
        self._open_file = open_file
        self._format = format
        self._current: SubtitleWriter | None = None

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        self._writer(clip.key).add_segment(clip, segment)

    def finish_clip(self, transcript: Transcript) -> None:
        self._writer(transcript.key).finish_clip(transcript)
        self.close()

    def close(self) -> None:
        if self._current is not None:
            self._current.close()
            self._current = None

    def _writer(self, key: str) -> SubtitleWriter:
        if self._current is None:
            self._current = SubtitleWriter(self._open_file(self._paths[key]), self._format)
        return self._current
