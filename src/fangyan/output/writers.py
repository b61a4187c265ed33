"""Text, JSON Lines and challenge output."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace

from fangyan.corpus.clip import Clip
from fangyan.output.sink import Sink
from fangyan.output.style import Style, label, milliseconds, one_line, timestamp, voice_name
from fangyan.results import Segment, TranscriptData
from fangyan.text.join import separator


def json_line(row: Mapping[str, object]) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


class Writer:
    """Takes each clip's segments as they are ready, then its transcript."""

    def __init__(self, sink: Sink, style: Style) -> None:
        self._sink, self._style = sink, style

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        pass

    def finish_clip(self, transcript: TranscriptData) -> None:
        pass

    def close(self) -> None:
        self._sink.close()


class TextWriter(Writer, ABC):
    """Shows speakers only if a clip has several, and so holds their segments until the clip ends."""

    def __init__(self, sink: Sink, style: Style) -> None:
        super().__init__(sink, style)
        self._held: list[tuple[Clip, Segment]] = []

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        if not one_line(segment.text):
            return
        if segment.speaker or self._held:
            self._held.append((clip, segment))
        else:
            self._write(clip, segment)

    def finish_clip(self, transcript: TranscriptData) -> None:
        self._release()

    def close(self) -> None:
        self._release()
        super().close()

    def _release(self) -> None:
        held, self._held = self._held, []
        are_several = len({segment.speaker for _, segment in held} - {None}) > 1
        for clip, segment in held:
            self._write(clip, segment if are_several else replace(segment, speaker=None), are_several)

    @abstractmethod
    def _write(self, clip: Clip, segment: Segment, is_dialogue: bool = False) -> None: ...


class PlainTextWriter(TextWriter):
    """One line per segment. In a dialogue, it begins with the segment's time and speaker."""

    def finish_clip(self, transcript: TranscriptData) -> None:
        super().finish_clip(transcript)
        if transcript.error is None:
            self._sink.write("")  # Silence gives an empty file.

    def _write(self, clip: Clip, segment: Segment, is_dialogue: bool = False) -> None:
        start, end = (timestamp(milliseconds(each))[:-2] for each in (segment.start, segment.end))
        times = f"{start}-{end} " if is_dialogue else ""
        self._sink.write(f"{times}{label(voice_name(clip, segment))}{one_line(segment.text)}\n")


class KeyedTextWriter(TextWriter):
    """One `key<TAB>text` line per clip, which grows as its segments arrive."""

    _last_text = ""  # Empty between lines.
    _last_label = ""

    def finish_clip(self, transcript: TranscriptData) -> None:
        super().finish_clip(transcript)
        self._sink.write("\n" if self._last_text else f"{one_line(transcript.key)}\t\n")
        self._last_text = ""

    def close(self) -> None:
        self._release()
        if self._last_text:
            self._sink.write("\n")
        super().close()

    def _write(self, clip: Clip, segment: Segment, is_dialogue: bool = False) -> None:
        text, voice = one_line(segment.text), label(voice_name(clip, segment))
        if not self._last_text:
            lead = f"{one_line(clip.key)}\t{voice}"
        elif voice != self._last_label:
            lead = f" {voice}"
        else:
            lead = separator(self._last_text, text)
        self._sink.write(lead + text)
        self._last_text, self._last_label = text, voice


class JsonlWriter(Writer):
    def finish_clip(self, transcript: TranscriptData) -> None:
        if not self._style.dialects_only:
            self._sink.write(transcript.to_json() + "\n")
            return
        row = transcript.to_dict()
        for part in (row, *row["segments"]):
            part["text"] = None  # It is unknown, and not empty.
        self._sink.write(json_line(row))


class ChallengeTextWriter(Writer):
    """Half of a ChinaVoices submission. Every key gets a row; an empty answer is scored as wrong."""

    def finish_clip(self, transcript: TranscriptData) -> None:
        self._sink.write(json_line({"key": transcript.key, "text": transcript.text}))


class ChallengeDialectWriter(Writer):
    def finish_clip(self, transcript: TranscriptData) -> None:
        self._sink.write(json_line({"key": transcript.key, "dialect": transcript.dialect or ""}))


class DialectTextWriter(Writer):
    """One `key<TAB>dialect<TAB>probability` line per clip."""

    def finish_clip(self, transcript: TranscriptData) -> None:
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
            span = f"{label(voice_name(clip, each))}{each.start:.2f}-{each.end:.2f}"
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

    def finish_clip(self, transcript: TranscriptData) -> None:
        self._current = self._current or self._open_writer(transcript.key)
        self._current.finish_clip(transcript)
        self.close()

    def close(self) -> None:
        if self._current is not None:
            self._current.close()
            self._current = None
