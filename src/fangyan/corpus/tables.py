"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fangyan.corpus.fields import field_named
from fangyan.corpus.rows import Row, place
from fangyan.errors import DataError

_TITLE_LINES = 20
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_DECIMAL_COMMA = re.compile(r"\d+,\d+")


class Header(NamedTuple):
    line: int
    delimiter: str
    known_columns: int


def escape_cell(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula. Reading undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def find_header(text: str) -> Header | None:
    """The early line that names the most fields, among them a key or audio column."""
    headers = []
    for number, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        for delimiter in ",\t;|":
            fields = {field_named(cell.strip(' "')) for cell in line.split(delimiter)} - {None}
            if fields & {"key", "audio"}:
                headers.append(Header(number, delimiter, len(fields)))
    return max(headers, key=lambda header: (header.known_columns, -header.line), default=None)


def table_rows(path: Path, text: str, header: Header | None) -> Iterator[Row]:
    if header is None:
        raise DataError(f"{path} has no header row with a 'key' or 'audio' column. Add one: key,audio,text.")
    records = _records(path, text, header)
    _, names = next(records)
    columns = [name.lower() if field_named(name) else name for name in names]
    for index, name in enumerate(columns):
        if name and name in columns[:index]:
            raise DataError(f"{place(path, header.line)}: two columns are named '{name}'.")
    times = [name for name in columns if field_named(name) in ("duration", "start", "end")]
    for line, cells in records:
        if not any(cells) or cells == names:
            continue
        if any(cells[len(columns) :]):
            raise DataError(
                f"{place(path, line)}: {len(cells)} cells under {len(columns)} column names. "
                f"Put quotes around text that holds {header.delimiter!r}."
            )
        fields = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        for name in times if header.delimiter == ";" else ():
            if _DECIMAL_COMMA.fullmatch(fields.get(name, "")):
                fields[name] = fields[name].replace(",", ".")
        yield Row(path, line, fields)


def with_distinct_audio(rows: Iterable[Row]) -> Iterator[Row]:
    """Times under a name that is not known would leave every row with the whole recording."""
    whole: dict[str, tuple[Row, str | None]] = {}
    for row in rows:
        named = {field_named(name): cell for name, cell in row.fields.items()}
        if "audio" in named and named.keys().isdisjoint(("start", "end", "channel")):
            first, text = whole.setdefault(named["audio"], (row, named.get("text")))
            if text != named.get("text"):
                raise DataError(
                    f"{row.place}: line {first.line} gives another text to the whole of {named['audio']}. "
                    "If the rows are parts of it, name the columns of their seconds 'start' and 'end'."
                )
        yield row


def _records(path: Path, text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    body = io.StringIO(text.split("\n", header.line - 1)[-1])
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.line
    try:
        for cells in reader:
            yield line, [_unescape_cell(cell).strip() for cell in cells]
            line = header.line + reader.line_num
    except csv.Error as error:
        raise DataError(f"{place(path, line)}: cannot read the row ({error}). Check its quotes.") from None


def _unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
