"""The one reader behind every command: any list or corpus folder in, clips out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fangyan.corpus import kaldi
from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import field_named, make_clip
from fangyan.corpus.json_lists import json_rows
from fangyan.corpus.media import AudioFinder, absolute, find_files, is_hidden, is_media, unique_keys
from fangyan.corpus.rows import Row, read_text
from fangyan.dialects import KNOWN_LABELS, canonical_label
from fangyan.errors import DataError, FangyanError, UsageError

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_ANNOTATION_SUFFIXES = (".eaf", ".textgrid")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_LIST_SUFFIXES = (".scp", ".list", ".lst", ".txt")
_FOLDER_LISTS = ("manifest.jsonl", "data.jsonl", "data.list")
SUBMISSION_FILES = ("asr.jsonl", "lid.jsonl")
# Folder names that say how a corpus is stored, not what is spoken in it.
_STORAGE_FOLDERS = frozenset(("wav", "wavs", "audio", "audios", "clips", "train", "dev", "valid", "test"))


def read_manifest(
    path: Path, *, encoding: str = "utf-8", tier: str | None = None, audio: bool | Literal["optional"] = True
) -> list[Clip]:
    """The clips of a file or folder, in its order.

    With `audio=True` every clip must name a recording, which need not exist. With `audio=False`
    recordings are ignored and `Clip.audio` is None. With "optional", all clips name one or none does.
    `tier` names the tiers that hold the transcript, with commas between several.
    """
    path = Path(path)
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    read_rows = _folder_rows if path.is_dir() else _file_rows
    clips = _make_clips(read_rows(path, encoding, bool(audio), tier), audio)
    if not clips:
        raise DataError(f"{path} holds no {'recordings or lists' if path.is_dir() else 'rows'}.")
    if audio and path.is_dir():
        _mention_unlisted(path, clips)
    return clips


def read_results(path: Path, *, encoding: str = "utf-8") -> list[Clip]:
    """What a system answered. In a folder that is its submission, even if a corpus lies beside it."""
    if submission := _submission_in(path):
        return _make_clips(_submission_rows(submission, encoding), audio=False)
    return read_manifest(path, encoding=encoding, audio=False)


def is_manifest(path: Path) -> bool:
    """Whether a path is a list of clips, or a folder described by lists, rather than bare recordings."""
    if path.is_dir():
        return kaldi.is_kaldi_folder(path, audio=True) or bool(_lists_in(path))
    suffixes = _JSON_SUFFIXES + _TABLE_SUFFIXES + _ANNOTATION_SUFFIXES + _WORKBOOK_SUFFIXES + _LIST_SUFFIXES
    return _suffix(path) in suffixes


def list_files(path: Path) -> list[Path]:
    """The lists that reading a file or folder may open, so that no output replaces one."""
    if not path.is_dir():
        return [path]
    named = [path / name for name in (*kaldi.FOLDER_FILES, *SUBMISSION_FILES)]
    return [*named, *_lists_in(path), *find_files(path, _ANNOTATION_SUFFIXES)]


def _make_clips(rows: Iterable[Row], audio: bool | Literal["optional"]) -> list[Clip]:
    clips = []
    first_use: dict[str, Row] = {}
    source = finder = None
    for row in rows:
        if audio and row.source is not source:
            source, finder = row.source, AudioFinder(row.source)
        try:
            clip = make_clip(row.fields, finder)
        except (FangyanError, OSError) as error:
            raise DataError(f"{row.place}: {error}") from None
        if first_use.setdefault(clip.key, row) is not row:
            earlier = first_use[clip.key]
            where = f"line {earlier.line}" if earlier.line and earlier.source == row.source else earlier.place
            raise DataError(f"{row.place}: the key '{clip.key}' repeats {where}.")
        clips.append(clip)
    if audio is True or any(clip.audio for clip in clips):
        for clip in clips:
            if clip.audio is None:
                raise DataError(f"{first_use[clip.key].place}: '{clip.key}' names no audio file.")
    return clips


def _mention_unlisted(folder: Path, clips: list[Clip]) -> None:
    import logging

    listed = {clip.audio for clip in clips if clip.audio}
    if unlisted := [file for file in find_files(folder) if file not in listed]:
        listed = set(map(absolute, listed))
        if unlisted := [file for file in unlisted if absolute(file) not in listed]:
            message = "%s is read by its lists, which leave out %d of its recordings, such as %s."
            logging.getLogger(__name__).warning(message, folder, len(unlisted), unlisted[0])


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _file_rows(path: Path, encoding: str, audio: bool, tier: str | None = None) -> Iterable[Row]:
    suffix = _suffix(path)
    if suffix in _WORKBOOK_SUFFIXES:
        raise DataError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    if is_media(path):
        raise DataError(f"{path} is a recording. Give a list of clips or a folder.")
    if suffix in _ANNOTATION_SUFFIXES:
        return _annotation_rows([path], path.parent, encoding, tier)
    # An encoding that is named for a spreadsheet must not garble the results that are read with it.
    text = read_text(path, None if suffix in _JSON_SUFFIXES else encoding)
    if suffix in _JSON_SUFFIXES or text.lstrip().startswith("{"):
        rows = json_rows(path, text, audio)
        label = _known_label(path.absolute().parent.name) if path.name == "data.jsonl" else None
        return _with_label(rows, label) if label else rows

    from fangyan.corpus.tables import find_header, table_rows, with_distinct_audio

    header = find_header(text)
    if suffix in _TABLE_SUFFIXES or (header and header.known_columns > 1):
        rows = table_rows(path, text, header)
        return with_distinct_audio(rows) if audio else rows
    return kaldi.list_rows(path, text)


def _folder_rows(folder: Path, encoding: str, audio: bool, tier: str | None = None) -> Iterator[Row]:
    lists = _lists_in(folder)
    if lists and lists[0].parent == folder and not (folder / "wav.scp").is_file():
        yield from _file_rows(lists[0], encoding, audio)
    elif kaldi.is_kaldi_folder(folder, audio):
        yield from kaldi.folder_rows(folder, encoding, audio)
    elif lists:
        for file in lists:
            yield from _with_label(_file_rows(file, encoding, audio), _folder_label(file, folder))
    elif (submission := _submission_in(folder)) and not find_files(folder):
        yield from _submission_rows(submission, encoding)
    elif annotations := find_files(folder, _ANNOTATION_SUFFIXES):
        for row in _annotation_rows(annotations, folder, encoding, tier):
            yield from _with_label([row], _known_label(_folder_label(row.source, folder) or ""))
    else:
        files = find_files(folder)
        for file, key in zip(files, unique_keys(files, folder), strict=True):
            fields = {"key": key, "audio": file, "dialect": _folder_label(file, folder)}
            yield Row(file, None, fields | {"folder": file.parent.relative_to(folder).as_posix()})


def _lists_in(folder: Path) -> list[Path]:
    """The folder's own list, or else the Reference Set's list for each dialect."""
    own = [file for name in _FOLDER_LISTS if (file := folder / name).is_file()]
    return own[:1] or sorted(file for file in folder.glob("*/data.jsonl") if not is_hidden(file.parent.name))


def _submission_in(folder: Path) -> list[Path]:
    return [file for name in SUBMISSION_FILES if (file := folder / name).is_file()]


def _submission_rows(files: list[Path], encoding: str) -> Iterable[Row]:
    merged: dict[str, Row] = {}
    for file in files:
        rows = list(_file_rows(file, encoding, audio=False))
        clips = _make_clips((row._replace(fields=dict(row.fields)) for row in rows), audio=False)
        for row, clip in zip(rows, clips, strict=True):
            fields = merged.setdefault(clip.key, row).fields
            fields |= {name: value for name, value in row.fields.items() if fields.get(name) is None}
    return merged.values()


def _annotation_rows(files: list[Path], root: Path, encoding: str, tier: str | None) -> Iterator[Row]:
    from fangyan.corpus.annotations import annotation_rows

    return annotation_rows(files, root, encoding, tier)


def _with_label(rows: Iterable[Row], label: str | None) -> Iterator[Row]:
    """Give a folder's label to the rows that have none of their own."""
    for row in rows:
        if label and not any(value and field_named(name) == "dialect" for name, value in row.fields.items()):
            row.fields["dialect"] = label
        yield row


def _folder_label(file: Path, root: Path) -> str | None:
    """A known dialect's folder from `root` down, else the first folder below it, as a new label."""
    below = [name for name in file.relative_to(root).parts[:-1] if name.lower() not in _STORAGE_FOLDERS]
    known = (name for name in (*below, root.absolute().name) if _known_label(name))
    return next(known, below[0] if below else None)


def _known_label(name: str) -> str | None:
    with suppress(UsageError):
        return name if canonical_label(name) in KNOWN_LABELS else None
    return name  # Ambiguous, which is reported with the row that it would label.
