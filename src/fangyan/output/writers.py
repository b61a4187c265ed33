"""Text, JSON Lines and challenge output."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fangyan.corpus.clip import Clip
from fangyan.output.sink import Sink
from fangyan.results import Segment, Transcript
from fangyan.text.join import separator

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def one_line(text: str) -> str:
    """The text without line breaks, tabs or terminal control codes."""
    return _BLANKS.sub(" ", text).strip()


def channel_label(clip: Clip, segment: Segment) -> str:
    """Marks a channel that was split from others. A clip that names its own channel needs no mark."""
    return "" if segment.channel is None or clip.channel is not None else f"[ch{segment.channel}] "


def json_line(row: Mapping[str, object]) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


@dataclass(frozen=True)
class Style:
    """What a writer needs to know beyond its format."""

    dialects_only: bool = False  # The results are those of `identify`.
    keyed: bool = False  # Plain text has a line for each clip, which begins with its key.


class Writer:
    """Takes each clip's segments as they are ready, then its transcript."""

    def __init__(self, sink: Sink, style: Style) -> None:
        self._sink, self._style = sink, style

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        pass

    def finish_clip(self, transcript: Transcript) -> None:
        pass

    def close(self) -> None:
        self._sink.close()


class PlainTextWriter(Writer):
    """One line per segment."""

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        if text := one_line(segment.text):
            self._sink.write(f"{channel_label(clip, segment)}{text}\n")

    def finish_clip(self, transcript: Transcript) -> None:
        if transcript.error is None:
            self._sink.write("")  # Silence gives an empty file.


class KeyedTextWriter(Writer):
    """One `key<TAB>text` line per clip, which grows as its segments arrive."""

    _last_text = ""  # Empty between lines.
    _last_label = ""

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        if not (text := one_line(segment.text)):
            return
        label = channel_label(clip, segment)
        if not self._last_text:
            lead = f"{one_line(clip.key)}\t{label}"
        elif label != self._last_label:
            lead = f" {label}"
        else:
            lead = separator(self._last_text, text)
        self._sink.write(lead + text)
        self._last_text, self._last_label = text, label

    def finish_clip(self, transcript: Transcript) -> None:
        self._sink.write("\n" if self._last_text else f"{one_line(transcript.key)}\t\n")
        self._last_text = ""

    def close(self) -> None:
        if self._last_text:
            self._sink.write("\n")
        super().close()


class JsonlWriter(Writer):
    def finish_clip(self, transcript: Transcript) -> None:
        if not self._style.dialects_only:
            self._sink.write(transcript.to_json() + "\n")
            return
        row = transcript.to_dict()
        for part in (row, *row["segments"]):
            part["text"] = None  # It is unknown, and not empty.
        self._sink.write(json_line(row))


class ChallengeTextWriter(Writer):
    """Half of a ChinaVoices submission. Every key gets a row; an empty answer is scored as wrong."""

    def finish_clip(self, transcript: Transcript) -> None:
        self._sink.write(json_line({"key": transcript.key, "text": transcript.text}))


class ChallengeDialectWriter(Writer):
    def finish_clip(self, transcript: Transcript) -> None:
        self._sink.write(json_line({"key": transcript.key, "dialect": transcript.dialect or ""}))


class DialectTextWriter(Writer):
    """One `key<TAB>dialect<TAB>probability` line per clip."""

    def finish_clip(self, transcript: Transcript) -> None:
        probability = (transcript.dialect_probabilities or {}).get(transcript.dialect or "")
        self._line(transcript.key, transcript.dialect, probability)

    def _line(self, name: str, dialect: str | None, probability: float | None) -> None:
        shown = "" if probability is None else f"{probability:.2f}"
        self._sink.write(f"{one_line(name)}\t{one_line(dialect or '')}\t{shown}\n")


class SegmentDialectWriter(DialectTextWriter):
    """For one recording. If it has several segments, a line for each comes before its own."""

    def __init__(self, sink: Sink, style: Style) -> None:
        super().__init__(sink, style)
        self._count = 0
        self._waiting: list[Segment] = []

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        self._count += 1
        self._waiting.append(segment)
        while self._count > 1 and self._waiting:
            each = self._waiting.pop(0)
            span = f"{channel_label(clip, each)}{each.start:.2f}-{each.end:.2f}"
            self._line(span, each.dialect, each.confidence)


def text_writer(sink: Sink, style: Style) -> Writer:
    if style.dialects_only:
        return (DialectTextWriter if style.keyed else SegmentDialectWriter)(sink, style)
    return (KeyedTextWriter if style.keyed else PlainTextWriter)(sink, style)


class FolderWriter:
    """One file for each clip. `open_writer` takes the clip's key."""

    def __init__(self, open_writer: Callable[[str], Writer]) -> None:
        self._open_writer = open_writer
        self._current: Writer | None = None

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        self._current = self._current or self._open_writer(clip.key)
        self._current.add_segment(clip, segment)

    def finish_clip(self, transcript: Transcript) -> None:
        self._current = self._current or self._open_writer(transcript.key)
        self._current.finish_clip(transcript)
        self.close()

    def close(self) -> None:
        if self._current is not None:
            self._current.close()
            self._current = None
