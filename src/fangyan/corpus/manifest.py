"""The one reader behind every command: any list or corpus folder in, clips out."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from fangyan.corpus import kaldi, lhotse, sidecars
from fangyan.corpus.clip import Clip
from fangyan.corpus.fields import field_named, known_label, make_clip
from fangyan.corpus.finder import AudioFinder
from fangyan.corpus.json_lists import json_rows
from fangyan.corpus.layouts import lists_in
from fangyan.corpus.media import absolute, find_files, find_recordings, is_media, unique_keys
from fangyan.corpus.result_rows import refuse_lost_spans, refuse_other_tracks
from fangyan.corpus.rows import (
    ANNOTATION_SUFFIXES,
    JSON_SUFFIXES,
    SHEET_SUFFIXES,
    TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Reading,
    Row,
    file_in,
    read_text,
    suffix_of,
)
from fangyan.corpus.tables import find_header, table_rows, with_distinct_audio
from fangyan.corpus.tiers import choose_column, choose_field
from fangyan.errors import DataError, FangyanError

_UNREAD_WORKBOOKS = (".xls", ".xlsb", ".et", ".ods", ".numbers")
_LIST_SUFFIXES = (".scp", ".list", ".lst", ".txt")
SUBMISSION_FILES = ("asr.jsonl", "lid.jsonl")
# Folder names that say how a corpus is stored, not what is spoken in it.
_STORAGE_FOLDERS = frozenset(
    ("wav", "wavs", "audio", "audios", "clips", "data", "train", "dev", "valid", "validation", "test")
)


def read_manifest(
    path: Path,
    *,
    encoding: str = "utf-8",
    tier: str | None = None,
    audio: bool | Literal["optional"] = True,
    needs_text: bool = True,
) -> list[Clip]:
    """The clips of a file or folder, in its order.

    With `audio=True` every clip must name a recording, which need not exist. With `audio=False`
    recordings are ignored and `Clip.audio` is None. With "optional", all clips name one or none does.
    `tier` names the tiers or columns that hold the transcript, with commas between several.
    A caller that uses no transcripts passes `needs_text=False`, and is not asked which column holds them.
    """
    path = Path(path)
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    read_rows = _folder_rows if path.is_dir() else _file_rows
    clips = _make_clips(read_rows(path, Reading(encoding, tier, bool(audio), needs_text)), audio)
    if not clips:
        raise DataError(f"{path} holds no {'recordings or lists' if path.is_dir() else 'rows'}.")
    if audio:
        refuse_other_tracks(clips)
        refuse_lost_spans(clips)
    if audio and path.is_dir():
        _mention_unlisted(path, clips)
    return clips


def read_results(path: Path, *, encoding: str = "utf-8", tier: str | None = None) -> list[Clip]:
    """What a system answered. In a folder that is its submission, even if a corpus lies beside it.

    `tier` applies only to ELAN and TextGrid files, since a system's table has its own columns.
    """
    if submission := _submission_in(path):
        return _make_clips(_submission_rows(submission), audio=False)
    is_table = suffix_of(path) not in ANNOTATION_SUFFIXES and not path.is_dir()
    return read_manifest(path, encoding=encoding, tier=None if is_table else tier, audio=False)


def is_manifest(path: Path) -> bool:
    """Whether a path is a list of clips, or a folder described by lists, rather than bare recordings."""
    if path.is_dir():
        return kaldi.is_kaldi_folder(path, audio=True) or bool(lists_in(path))
    suffixes = JSON_SUFFIXES + SHEET_SUFFIXES + ANNOTATION_SUFFIXES + _UNREAD_WORKBOOKS + _LIST_SUFFIXES
    return suffix_of(path) in suffixes


def list_files(path: Path) -> list[Path]:
    """The lists that reading a file or folder may open, so that no output replaces one."""
    if not path.is_dir():
        return [path, *lhotse.pair(path)]
    named = [file_in(path, name) for name in (*kaldi.FOLDER_FILES, *SUBMISSION_FILES)]
    lists = [file for each in lists_in(path) for file in list_files(each)]
    return [*named, *lists, *find_files(path, ANNOTATION_SUFFIXES)]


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
            is_near = earlier.line and (earlier.source, earlier.sheet) == (row.source, row.sheet)
            where = f"line {earlier.line}" if is_near else earlier.place
            raise DataError(f"{row.place}: the key '{clip.key}' repeats {where}.")
        clips.append(clip)
    if audio is True or any(clip.audio for clip in clips):
        for clip in clips:
            if clip.audio is None:
                raise DataError(f"{first_use[clip.key].place}: '{clip.key}' names no audio file.")
    return clips


def _mention_unlisted(folder: Path, clips: list[Clip]) -> None:
    listed = {clip.audio for clip in clips if clip.audio}
    if unlisted := [file for file in find_files(folder) if file not in listed]:
        listed = set(map(absolute, listed))
        if unlisted := [file for file in unlisted if absolute(file) not in listed]:
            message = "%s is read by its lists, which leave out %d of its recordings, such as %s."
            logging.getLogger(__name__).warning(message, folder, len(unlisted), unlisted[0])


def _file_rows(path: Path, reading: Reading) -> Iterable[Row]:
    suffix = suffix_of(path)
    if suffix in _UNREAD_WORKBOOKS:
        raise DataError(
            f"{path} is a kind of workbook that is not read. Save the sheet as xlsx or CSV UTF-8."
        )
    if is_media(path):
        raise DataError(f"{path} is a recording. Give a list of clips or a folder.")
    if suffix in ANNOTATION_SUFFIXES:
        return _annotation_rows([path], path.parent, reading)
    if suffix == ".parquet":
        return _parquet_rows([path], reading)
    if suffix in WORKBOOK_SUFFIXES:
        from fangyan.corpus.workbooks import workbook_rows

        return _as_table(path, workbook_rows(path), reading)
    if suffix in JSON_SUFFIXES:
        path = lhotse.partner(path, "recordings", "supervisions") or path
    # An encoding that is named for a spreadsheet must not garble the results that are read with it.
    text = read_text(path, None if suffix in JSON_SUFFIXES else reading.encoding)
    if suffix in JSON_SUFFIXES or text.lstrip().startswith("{"):
        rows = list(json_rows(path, text, reading.audio))
        choose_field(path, rows, reading)
        label = known_label(path.absolute().parent.name) if path.name == "data.jsonl" else None
        return _with_label(rows, label) if label else rows
    header = find_header(text)
    if suffix in TABLE_SUFFIXES or (header and header.known_columns > 1):
        return _as_table(path, table_rows(path, text, header), reading)
    return kaldi.list_rows(path, text)


def _as_table(path: Path, rows: Iterable[Row], reading: Reading) -> Iterable[Row]:
    choose_column(path, rows := list(rows), reading)
    return with_distinct_audio(rows) if reading.audio else rows


def _folder_rows(folder: Path, reading: Reading) -> Iterable[Row]:
    lists = lists_in(folder)
    is_described = lists and lists[0].parent == folder and not file_in(folder, "wav.scp").is_file()
    if not is_described and kaldi.is_kaldi_folder(folder, reading.audio):
        return kaldi.folder_rows(folder, reading.encoding, reading.audio)
    if lists:
        return _listed_rows(folder, lists, reading)
    if (submission := _submission_in(folder)) and not find_files(folder):
        return _submission_rows(submission)
    if annotations := find_files(folder, ANNOTATION_SUFFIXES):
        rows = _annotation_rows(annotations, folder, reading)
        labels = {file: known_label(_folder_label(file, folder) or "") for file in annotations}
        return (labelled for row in rows for labelled in _with_label([row], labels[row.source]))
    return _recording_rows(folder, reading)


def _listed_rows(folder: Path, lists: list[Path], reading: Reading) -> list[Row]:
    if all(file.suffix == ".parquet" and file.stem != "metadata" for file in lists):
        return list(_parquet_rows(lists, reading))
    rows: list[Row] = []
    for file in lists:
        label = _folder_label(file, folder)
        if file.parent == folder:
            label = None
        elif file.name != "data.jsonl":  # Only the Reference Set has a folder for each label.
            label = known_label(label or "")
        rows += _with_label(_file_rows(file, reading), label)
    # An audio folder's rows have no keys, and its sets may number their files alike.
    keyless = [row for row in rows if {*map(field_named, row.fields)}.isdisjoint(("key", "start", "end"))]
    named = [
        (row, row.source.parent / str(row.fields["file_name"]))
        for row in keyless
        if "file_name" in row.fields
    ]
    files = list({file: None for _, file in named if file.is_relative_to(folder)})
    keys = dict(zip(files, unique_keys(files, folder), strict=True))
    for row, file in named:
        row.fields["key"] = keys.get(file)
    return rows


def _recording_rows(folder: Path, reading: Reading) -> Iterator[Row]:
    files = find_recordings(folder)
    texts = sidecars.sidecar_texts(folder, files, reading) if reading.needs_text else {}
    if files and reading.needs_text and not texts:
        lists = [file for file in sorted(folder.glob("[!.]*")) if file.is_file() and is_manifest(file)]
        for file in lists[:1]:
            message = "%s is read as recordings with no text. To read a list in it, name that, such as %s."
            logging.getLogger(__name__).warning(message, folder, file)
    for file, key in zip(files, unique_keys(files, folder), strict=True):
        fields = {"key": key, "audio": file, "text": texts.get(file), "dialect": _folder_label(file, folder)}
        yield Row(file, None, fields | {"folder": file.parent.relative_to(folder).as_posix()})


def _submission_in(folder: Path) -> list[Path]:
    return [file for name in SUBMISSION_FILES if (file := file_in(folder, name)).is_file()]


def _submission_rows(files: list[Path]) -> Iterable[Row]:
    merged: dict[str, Row] = {}
    for file in files:
        rows = list(_file_rows(file, Reading(audio=False)))
        clips = _make_clips((row._replace(fields=dict(row.fields)) for row in rows), audio=False)
        for row, clip in zip(rows, clips, strict=True):
            fields = merged.setdefault(clip.key, row).fields
            fields |= {name: value for name, value in row.fields.items() if fields.get(name) is None}
    return merged.values()


def _annotation_rows(files: list[Path], root: Path, reading: Reading) -> list[Row]:
    from fangyan.corpus.annotations import annotation_rows

    return annotation_rows(files, root, reading)


def _parquet_rows(files: list[Path], reading: Reading) -> Iterable[Row]:
    from fangyan.corpus.parquet import parquet_rows

    return _as_table(files[0], parquet_rows(files, reading.audio), reading)


def _with_label(rows: Iterable[Row], label: str | None) -> Iterator[Row]:
    """Give a folder's label to the rows that have none of their own."""
    for row in rows:
        if label and not any(value and field_named(name) == "dialect" for name, value in row.fields.items()):
            row.fields["dialect"] = label
        yield row


def _folder_label(file: Path, root: Path) -> str | None:
    """A known dialect's folder from `root` down, else the first folder below it, as a new label."""
    below = [name for name in file.relative_to(root).parts[:-1] if name.lower() not in _STORAGE_FOLDERS]
    known = (name for name in (*below, root.absolute().name) if known_label(name))
    return next(known, below[0] if below else None)
