"""Cutting a segment into subtitle cues, by the norms of Chinese subtitles."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from fangyan.output.edits import timed_words
from fangyan.output.style import LineOptions, milliseconds, one_line
from fangyan.results import Segment
from fangyan.text.breaks import HAN, Break, find_breaks
from fangyan.text.words import word_pieces

MAX_MILLISECONDS = 7000
PAUSE_MILLISECONDS = 600
# Inside a word, a shorter pause is a hesitation or a mistimed character.
PAUSE_IN_WORD_MILLISECONDS = 2000
# A shorter cue is held this long, if its segment has room.
READABLE_MILLISECONDS = 1000
_FLASH_MILLISECONDS = 400
_LEAST_MILLISECONDS = 10  # ASS counts in hundredths of a second.

# Costs, on the scale of `Break`.
_EACH_PART = 3
_EMPTY_LINE = 6  # Times the square of the share that is empty, which evens the lines out.
_LONG_GAP = -9  # For a break at a gap that is almost a pause, and less for a shorter one.
_CRUMB = 40  # One or two characters that are cut off from their sentence.
_SHORT = 6  # Three or four.
_STRADDLE = 10  # A line has a clause's end inside it, and yet begins or ends in the middle of a clause.
_RUN_ON = 50  # A sentence ends inside the part.
_FLASH = 60

_CLOSERS = "”’」』）》】)\"'"
_WIDE_STOPS = re.compile(f"[，。、；：]+(?=[{_CLOSERS}]*$)")
# In Chinese text, ASCII marks go too, but not an ellipsis.
_STOPS = re.compile(rf"(?:[，。、；：,;:]|(?<!\.)\.(?!\.))+(?=[{_CLOSERS}]*$)")


@dataclass(frozen=True, slots=True)
class Cue:
    start: int  # Milliseconds.
    end: int
    lines: tuple[str, ...]


class _Piece(NamedTuple):
    """A word with its marks and spaces, or a line of such."""

    text: str
    start: int
    end: int
    after: Break


def cut_cues(segment: Segment, options: LineOptions, not_before: int = 0) -> list[Cue]:
    """The segment's cues in time order. None overlaps another, or starts before the given millisecond."""
    stops = _STOPS if HAN.search(segment.text) else _WIDE_STOPS

    def shown(text: str) -> str:
        return stops.sub("", text.strip()).rstrip()

    runs = list(_between_pauses(_pieces(segment, not_before)))
    limits = [*(run[0].start for run in runs[1:]), milliseconds(segment.end)]
    cues: list[Cue] = []
    for run, limit in zip(runs, limits, strict=False):
        lines = [_joined(line) for line in _lines(run, 2 * options.line_length, shown, limit)]
        groups = _grouped(lines, options.lines)
        for group, room in zip(groups, [*(each[0].start for each in groups[1:]), limit], strict=True):
            start = max(group[0].start, cues[-1].end if cues else not_before)
            end = max(group[-1].end, min(start + READABLE_MILLISECONDS, room), start + _LEAST_MILLISECONDS)
            if texts := tuple(filter(None, (shown(line.text) for line in group))):
                cues.append(Cue(start, min(end, start + MAX_MILLISECONDS), texts))
    return cues


def _pieces(segment: Segment, not_before: int) -> list[_Piece]:
    text, words = one_line(segment.text), timed_words(segment)
    low, high = max(milliseconds(segment.start), not_before), milliseconds(segment.end)
    if not words:  # Such as ♪.
        return [_Piece(text, low, high, Break.SENTENCE)]
    first, last = milliseconds(words[0].start), milliseconds(words[-1].end)
    # Words are fitted into the time that is free, if their segment was moved or overlaps the last one.
    start, end = max(first, low), min(last, high)
    if end - start < (last - first) / 2:
        start, end = low, max(high, low + min(last - first, READABLE_MILLISECONDS))

    def fitted(seconds: float) -> int:
        return start + (milliseconds(seconds) - first) * (end - start) // max(last - first, 1)

    found = zip(word_pieces(text), words, [*find_breaks(text), Break.SENTENCE], strict=True)
    return [_Piece(piece, fitted(word.start), fitted(word.end), after) for piece, word, after in found]


def _between_pauses(pieces: Sequence[_Piece]) -> Iterator[Sequence[_Piece]]:
    first = 0
    for index, (one, other) in enumerate(pairwise(pieces), 1):
        longest = PAUSE_IN_WORD_MILLISECONDS if one.after is Break.NOTHING else PAUSE_MILLISECONDS
        if other.start - one.end >= longest:
            yield pieces[first:index]
            first = index
    yield pieces[first:]


def _joined(pieces: Sequence[_Piece]) -> _Piece:
    return _Piece("".join(each.text for each in pieces), pieces[0].start, pieces[-1].end, pieces[-1].after)


def _lines(
    run: Sequence[_Piece], width: int, shown: Callable[[str], str], limit: int
) -> list[Sequence[_Piece]]:
    """`width` is in half characters. `limit` is the time until which the last line may stay on screen."""
    from rich.cells import cell_len  # Commands that write no subtitles start sooner without it.

    cells = [cell_len(each.text) for each in run]
    # Spaces and marks at the ends of a line are not shown.
    leading = [len(each.text) - len(each.text.lstrip()) for each in run]
    trailing = [cell_len(each.text.lstrip()) - cell_len(shown(each.text)) for each in run]

    def cost(first: int, last: int) -> float | None:
        used = sum(cells[first:last]) - leading[first] - trailing[last - 1]
        if used > width and last - first > 1:
            return None
        total = _EMPTY_LINE * (1 - min(used / width, 1)) ** 2
        edges = (run[index - 1].after for index in (first, last) if 0 < index < len(run))
        worst = max(edges, default=Break.SENTENCE)
        if worst >= Break.PHRASE and any(each.after is Break.CLAUSE for each in run[first : last - 1]):
            total += _STRADDLE
        if used <= min(8, width // 2) and worst is not Break.SENTENCE:
            total += _CRUMB if used <= 4 else _SHORT
        if (run[last].start if last < len(run) else limit) - run[first].start < _FLASH_MILLISECONDS:
            total += _FLASH
        return total

    return _cheapest_parts(run, cost)


def _grouped(lines: Sequence[_Piece], most: int) -> list[Sequence[_Piece]]:
    return _cheapest_parts(lines, lambda first, last: 0 if last - first <= most else None)


def _cheapest_parts(
    pieces: Sequence[_Piece], cost: Callable[[int, int], float | None]
) -> list[Sequence[_Piece]]:
    """Divide the pieces by dynamic programming. `cost` is that of a slice, or None if it is too long."""
    best = [(0.0, 0)]  # For each prefix: its least cost, and where its last part then begins.
    for last in range(1, len(pieces) + 1):
        choice, inner = (math.inf, 0), 0
        for first in reversed(range(last)):
            if last - first > 1:
                if pieces[last - 1].end - pieces[first].start > MAX_MILLISECONDS:
                    break
                inner += _RUN_ON * (pieces[first].after is Break.SENTENCE)
            if (own := cost(first, last)) is None:
                break
            choice = min(choice, (best[first][0] + own + inner, first))
        cut = _break_cost(pieces[last - 1], pieces[last]) if last < len(pieces) else 0
        best.append((choice[0] + cut + _EACH_PART, choice[1]))
    edges = [len(pieces)]
    while edges[-1]:
        edges.append(best[edges[-1]][1])
    return [pieces[first:last] for first, last in pairwise(reversed(edges))]


def _break_cost(before: _Piece, after: _Piece) -> float:
    if before.after < Break.PHRASE:
        return before.after
    return before.after + _LONG_GAP * min(max(after.start - before.end, 0) / PAUSE_MILLISECONDS, 1)
