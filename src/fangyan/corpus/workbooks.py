"""Excel workbooks: every visible sheet with a header is a table."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from fangyan.corpus.fields import field_named
from fangyan.corpus.rows import Row, table_library
from fangyan.corpus.tables import TITLE_LINES, fields_in_header, named_rows, no_header
from fangyan.errors import DataError

MAX_UNPACKED = 2**28  # About half a million rows.
_MAX_COLUMNS = 256
_MAX_ROWS = 2**20  # Excel's own limit.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# A cell's attributes and any empty value, if it holds a formula and nothing more.
_BARE_FORMULA = re.compile(
    rb"<(?:\w+:)?c\s([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*>[^<]*(?:</(?:\w+:)?f>\s*)?"
    rb"(<(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>)\s*)?</(?:\w+:)?c>"
)
_REFERENCE = re.compile(rb'\br="([A-Z]+)(\d+)"')

Records = list[tuple[int, list[str]]]


class _Sheet(NamedTuple):
    records: Records
    uncalculated: list[tuple[int, int]]  # The row and the column's index of each formula with no value.


def workbook_rows(path: Path) -> Iterator[Row]:
    sheets = _read_sheets(path)
    tables = {}
    for name, (records, _) in sheets.items():
        known = [fields_in_header(cells) for _, cells in records[:TITLE_LINES]]
        if any(known):
            tables[name] = records[known.index(max(known)) :]
    if not tables:
        raise no_header(path)
    if unread := [name for name, (records, _) in sheets.items() if records and name not in tables]:
        message = "%s: sheets with no 'key' or 'audio' column are not read: %s."
        logging.getLogger(__name__).warning(message, path, ", ".join(unread))
    for name, records in tables.items():
        sheet = name if len(sheets) > 1 else None
        _check_formulas(path, sheet, records[0], sheets[name].uncalculated)
        yield from named_rows(path, iter(records), sheet=sheet)


def _check_formulas(
    path: Path, sheet: str | None, header: tuple[int, list[str]], uncalculated: list[tuple[int, int]]
) -> None:
    """A script saves formulas without their values. That is an error only in a clip's field."""
    first, names = header[0], dict(enumerate(header[1]))
    cells = [(line, names.get(at) or f"column {at + 1}") for line, at in uncalculated if line >= first]
    for line, name in [cell for cell in cells if field_named(cell[1])][:1] or cells[:1]:
        message = (
            f"{Row(path, line, {}, sheet).place}: '{name}' holds a formula whose value was not saved. "
            "Open the workbook in a spreadsheet program, and save it."
        )
        if field_named(name):
            raise DataError(message)
        logging.getLogger(__name__).warning("%s", message)


def _read_sheets(path: Path) -> dict[str, _Sheet]:
    openpyxl = table_library("openpyxl", path)
    try:
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        if sum(part.file_size for part in parts) > MAX_UNPACKED:
            raise DataError(f"{path} unpacks to more than 256 MiB. Save its sheet as CSV UTF-8.")
        with (
            warnings.catch_warnings(action="ignore"),  # They concern styles, which are not used.
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            return {sheet.title: _read_sheet(sheet) for sheet in book if sheet.sheet_state == "visible"}
    except DataError:
        raise
    except Exception as error:  # openpyxl lets the errors of its ZIP and XML readers through.
        raise DataError(f"{path}: not a readable workbook ({error}). Save the sheet as CSV UTF-8.") from None


def _read_sheet(sheet: Any) -> _Sheet:
    """The rows that hold anything. A cell that is merged downwards stands in each of its rows."""
    from openpyxl.utils import column_index_from_string

    def position(letters: bytes, line: bytes) -> tuple[int, int]:
        return int(line), column_index_from_string(letters.decode()) - 1

    # The streaming reader does not report merged cells, and the other takes memory for every empty one.
    with sheet._get_source() as source:
        xml = source.read()
    merged = {position(letters, first): int(last) for letters, first, last in _MERGED.findall(xml)}
    uncalculated = [
        position(*found.groups())
        for attributes, empty in _BARE_FORMULA.findall(xml)
        # A formula may also have given empty text.
        if not (empty and b't="str"' in attributes) and (found := _REFERENCE.search(attributes))
    ]
    del xml
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    records = []
    carried: dict[int, tuple[int, str]] = {}  # By column: the last row of a merged cell, and its text.
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = {at: text for at, cell in enumerate(row[:_MAX_COLUMNS]) if (text := _shown(cell))}
        if line > _MAX_ROWS or any(cell.value is not None for cell in row[_MAX_COLUMNS:]):
            raise ValueError(f"row {line} has a cell beyond {_MAX_COLUMNS} columns or {_MAX_ROWS:,} rows")
        if cells:
            carried |= {at: (merged[line, at], text) for at, text in cells.items() if (line, at) in merged}
            cells = {at: text for at, (last, text) in carried.items() if line <= last} | cells
            records.append((line, [cells.get(at, "") for at in range(max(cells) + 1)]))
    return _Sheet(records, uncalculated)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, time) and "s" not in cell.number_format.lower():
        return f"{value.hour}:{value.minute:02d}"  # Excel takes a typed 1:02 for hours and minutes.
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()
