"""Scores as plain text."""

import unicodedata
from collections.abc import Sequence

from fangyan.scoring.results import Evaluation, Scores, correlate
from fangyan.scoring.tables import (
    Table,
    confusion_grid,
    hotword_tables,
    leaderboard,
    side_by_side,
    system_table,
)


def render_text(evaluation: Evaluation) -> str:
    if len(evaluation.systems) == 1:
        [system] = evaluation.systems
        tables = [system_table(system), *([_confusion(system)] if "accuracy" in system.metrics else [])]
    else:
        tables = [leaderboard(evaluation, metric) for metric in evaluation.metrics]
        tables += [side_by_side(evaluation, metric) for metric in evaluation.metrics if evaluation.dialects]
    tables += hotword_tables(evaluation)
    notes = list(evaluation.notes)
    if found := correlate(evaluation.points()):
        notes.insert(
            0,
            f"Accuracy against CER by dialect: Pearson {found.pearson:.2f}, Spearman {found.spearman:.2f}.",
        )
    return "\n\n".join([*map(_table, tables), "\n".join(map(_printable, notes))])


def _confusion(system: Scores) -> Table:
    answers, grid = confusion_grid(system)
    # Numbers keep sixteen columns within a terminal's width.
    header = ["", *(str(n) if n <= len(grid) else answer for n, answer in enumerate(answers, 1))]
    rows = [
        [f"{number:>2} {dialect}", *(str(count or ".") for count in counts)]
        for number, (dialect, counts) in enumerate(grid.items(), 1)
    ]
    return Table("Confusion: true dialects in rows, answers in columns", header, rows)


def _table(table: Table) -> str:
    cells = [list(map(_printable, row)) for row in (table.header, *table.rows, *table.footer)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = [_line(row, widths, table.text_columns) for row in cells]
    rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
    if table.rows and table.footer:
        lines.insert(1 + len(table.rows), rule)
    return "\n".join([_printable(table.title), lines[0], rule, *lines[1:]])


def _line(cells: Sequence[str], widths: Sequence[int], text_columns: int) -> str:
    padded = []
    for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        gap = " " * (width - _width(cell))
        padded.append(cell + gap if column < text_columns else gap + cell)
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _printable(text: str) -> str:
    """Labels and names come from files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
