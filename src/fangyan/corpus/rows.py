"""What every format is first read into: rows of named values that remember where they stood."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fangyan.errors import DataError, UsageError

MAX_BYTES = 2**30  # Several million rows.
_TRUSTED_BYTES = 2**26  # A gzipped file that unpacks to more is measured before it is kept.

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SHEET_SUFFIXES = (*TABLE_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet")
ANNOTATION_SUFFIXES = (".eaf", ".textgrid")


class Reading(NamedTuple):
    """What the caller of `read_manifest` asked for."""

    encoding: str = "utf-8"
    tier: str | None = None
    audio: bool = True
    needs_text: bool = True


class Row(NamedTuple):
    source: Path
    line: int | None
    fields: dict[str, Any]
    sheet: str | None = None

    @property
    def place(self) -> str:
        return place(self.source, self.line) + (f" of sheet {self.sheet}" if self.sheet else "")


def place(source: Path, line: int | None) -> str:
    return f"{source}, line {line}" if line else str(source)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_in(folder: Path, name: str) -> Path:
    """The file of this name, also if it is capitalised: Windows and macOS do not tell those apart."""
    spellings = (folder / each for each in (name, name.capitalize(), name.upper()))
    return next(filter(Path.is_file, spellings), folder / name)


def table_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(
            f"Reading {path} needs {name}. In fangyan's folder: pip install '.[tables]'"
        ) from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path} holds more than 1 GiB of text. Divide it into several lists.")


def read_text(path: Path, encoding: str | None) -> str:
    """The text of a file, gzipped or not, with plain line ends and no byte-order mark.

    `encoding` is None for a format that is always UTF-8.
    """
    data = _read_bytes(path)
    choice = ", or name its encoding with --encoding (in a recipe, encoding), such as gb18030, big5 or utf-16"
    advice, encoding = f"Save it as UTF-8{choice if encoding else ''}.", encoding or "utf-8"
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UsageError(f"--encoding {encoding} is not a known encoding.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(f"{place(path, line)}: not {encoding} text. {advice}") from None
    if "\0" in text:
        raise DataError(f"{path}: not {encoding} text. {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, trimmed."""
    # splitlines() would also break at separators that may stand inside a transcript.
    for number, line in enumerate(text.split("\n"), 1):
        # Files joined with cat keep their byte-order marks.
        if line := line.removeprefix("\ufeff").strip():
            yield number, line


def _read_bytes(path: Path) -> bytes:
    import zlib

    try:
        check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".gz":
            return _unzip(path)
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # A pipe states no size.
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    check_size(path, len(data))
    return data


def _unzip(path: Path) -> bytes:
    import gzip

    with gzip.open(path) as file, path.open("rb") as packed:
        if len(data := file.read(_TRUSTED_BYTES)) < _TRUSTED_BYTES:
            return data
        # The last four bytes state the size, but only of the last member and only below 4 GiB.
        packed.seek(-4, os.SEEK_END)
        if int.from_bytes(packed.read(), "little") > MAX_BYTES:
            raise DataError(f"{path} is cut short, or holds more than 1 GiB of text and must be divided.")
        check_size(path, file.seek(MAX_BYTES + 1))
        file.seek(0)
        return file.read()
