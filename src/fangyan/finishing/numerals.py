"""The stage that writes numbers in digits or in Chinese characters."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import Literal
from unicodedata import east_asian_width

from fangyan.languages import CANTONESE, is_chinese
from fangyan.results import Segment, Word
from fangyan.text.numerals import Replacement, splice, to_characters, to_digits
from fangyan.text.script import to_script
from fangyan.text.words import word_spans

NumeralStyle = Literal["digits", "characters"]


@dataclass(slots=True)
class _Group:
    """New words, and the old ones from `first` up to `last` that they stand for."""

    first: int
    last: int
    texts: list[str]


def write_numerals(
    segments: Sequence[Segment], style: NumeralStyle, traditional: bool | None
) -> list[Segment]:
    """Write the numbers of each Chinese segment in one style.

    A number that replaces several characters spans their times, and characters that replace a number share
    its time. `traditional` gives the script of the characters that are added, and None follows each text.
    """
    return [_rewritten(each, style, traditional) if _is_chinese(each) else each for each in segments]


def _is_chinese(segment: Segment) -> bool:
    if segment.language is None:  # Its characters must tell.
        is_wide = any(east_asian_width(each) in ("W", "F") for each in segment.text)
        return is_wide or not any(map(str.isalpha, segment.text))
    return is_chinese(segment.language)


def _rewritten(segment: Segment, style: NumeralStyle, traditional: bool | None) -> Segment:
    if style == "digits":
        replacements = to_digits(
            segment.text, segment.language == CANTONESE or segment.dialect == "cantonese"
        )
    else:
        if traditional is None:
            traditional = to_script(segment.text, "simplified") != segment.text
        replacements = to_characters(segment.text, traditional)
    if not replacements:
        return segment
    text, words = splice(segment.text, replacements), segment.words
    spans = word_spans(segment.text)
    # The words of a stored result no longer match a text that someone has edited.
    if [segment.text[start:end] for start, end in spans] == [word.text for word in words]:
        groups = _groups(spans, text, _sources(len(segment.text), replacements))
        words = tuple(word for each in groups for word in _share(words[each.first : each.last], each.texts))
    return replace(segment, text=text, words=words)


def _sources(length: int, replacements: Sequence[Replacement]) -> list[tuple[int, int]]:
    """For each character of the new text, the span of the old text that it comes from."""
    sources: list[tuple[int, int]] = []
    position = 0
    for start, end, text in replacements:
        sources += [*pairwise(range(position, start + 1)), *[(start, end)] * len(text)]
        position = end
    return [*sources, *pairwise(range(position, length + 1))]


def _groups(old: Sequence[tuple[int, int]], text: str, sources: Sequence[tuple[int, int]]) -> list[_Group]:
    """The words of the new text, with those that come from the same old word put together."""
    starts, ends = zip(*old, strict=True)
    groups: list[_Group] = []
    for start, end in word_spans(text):
        first, last = bisect_right(ends, sources[start][0]), bisect_left(starts, sources[end - 1][1])
        if not groups or first >= groups[-1].last:
            groups.append(_Group(first, last, []))
        groups[-1].last = last
        groups[-1].texts.append(text[start:end])
    return groups


def _share(old: Sequence[Word], texts: Sequence[str]) -> Iterator[Word]:
    """New words that divide the time of the old ones evenly."""
    if texts == [word.text for word in old]:
        yield from old
        return
    start, end = old[0].start, old[-1].end
    confidence = round(fmean(word.confidence for word in old), 4)
    cuts = [round(start + (end - start) * index / len(texts), 3) for index in range(len(texts))]
    for text, times in zip(texts, pairwise([*cuts, end]), strict=True):
        yield Word(text, *times, confidence)
