"""Which files a run will write. They are checked before any work is done, and opened only for results."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import list_files
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.files import check_output
from fangyan.output.names import file_stems
from fangyan.output.sink import FileSink, Sink
from fangyan.output.subtitles import SubtitleFolderWriter, SubtitleWriter
from fangyan.output.writers import (
    ChallengeDialectWriter,
    ChallengeWriter,
    DialectJsonlWriter,
    DialectTextWriter,
    JsonlWriter,
    KeyedTextWriter,
    PlainTextWriter,
    SegmentDialectWriter,
    Writer,
)

Format = Literal["text", "jsonl", "srt", "vtt", "challenge"]
DialectFormat = Literal["text", "jsonl", "challenge"]

_FORMAT_OF_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".json": "jsonl", ".srt": "srt", ".vtt": "vtt"}
_CHALLENGE_TEXTS = "asr.jsonl"
_CHALLENGE_DIALECTS = "lid.jsonl"


def infer_format(output: Path | None) -> Format:
    return _FORMAT_OF_SUFFIX.get(output.suffix.lower(), "text") if output else "text"


class Destination:
    """Raises `UsageError` on creation if the results could not be written, or would replace something."""

    def __init__(
        self,
        format: Format,
        output: Path | None,
        clips: Sequence[Clip],
        inputs: Sequence[Path],
        overwrite: bool,
        dialects_only: bool = False,
    ) -> None:
        self._dialects_only = dialects_only
        self._format = format
        self._output = output
        self._clips = clips
        self._inputs = inputs
        self._overwrite = overwrite
        self._subtitle_files: dict[str, Path] = {}
        if format == "challenge":
            name = _CHALLENGE_DIALECTS if dialects_only else _CHALLENGE_TEXTS
            self._check(self._folder("--format challenge") / name)
        elif format in ("srt", "vtt") and (len(clips) > 1 or _looks_like_folder(output)):
            folder = self._folder(f"--format {format} with several recordings")
            stems = file_stems(clip.key for clip in clips)
            self._subtitle_files = {key: folder / f"{stem}.{format}" for key, stem in stems.items()}
            for path in self._subtitle_files.values():
                self._check(path)
        elif output is not None:
            self._check(output)

    def writer(self, stdout: Sink, dialects: Collection[str]) -> Writer | SubtitleFolderWriter:
        """The writer for a model that can give `dialects`."""
        if self._format == "challenge":
            return self._challenge_writer(dialects)
        sink = stdout if self._output is None else FileSink(self._output)
        if self._format == "jsonl":
            return DialectJsonlWriter(sink) if self._dialects_only else JsonlWriter(sink)
        if self._format == "text":
            # A folder or list gives keyed lines even if it holds one clip, so that scripts see one layout.
            lone_recording = [clip.audio for clip in self._clips] == list(self._inputs[:1])
            if self._dialects_only:
                return SegmentDialectWriter(sink) if lone_recording else DialectTextWriter(sink)
            return PlainTextWriter(sink) if lone_recording else KeyedTextWriter(sink)
        if self._subtitle_files:
            return SubtitleFolderWriter(self._subtitle_files, self._format)
        return SubtitleWriter(sink, self._format)

    def _challenge_writer(self, dialects: Collection[str]) -> Writer:
        folder = self._folder("--format challenge")
        if self._dialects_only:
            return ChallengeDialectWriter(FileSink(folder / _CHALLENGE_DIALECTS))
        texts = FileSink(folder / _CHALLENGE_TEXTS)
        if set(dialects).isdisjoint(CHALLENGE_LABELS):
            return ChallengeWriter(texts, None)  # Labels that another model left there stay.
        self._check(folder / _CHALLENGE_DIALECTS)
        return ChallengeWriter(texts, FileSink(folder / _CHALLENGE_DIALECTS))

    def _folder(self, reason: str) -> Path:
        output = self._output
        if output is None or (output.suffix.lower() in _FORMAT_OF_SUFFIX and not output.is_dir()):
            raise UsageError(f"{reason} writes a folder of files. Name the folder with -o DIR.")
        return output

    def _check(self, path: Path) -> None:
        if path.exists():
            source = self._source_of_identity.get(_identity(path))
            check_output(path, [source] if source else [], self._overwrite)
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if nearest != path and not nearest.is_dir():
            raise UsageError(f"Cannot write {path}: {nearest} is a file, not a folder.")
        if not os.access(nearest, os.W_OK):
            raise UsageError(f"Cannot write {path}: {nearest} is read-only.")

    @cached_property
    def _source_of_identity(self) -> dict[tuple[int, int], Path]:
        """An index, since comparing every output with every input would take the square of their number."""
        sources = {*self._inputs, *(clip.audio for clip in self._clips if clip.audio)}
        for folder in filter(Path.is_dir, self._inputs):
            # The lists that describe a corpus folder are inputs too, but an earlier submission in it is not.
            submission = (_CHALLENGE_TEXTS, _CHALLENGE_DIALECTS)
            sources.update(file for file in list_files(folder) if file.name not in submission)
        return {_identity(source): source for source in sources if os.access(source, os.F_OK)}


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _looks_like_folder(path: Path | None) -> bool:
    return path is not None and (path.is_dir() or not (path.suffix or path.exists()))
