"""How well hotwords were recognised, and what they cost the rest of the text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fangyan.scoring.alignment import Pair, Tokens, align
from fangyan.scoring.numerals import spellings
from fangyan.text.normalise import tokenise


class HotwordCounts(NamedTuple):
    spoken: int = 0  # Times that a hotword stands in a reference.
    recalled: int = 0
    false_alarms: int = 0  # Times that one was written more often than its clip's reference has it.
    hotword_tokens: int = 0
    hotword_errors: int = 0
    other_tokens: int = 0
    other_errors: int = 0

    def rates(self) -> dict[str, float | None]:
        shares = {
            "recall": (self.recalled, self.spoken),
            "hotword_cer": (self.hotword_errors, self.hotword_tokens),
            "other_cer": (self.other_errors, self.other_tokens),
        }
        return {name: 100 * part / whole if whole else None for name, (part, whole) in shares.items()}


class HotwordScorer:
    def __init__(self, phrases: Iterable[str]) -> None:
        spelt = (spelling for phrase in phrases for spelling in spellings(phrase))
        self._phrases = {tuple(tokens) for tokens in tokenise(spelt) if tokens}
        self._lengths: dict[str, set[int]] = {}
        for phrase in self._phrases:
            self._lengths.setdefault(phrase[0], set()).add(len(phrase))

    def total(self, pairs: Iterable[Pair]) -> HotwordCounts:
        return HotwordCounts(*map(sum, zip(*(self.count(*pair) for pair in pairs), strict=True)))

    def count(self, reference: Tokens, hypothesis: Tokens) -> HotwordCounts:
        """An insertion counts against a hotword only inside one, so false alarms are errors in other text."""
        spans = list(self._spans(reference))
        spoken = Counter(tuple(reference[start:end]) for start, end in spans)
        written = Counter(tuple(hypothesis[start:end]) for start, end in self._spans(hypothesis))
        covered = {place for start, end in spans for place in range(start, end)}
        inner = {place for start, end in spans for place in range(start + 1, end)}
        errors: Counter[bool] = Counter()
        place = 0
        for step in align(reference, hypothesis):
            errors[place in (inner if step.reference is None else covered)] += step.kind != "match"
            place += step.reference is not None
        return HotwordCounts(
            spoken=len(spans),
            recalled=(spoken & written).total(),
            false_alarms=(written - spoken).total(),
            hotword_tokens=len(covered),
            hotword_errors=errors[True],
            other_tokens=len(reference) - len(covered),
            other_errors=errors[False],
        )

    def _spans(self, tokens: Tokens) -> Iterator[tuple[int, int]]:
        for start, token in enumerate(tokens):
            for end in (start + length for length in self._lengths.get(token, ())):
                if end <= len(tokens) and tuple(tokens[start:end]) in self._phrases:
                    yield start, end
