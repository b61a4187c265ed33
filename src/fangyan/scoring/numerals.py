"""Tokens under the default rules, where a number counts as the Chinese characters that say it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

from fangyan.scoring.alignment import Pair, Tokens
from fangyan.text.normalise import TAG, tokenise
from fangyan.text.numerals.characters import HAS_DIGIT, Number, find_numbers
from fangyan.text.numerals.patterns import NUMERAL
from fangyan.text.numerals.readings import digit_by_digit
from fangyan.text.numerals.spans import Replacement, splice

_HAN = re.compile("[\u3400-\u9fff]")
_LETTER = re.compile(r"[^\W\d_]")
_NUMERAL = re.compile(NUMERAL)
_TAG = re.compile(TAG.pattern, re.IGNORECASE)
_PLACEHOLDER = "\U0003fffd"  # It is unassigned, and passes through `tokenise` as one Chinese character.
_SAME_DIGIT = str.maketrans("幺〇", "一零")
_REACH = 500  # How many tokens away a reading is looked for. The limit keeps long texts linear.

type Span = tuple[int, int]


def tokenise_pairs(references: Sequence[str], hypotheses: Sequence[str]) -> list[Pair]:
    """The tokens of each pair, with digits spelt out so that two ways to write one number agree.

    Only the hypothesis gives way, so a reference has the same tokens for every system. Digits stay as they
    are where the reference is wholly in another script, as with English or tone numbers.
    """
    expected, heard = list(references), list(hypotheses)
    numbers = {}
    for row, (reference, hypothesis) in enumerate(zip(references, hypotheses, strict=True)):
        if HAS_DIGIT.search(reference + hypothesis) and (
            _HAN.search(reference) or not _LETTER.search(reference)
        ):
            (expected[row], ours), (heard[row], theirs) = _set_aside(reference), _set_aside(hypothesis)
            numbers[row] = ours, theirs
    pairs: list[Pair] = list(zip(tokenise(expected), tokenise(heard), strict=True))
    for row, sides in numbers.items():
        pairs[row] = _reconcile(*map(_Spelt, pairs[row], sides, strict=True))
    return pairs


def spellings(phrase: str) -> list[str]:
    """A phrase as it is written, and in the forms that its numbers usually take in a reference's tokens."""
    likeliest = (Replacement(each.start, each.end, each.readings[0]) for each in find_numbers(phrase))
    return [phrase, splice(phrase, likeliest), digit_by_digit(phrase) if phrase.isdigit() else phrase]


def _set_aside(text: str) -> tuple[str, list[Number]]:
    """The text with a placeholder for each number, whose signs `tokenise` would drop, and the numbers."""
    text = unicodedata.normalize("NFKC", text.replace("，", "、"))  # A Chinese comma never marks thousands.
    text = _TAG.sub(" ", text).replace(_PLACEHOLDER, "")
    numbers = list(find_numbers(text))
    return splice(text, (Replacement(each.start, each.end, _PLACEHOLDER) for each in numbers)), numbers


class _Spelt:
    """One side of a pair, with the likeliest reading in place of each placeholder."""

    def __init__(self, tokens: Tokens, numbers: Sequence[Number]) -> None:
        self.tokens: list[str] = []
        self._numbers: list[tuple[Span, Sequence[str]]] = []
        remaining = iter(numbers)
        for token in tokens:
            if token == _PLACEHOLDER:
                readings = next(remaining).readings
                start = len(self.tokens)
                self.tokens += _HAN.findall(readings[0])
                self._numbers.append(((start, len(self.tokens)), readings))
            else:
                self.tokens.append(token)
        # One character for each token, so that readings can be searched for. A space stands for either end.
        self._text = f" {''.join([token[0] for token in self.tokens])} ".translate(_SAME_DIGIT)

    def numbers_in(self, other: _Spelt) -> Iterator[tuple[Span, Span]]:
        """The place of each number that the other side says too, and its place there."""
        for (start, end), readings in self._numbers:
            middle = start * len(other._text) // len(self._text)
            if place := other._find(readings, self._text[start], self._text[end + 1], middle):
                yield (start, end), place

    def _find(self, readings: Sequence[str], before: str, after: str, middle: int) -> Span | None:
        """The nearest place where a reading stands between both neighbours, or else beside one."""
        low, high = max(middle - _REACH, 0), middle + len(readings[0]) + _REACH
        window = self._text[low:high]
        present = [reading for reading in readings if reading in window]
        for (left, right), reading in product([(before, after), (before, ""), ("", after)], present):
            wanted = left + reading + right
            hits = self._text.find(wanted, middle, high), self._text.rfind(wanted, low, middle + len(wanted))
            for hit in sorted(hits, key=lambda hit: abs(hit - middle)):
                start = hit + len(left)
                end = start + len(reading)
                # Beside any other numeral, the reading is only a part of a different number.
                others = ("" if left else self._text[start - 1]) + (
                    "" if right else self._text[end : end + 1]
                )
                if hit >= 0 and not _NUMERAL.match(others):
                    return start - 1, end - 1
        return None


def _reconcile(reference: _Spelt, hypothesis: _Spelt) -> Pair:
    """Write each number that both sides have as the reference does."""
    if reference.tokens == hypothesis.tokens:
        return reference.tokens, hypothesis.tokens
    matches = [*hypothesis.numbers_in(reference), *(each[::-1] for each in reference.numbers_in(hypothesis))]
    tokens, position = [], 0
    for (start, end), (first, last) in sorted(matches):
        if start >= position:
            tokens += hypothesis.tokens[position:start] + reference.tokens[first:last]
            position = end
    return reference.tokens, tokens + hypothesis.tokens[position:]
