"""What every format is first read into: rows of named values that remember where they stood."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fangyan.errors import DataError, UsageError

MAX_BYTES = 2**30  # Several million rows.


class Row(NamedTuple):
    source: Path
    line: int | None
    fields: dict[str, Any]

    @property
    def place(self) -> str:
        return place(self.source, self.line)


def place(source: Path, line: int | None) -> str:
    return f"{source}, line {line}" if line else str(source)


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
    import gzip
    import zlib

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > MAX_BYTES:
        raise DataError(f"{path} holds more than 1 GiB of text. Divide it into several lists.")
    return data
