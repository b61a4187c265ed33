"""Giving times to text that was corrected after its words were timed."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

from fangyan.results import Segment, Word
from fangyan.text.words import word_pieces, word_spans

_FASTEST = 0.1  # Seconds a word. Added words that would be faster take time from their neighbours.
_USUAL = 0.25


def bare_words(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]


def stored_words(segment: Segment) -> list[Word]:
    """The segment's words without marks, which those of version 0.1.0 carry."""
    found = []
    for word in segment.words:
        parts = bare_words(word.text)
        found += [word] if parts == [word.text] else _spread(parts, word.start, word.end, word.confidence)
    return found


def timed_words(segment: Segment) -> list[Word]:
    """A word for each of the text's. One that the model did not write has a confidence of 0."""
    old, texts = stored_words(segment), bare_words(segment.text)
    if [word.text for word in old] == texts:
        return old
    if not old:
        return _spread(texts, segment.start, segment.end)
    words: list[Word] = []
    changes = []
    for kind, start, end, first, last in _differences([word.text for word in old], segment.text):
        if kind == "equal":
            words += old[start:end]
            continue
        changes.append((first, last))
        if start < end:
            words += _in_place_of(old[start:end], texts[first:last])
            continue
        low = words[-1].end if words else segment.start
        high = max(low, old[end].start if end < len(old) else segment.end)
        length = min(high - low, _USUAL * (last - first))
        begin = high - length if kind == "prepend" else low
        words += _spread(texts[first:last], begin, begin + length)
    for first, last in changes:
        _make_room(words, first, last)
    return words


def with_timed_words(segment: Segment) -> Segment:
    """The segment with words that match its text, unless it has none."""
    return replace(segment, words=tuple(timed_words(segment))) if segment.words else segment


def share_text(text: str, segments: Sequence[Segment]) -> list[Segment]:
    """The segments, each with its part of a corrected text of them all. They must have some words."""
    old = [(word, index) for index, segment in enumerate(segments) for word in bare_words(segment.text)]
    pieces, parts = word_pieces(text), [""] * len(segments)
    for kind, start, end, first, last in _differences([word for word, _ in old], text):
        if kind == "append":
            start = end = start - 1
        for step, piece in enumerate(pieces[first:last]):
            place = start + step * (end - start) // (last - first)
            parts[old[min(place, len(old) - 1)][1]] += piece
    return [replace(each, text=part.strip()) for each, part in zip(segments, parts, strict=True) if part]


def _differences(old: Sequence[str], text: str) -> Iterator[tuple[str, int, int, int, int]]:
    """difflib's opcodes from old words to those of a text, with each insertion divided at its last mark.

    The part before the mark is to `append` to the previous word, and the rest to `prepend` to the next.
    """
    spans = word_spans(text)
    marked = [0, *(index for index, (a, b) in enumerate(pairwise(spans), 1) if text[a[1] : b[0]].strip())]
    for kind, start, end, first, last in SequenceMatcher(None, old, bare_words(text)).get_opcodes():
        if kind != "insert":
            yield kind, start, end, first, last
            continue
        mark = marked[bisect_right(marked, last) - 1] if start else first
        middle = mark if mark >= first and end < len(old) else last
        if first < middle:
            yield "append", start, end, first, middle
        if middle < last:
            yield "prepend", start, end, middle, last


def _spread(texts: Sequence[str], start: float, end: float, confidence: float = 0.0) -> list[Word]:
    step = (end - start) / max(len(texts), 1)
    return [
        Word(text, round(start + index * step, 3), round(start + (index + 1) * step, 3), confidence)
        for index, text in enumerate(texts)
    ]


def _in_place_of(old: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """Each new word takes its share of the old ones, so that the pauses between those are kept."""

    def time(place: float, index: int) -> float:
        return round(old[index].start + (place - index) * (old[index].end - old[index].start), 3)

    words = []
    for index, text in enumerate(texts):
        start, end = (each * len(old) / len(texts) for each in (index, index + 1))
        words.append(Word(text, time(start, math.floor(start)), time(end, math.ceil(end) - 1), 0.0))
    return words


def _make_room(words: list[Word], first: int, last: int) -> None:
    def is_hurried() -> bool:
        return first < last and words[last - 1].end - words[first].start < _FASTEST * (last - first)

    if not is_hurried():
        return
    while is_hurried() and last - first < len(words):
        first, last = max(first - 1, 0), min(last + 1, len(words))
    hurried = words[first:last]
    even = _spread([word.text for word in hurried], hurried[0].start, hurried[-1].end)
    words[first:last] = [
        replace(new, confidence=old.confidence) for new, old in zip(even, hurried, strict=True)
    ]
