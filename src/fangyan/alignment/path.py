"""The best pairing of a script's units with the heard ones, by dynamic programming in a band.

Between lines the path is either in step or astray. While it is astray, whole lines and any speech are passed
over for nothing, and coming back into step has a cost. So a badly heard line between two good ones keeps its
place, and a phrase that matches by chance in unrelated speech does not get one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fangyan.alignment.band import find_band
from fangyan.alignment.sounds import Likeness

Scores = NDArray[np.float64]

# A pair scores from the first to the second, with the square of its likeness.
_UNLIKE, _ALIKE = -1.0, 4.0
_MISSING = 1.5  # The cost of a unit that only one side has.
_ASIDE = 8.0  # That of any amount of other speech inside a line.
_RETURN = 6.0
_PAUSE = 1.0  # What each end of a line gains in a pause, and loses in running speech.


class Unit(NamedTuple):
    text: str
    is_optional: bool


class Pair(NamedTuple):
    heard: int
    likeness: float


class _Row(NamedTuple):
    """How each cell in the band of one unit was reached."""

    is_paired: NDArray[np.bool_]
    is_inserted: NDArray[np.bool_]
    is_aside: NDArray[np.bool_]
    is_peak: NDArray[np.bool_]  # No earlier cell is better, so an aside may begin here.


class _Boundary(NamedTuple):
    """How each cell in the band before one line, or after the last, was reached."""

    returns: NDArray[np.bool_]  # The path is in step here by coming back.
    strays: NDArray[np.bool_]  # It is astray here by leaving at the end of the line before,
    waits: NDArray[np.bool_]  # or by passing over a heard unit. Otherwise it passed over that line.


def best_path(lines: Sequence[Sequence[Unit]], heard: Sequence[str], pauses: Scores) -> list[Pair | None]:
    """The partner of each unit of each line. `pauses` runs from 0 to 1 at each boundary of `heard`."""
    units = [unit for line in lines for unit in line]
    first, last = (each.tolist() for each in find_band([unit.text for unit in units], heard))
    likeness, edge = Likeness(heard), _PAUSE * (2 * pauses - 1)

    def moved(scores: Scores, start: int, row: int) -> Scores:
        """Scores that begin at the column `start`, laid over the band of a later row."""
        result = np.full(last[row] + 1 - first[row], -np.inf)
        skipped, offset = max(0, first[row] - start), max(0, start - first[row])
        kept = scores[skipped : skipped + len(result) - offset]
        result[offset : offset + len(kept)] = kept
        return result

    # Bits are packed, since these two lists are the only memory that grows with the band.
    rows, boundaries = [], []
    in_step, astray, row = np.full(last[0] + 1, -np.inf), np.full(last[0] + 1, -np.inf), 0
    in_step[0] = 0
    for line in [*lines, ()]:
        strays, entered = in_step >= astray, np.maximum(in_step, astray)
        astray = np.maximum.accumulate(entered)
        boundaries.append(np.packbits(_Boundary(astray - _RETURN > in_step, strays, astray > entered), 1))
        if not line:
            break
        start, scores = first[row], np.maximum(in_step, astray - _RETURN) + edge[first[row] : last[row] + 1]
        for unit in line:
            end = min(last[row] + 1, len(heard))
            gains = _UNLIKE + (_ALIKE - _UNLIKE) * likeness.of(unit.text, first[row], end) ** 2
            paired = moved(scores[: len(gains)] + gains, first[row] + 1, row + 1)
            unpaired = moved(scores, first[row], row + 1) - (0 if unit.is_optional else _MISSING)
            scores, choices = _with_insertions(paired, unpaired)
            rows.append(np.packbits(choices, 1))
            row += 1
        in_step, astray = scores + edge[first[row] : last[row] + 1], moved(astray, start, row)

    pairs: list[Pair | None] = [None] * len(units)
    column, is_astray = len(heard), bool(astray[-1] - _RETURN > in_step[-1])
    for line, packed in zip(reversed(lines), reversed(boundaries), strict=False):
        boundary = _Boundary(*np.unpackbits(packed, 1))
        if is_astray or boundary.returns[column - first[row]]:
            while boundary.waits[column - first[row]]:
                column -= 1
            is_astray = not boundary.strays[column - first[row]]
        for index in () if is_astray else range(row - 1, row - len(line) - 1, -1):
            place, is_paired = _step_back(_Row(*np.unpackbits(rows[index], 1)), column - first[index + 1])
            column = first[index + 1] + place - is_paired
            if is_paired:
                pairs[index] = Pair(column, float(likeness.of(units[index].text, column, column + 1)[0]))
        row -= len(line)
    return pairs


def _with_insertions(paired: Scores, unpaired: Scores) -> tuple[Scores, _Row]:
    """The scores of a row, once heard units that the script lacks may follow its unit."""
    entered, slope = np.maximum(paired, unpaired), _MISSING * np.arange(len(paired))
    sloped, peaks = np.maximum.accumulate(entered + slope), np.maximum.accumulate(entered)
    inserted, aside = sloped - slope, peaks - _ASIDE
    choices = _Row(paired > unpaired, sloped > entered + slope, aside > inserted, peaks == entered)
    return np.maximum(inserted, aside), choices


def _step_back(row: _Row, place: int) -> tuple[int, bool]:
    """Where the path entered a row that it leaves at `place`, and whether it did so with a pair."""
    is_aside = row.is_aside[place]
    while not row.is_peak[place] if is_aside else row.is_inserted[place]:
        place -= 1
    return place, bool(row.is_paired[place])
