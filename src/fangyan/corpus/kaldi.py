"""Kaldi's `key value` files, alone or as a data folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from fangyan.corpus.fields import field_named
from fangyan.corpus.media import PIPE_REFUSAL, is_media
from fangyan.corpus.rows import Row, file_in, numbered_lines, place, read_text
from fangyan.corpus.tables import TITLE_LINES
from fangyan.errors import DataError

# The field that each file fills. Of several label files, the first present is the dialect.
_FIELD_OF_FILE = {
    "text": "text",
    "utt2spk": "speaker",
    "utt2dur": "duration",
    "utt2dialect": "dialect",
    "utt2subdialect": "dialect",
    "utt2accent": "dialect",
    "utt2lang": "dialect",
}
FOLDER_FILES = ("wav.scp", "segments", "spk2utt", *_FIELD_OF_FILE)


def is_kaldi_folder(folder: Path, audio: bool) -> bool:
    names = ["wav.scp"] if audio else ["wav.scp", *_FIELD_OF_FILE]
    return any(file_in(folder, name).is_file() for name in names)


def list_rows(path: Path, text: str) -> Iterator[Row]:
    """A lone file: `key path` lines, bare paths, or `key text` lines."""
    lines, separator = _body(path, text), _separator(text)
    field = _FIELD_OF_FILE.get(path.name.lower())
    if field is None:
        field = "wav" if _is_scp(path) or all(is_media(line) for _, line in lines) else "text"
    if field == "text":
        _refuse_table(path, [_key_and_value(line, separator) for _, line in lines], separator)
    for number, line in lines:
        key, value = _key_and_value(line, separator)
        if field == "wav" and is_media(line) and _is_bare_path(line, key, value, path):
            yield Row(path, number, {"wav": line})
        else:
            yield Row(path, number, {"key": key, field: value})


def _body(path: Path, text: str) -> list[tuple[int, str]]:
    """The lines below a header such as `key text`, if there is one."""
    lines = list(numbered_lines(text))
    for index, (_, line) in enumerate(lines[:TITLE_LINES]):
        if [field_named(word) for word in line.split(maxsplit=2)] in (
            ["audio"],
            ["key", "audio"],
            ["key", "text"],
        ):
            return lines[index + 1 :]
    keys = [line.split()[0] for _, line in lines]
    is_title = [not key.isascii() or key.startswith("#") for key in keys]
    if len(keys) > 2 and is_title[0] and not any(is_title[1:]):
        number, first = lines[0]
        if "\t" not in first and not is_media(first):
            raise DataError(
                f"{place(path, number)} looks like a title. Remove it, or put the header 'key text' "
                "above the first row."
            )
    return lines


def _refuse_table(path: Path, entries: list[tuple[str, str]], separator: str | None) -> None:
    """With another separator, or a third column, the texts would be read into the wrong place."""
    is_joined = not separator and all(re.search("[,;|，；]", key) for key, _ in entries)
    if entries and (is_joined or all("\t" in value for _, value in entries)):
        raise DataError(f"{path} looks like a table with no header. Name its columns, as in key,text.")


def _is_scp(path: Path) -> bool:
    return ".scp" in path.name.lower()


def _is_bare_path(line: str, key: str, value: str, source: Path) -> bool:
    """A path may hold spaces, and a key may hold slashes, as `wuhan/001` does."""
    if not value or key.startswith("/") or (source.parent / line).is_file():
        return not value.startswith("/")
    return "/" in key and not (_is_scp(source) or value.startswith("/") or "\t" in line)


def folder_rows(folder: Path, encoding: str, audio: bool) -> Iterator[Row]:
    tables: dict[str, dict[str, Row]] = {}
    for name, field in _FIELD_OF_FILE.items():
        if field not in tables and file_in(folder, name).is_file():
            tables[field] = _read_table(file_in(folder, name), field, encoding)
    if audio and file_in(folder, "wav.scp").is_file():
        utterances = _utterances(folder, encoding)
        for table in tables.values():
            for key, row in table.items():
                if key not in utterances:
                    listing = "segments" if file_in(folder, "segments").is_file() else "wav.scp"
                    raise DataError(f"{row.place}: '{key}' is not in {folder / listing}.")
    else:
        tables = tables or {"wav": _utterances(folder, encoding)}
        utterances = {key: row for table in tables.values() for key, row in table.items()}
    for key, row in utterances.items():
        fields = dict(row.fields)
        for table in tables.values():
            if key in table:
                fields |= table[key].fields
        if fields.get("speaker") == key:  # Kaldi's way to say that the speaker is unknown.
            del fields["speaker"]
        yield row._replace(fields=fields)


def _utterances(folder: Path, encoding: str) -> dict[str, Row]:
    recordings = _read_table(file_in(folder, "wav.scp"), "wav", encoding)
    for row in recordings.values():
        if row.fields["wav"].endswith("|"):
            raise DataError(f"{row.place}: {PIPE_REFUSAL}")
    if not file_in(folder, "segments").is_file():
        return recordings
    segments = _read_table(file_in(folder, "segments"), "span", encoding)
    for row in segments.values():
        parts = row.fields.pop("span").split()
        if len(parts) not in (3, 4):
            raise DataError(f"{row.place}: expected 'key recording start end', and perhaps a channel.")
        row.fields.update(zip(("recording", "start", "end", "channel"), parts, strict=False))
        if parts[0] not in recordings:
            raise DataError(f"{row.place}: the recording '{parts[0]}' is not in wav.scp.")
        row.fields["wav"] = recordings[parts[0]].fields["wav"]
        if parts[2].rstrip("0").rstrip(".") == "-1":  # To the end of the recording.
            del row.fields["end"]
            if not parts[1].strip("0."):
                del row.fields["start"]
    return segments


def _read_table(path: Path, field: str, encoding: str) -> dict[str, Row]:
    table: dict[str, Row] = {}
    text = read_text(path, encoding)
    separator = _separator(text)
    for number, line in numbered_lines(text):
        key, value = _key_and_value(line, separator)
        if key in table:
            raise DataError(f"{place(path, number)}: the key '{key}' repeats line {table[key].line}.")
        table[key] = Row(path, number, {"key": key, field: value})
    return table


def _separator(text: str) -> str | None:
    """A tab if every line has one, since keys made from file names can hold spaces; else any white space."""
    lines = [line.lstrip() for line in text.split("\n") if line.strip()]
    # Tabs at the ends of lines alone are a spreadsheet's empty columns.
    is_tabbed = all("\t" in line for line in lines) and any("\t" in line.rstrip() for line in lines)
    return "\t" if is_tabbed else None


def _key_and_value(line: str, separator: str | None) -> tuple[str, str]:
    key, *value = line.split(separator, maxsplit=1)
    return key.strip(), "".join(value).strip()
