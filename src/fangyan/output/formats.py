"""The table of output formats. A new format needs a writer, and a row here."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError, suggest
from fangyan.output.ass import AssWriter
from fangyan.output.rows import Layout
from fangyan.output.rttm import RttmWriter
from fangyan.output.sink import Sink, StreamSink
from fangyan.output.style import Style
from fangyan.output.subtitles import SrtWriter, VttWriter
from fangyan.output.writers import ChallengeTextWriter, FolderWriter, JsonlWriter, Writer, text_writer
from fangyan.results import TranscriptData


@dataclass(frozen=True)
class Format:
    name: str
    writer: Callable[[Sink, Style], Writer]
    suffixes: tuple[str, ...] = ()
    layout: Layout | None = None  # That of its rows. Without one, each recording gets a file of its own.
    needs_words: bool = True  # It uses the times of words.
    is_submission: bool = False  # A folder of files with fixed names, made with the challenge preset.


FORMATS = {
    each.name: each
    for each in (
        Format("text", text_writer, (".txt",), "keyed", needs_words=False),
        Format("jsonl", JsonlWriter, (".jsonl", ".ndjson", ".json"), "transcripts"),
        Format("srt", SrtWriter, (".srt",)),
        Format("vtt", VttWriter, (".vtt",)),
        Format("ass", AssWriter, (".ass",)),
        Format("rttm", RttmWriter, (".rttm",)),
        Format("challenge", ChallengeTextWriter, (), "challenge", needs_words=False, is_submission=True),
    )
}
FORMAT_OF_SUFFIX = {suffix: each for each in FORMATS.values() for suffix in each.suffixes}


def find_format(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise UsageError(f"Unknown format '{name}'. {suggest(name, FORMATS)}")
    return FORMATS[name.lower()]


def render(transcript: TranscriptData, format: str, style: Style | None = None) -> str:
    """One transcript, just as the command line would write it."""
    text = io.StringIO()
    replay(transcript, find_format(format).writer(StreamSink(text), style or Style()))
    return text.getvalue()


def replay(transcript: TranscriptData, writer: Writer | FolderWriter) -> None:
    """Give a writer a finished transcript in the order in which a run would."""
    clip = clip_of(transcript)
    for segment in transcript.segments:
        writer.add_segment(clip, segment)
    writer.finish_clip(transcript)


def clip_of(transcript: TranscriptData) -> Clip:
    """As much of a transcript's clip as writing needs."""
    audio = Path(transcript.audio) if transcript.audio else None
    return Clip(transcript.key, audio, speaker=transcript.speaker, channel=transcript.channel)
