"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fangyan.corpus.fields import field_named
from fangyan.corpus.media import is_media
from fangyan.corpus.rows import Row, place
from fangyan.errors import DataError

TITLE_LINES = 20
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *+"(?:[^"]|"")*+" *+(?![^\t\n])')  # Between tabs.
_DECIMAL_COMMA = re.compile(r"\d+,\d+")


class Header(NamedTuple):
    line: int
    delimiter: str
    known_columns: int


def escape_cell(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula. Reading undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def fields_in_header(cells: Iterable[str]) -> int:
    """How many fields a row names, if a key or audio column is among them."""
    fields = {field_named(cell.strip(' "\ufeff')) for cell in cells} - {None}
    return len(fields) if fields & {"key", "audio"} else 0


def find_header(text: str) -> Header | None:
    """The early line that names the most fields."""
    headers = [
        Header(number, delimiter, known)
        for number, line in enumerate(text.split("\n", TITLE_LINES)[:TITLE_LINES], 1)
        for delimiter in ",\t;|"
        if (known := fields_in_header(line.split(delimiter)))
    ]
    return max(headers, key=lambda header: (header.known_columns, -header.line), default=None)


def no_header(path: Path) -> DataError:
    return DataError(f"{path} has no header row with a 'key' or 'audio' column. Add one: key,audio,text.")


def table_rows(path: Path, text: str, header: Header | None) -> Iterator[Row]:
    if header is None:
        raise no_header(path)
    body = text.split("\n", header.line - 1)[-1]
    try:
        records = list(_records(path, body, header))
    except DataError:
        # Common Voice and most scripts write tabs with no quoting, so a quote there is part of the text.
        if header.delimiter != "\t" or '"' in body.partition("\n")[0]:
            raise
        lines = enumerate(body.split("\n"), header.line)
        records = [(number, [cell.strip() for cell in line.split("\t")]) for number, line in lines]
        _refuse_torn_cells(path, body, records)
    return named_rows(path, iter(records), header.delimiter)


def named_rows(
    path: Path,
    records: Iterator[tuple[int, list[str]]],
    delimiter: str | None = None,
    sheet: str | None = None,
) -> Iterator[Row]:
    """The records after the first, under the names that it gives."""
    line, names = next(records)
    columns = [name.lower() if field_named(name) else name for name in names]
    # An unnamed first column only numbers the rows.
    columns[1:] = [name or f"column {number}" for number, name in enumerate(columns[1:], 2)]
    seen = set()
    for name in filter(None, columns):
        if name in seen:
            raise DataError(f"{Row(path, line, {}, sheet).place}: two columns are named '{name}'.")
        seen.add(name)
    times = [name for name in columns if field_named(name) in ("duration", "start", "end")]
    for line, cells in records:
        if not any(cells) or cells == names:
            continue
        fields = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
        row = Row(path, line, fields, sheet)
        if any(cells[len(columns) :]):
            advice = f"Put quotes around text that holds {delimiter!r}" if delimiter else "Name every column"
            raise DataError(f"{row.place}: {len(cells)} cells under {len(columns)} column names. {advice}.")
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        for name in times if delimiter == ";" else ():
            if _DECIMAL_COMMA.fullmatch(fields.get(name, "")):
                fields[name] = fields[name].replace(",", ".")
        yield row


def with_distinct_audio(rows: Iterable[Row]) -> Iterator[Row]:
    """Times under a name that is not known would leave every row with the whole recording."""
    whole: dict[str, tuple[Row, str | None]] = {}
    for row in rows:
        named = {field_named(name): cell for name, cell in row.fields.items()}
        if isinstance(named.get("audio"), str) and named.keys().isdisjoint(("start", "end", "channel")):
            first, text = whole.setdefault(named["audio"], (row, named.get("text")))
            if text != named.get("text"):
                raise DataError(
                    f"{row.place}: line {first.line} gives another text to the whole of {named['audio']}. "
                    "If the rows are parts of it, name the columns of their seconds 'start' and 'end'."
                )
        yield row


def _records(path: Path, body: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(body), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.line
    names: list[str] = []
    try:
        for cells in reader:
            names = names or cells
            following = header.line + reader.line_num
            if (following > line + 1 or len(cells) < len(names)) and _swallows(
                cells, names, header.delimiter
            ):
                raise csv.Error("a quote in its text runs on into other cells")
            yield line, [_unescape_cell(cell).strip() for cell in cells]
            line = following
    except csv.Error as error:
        raise DataError(f"{place(path, line)}: cannot read the row ({error}). Check its quotes.") from None


def _refuse_torn_cells(path: Path, body: str, records: Sequence[tuple[int, list[str]]]) -> None:
    """Quotes are no strays if taking them for text leaves the lines between them with the wrong cells."""
    offset = first = 0
    width = len(records[0][1])
    for quoted in _QUOTED_CELL.finditer(body):
        first, offset = first + body.count("\n", offset, quoted.start()), quoted.start()
        spanned = records[first : first + quoted[0].count("\n") + 1]
        if re.search("[\t\n]", quoted[0]) and any(any(cells) and len(cells) != width for _, cells in spanned):
            raise DataError(
                f"{place(path, records[first][0])}: a quoted cell holds a line break or a tab, and cannot be "
                "told from text with stray quotes. Remove that, or save the table as CSV or xlsx."
            ) from None


def _swallows(cells: Sequence[str], names: Sequence[str], delimiter: str) -> bool:
    """Whether a quoted cell holds what look like other rows, as between two stray quotes."""
    if delimiter == "\t":
        return any("\t" in cell for cell in cells)
    has_audio = any(field_named(name.strip()) == "audio" for name in names)
    for index, cell in enumerate(cells):
        parts = [part.strip() for part in re.split(f"[\n{delimiter}]", cell)]
        later = [line.count(delimiter) for line in cell.split("\n")[1:]]
        if later and (any(map(is_media, parts)) if has_audio else min(later) >= max(index, 1)):
            return True
    return False


def _unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
