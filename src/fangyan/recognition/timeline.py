"""A segment's text laid out in time, so that a part of it can be replaced by a second decoding."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from fangyan.languages import is_chinese
from fangyan.models.interface import Decoded
from fangyan.search.align import TokenTime
from fangyan.text.encoding import WIDE
from fangyan.text.join import separator
from fangyan.text.normalise import normalise

_SYLLABLE = re.compile(rf"[{WIDE}]|\d|[^\W\d_{WIDE}]{{1,3}}")
_MOST_STRAYS = 2  # Syllables.
_STRAY_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Unit:
    """The fewest tokens that spell whole characters or a whole word, with the marks that follow."""

    source: Decoded
    tokens: slice
    text: str
    offset: float  # Seconds into the segment at which the source's audio began.
    start: float  # Seconds into the segment. Without times, a unit is all of its source.
    end: float
    is_doubted: bool
    is_moved: bool = False

    @property
    def syllables(self) -> int:
        """About as many as it takes to say."""
        return len(_SYLLABLE.findall(self.text))

    def moved(self, start: float) -> Unit:
        return replace(self, start=start, end=start, is_moved=True)

    @property
    def times(self) -> list[TokenTime]:
        """Those of its tokens, in seconds into the segment."""
        return [
            replace(time, start=self.start, end=self.start + _STRAY_SECONDS)
            if self.is_moved
            else replace(time, start=self.offset + time.start, end=self.offset + time.end)
            for time in (self.source.times or [])[self.tokens]
        ]

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


def lay_out(decoded: Decoded, offset: float, seconds: float) -> list[Unit]:
    """The units of a text whose audio began at `offset`, and lasted so many seconds."""
    units: list[Unit] = []
    for first, spoken, last, text in _cuts(decoded.pieces) if decoded.times else [(0, 0, None, decoded.text)]:
        start, end = (
            (decoded.times[first].start, decoded.times[spoken].end) if decoded.times else (0, seconds)
        )
        is_doubted = any(since <= (start + end) / 2 <= until for since, until in decoded.doubted)
        units.append(
            Unit(decoded, slice(first, last), text, offset, offset + start, offset + end, is_doubted)
        )
    return units if any(unit.syllables for unit in units) else []


def splice(units: Sequence[Unit], new: Sequence[Unit], start: float, end: float) -> list[Unit]:
    """The units with `new` in place of those between two times, if it says more than they do."""
    before = [unit for unit in units if unit.middle < start]
    after = [unit for unit in units[len(before) :] if unit.middle >= end]
    old = units[len(before) : len(units) - len(after)]
    if _weight(new) <= _weight(old):
        return list(units)
    # Around a jump attention goes astray, and a word or two of a neighbour is aligned in the hole.
    heard = normalise("".join(unit.text for unit in new))
    if sum(unit.syllables for unit in old) <= _MOST_STRAYS and any(
        normalise(unit.text) not in heard for unit in old
    ):
        if after and _runs_on(old[-1], after[0]):
            after = [
                *(unit.moved(max(new[-1].start, after[0].start - _STRAY_SECONDS)) for unit in old),
                *after,
            ]
        elif before and _runs_on(before[-1], old[0]):
            before += [unit.moved(min(new[0].start, before[-1].end)) for unit in old]
    return [*before, *new, *after]


def _weight(units: Sequence[Unit]) -> float:
    """How much they say. Words that are doubted count for little."""
    return sum(unit.syllables * (0.25 if unit.is_doubted else 1) for unit in units)


def _runs_on(one: Unit, other: Unit) -> bool:
    """Whether they were written in one phrase."""
    is_joined = other.text.startswith(" ") == bool(separator(one.text, other.text.strip()))
    return one.source is other.source and one.text[-1].isalnum() and is_joined


def gather(units: Sequence[Unit], first: Decoded) -> Iterator[tuple[float, float, Decoded]]:
    """Each run of units in one language, as one text with its start and end. `first` gives the dialect."""
    for language, group in groupby(units, lambda unit: unit.source.language):
        own = list(group)
        tokens: list[int] = []
        pieces: list[bytes] = []
        times: list[TokenTime] = []
        score = 0.0
        for before, unit in zip([own[0], *own], own, strict=False):
            source, spelt = unit.source, list(unit.source.pieces[unit.tokens])
            if source is not before.source:
                spelt[0] = b" " + spelt[0]
            tokens += source.hypothesis.tokens[unit.tokens]
            pieces += spelt
            times += unit.times
            score += source.hypothesis.score * len(spelt) / len(source.pieces)
        is_alike = language == first.language or (is_chinese(language) and is_chinese(first.language))
        base = replace(first, language=language) if is_alike else own[0].source
        hypothesis = replace(base.hypothesis, tokens=tuple(tokens), score=score)
        yield (
            own[0].start,
            own[-1].end,
            replace(base, hypothesis=hypothesis, pieces=pieces, times=times or None),
        )


def _cuts(pieces: Sequence[bytes]) -> Iterator[tuple[int, int, int | None, str]]:
    """Each unit's first token, its last one that is not a mark, the token after it, and its text."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    first = spoken = whole = 0
    text = ""
    for index, piece in enumerate(pieces):
        more = decoder.decode(piece)
        if is_spoken := bool(_SYLLABLE.search(more)):
            # Two letters that would be given a space, and have none, belong to one word.
            goes_on = text[-1:].isalnum() and separator(text, more)
            if whole > first and _SYLLABLE.search(text) and not goes_on:
                yield first, spoken, whole, text
                first, text = whole, ""
        text += more
        spoken = index if is_spoken else spoken
        whole = whole if decoder.getstate()[0] else index + 1
    yield first, spoken, None, text
