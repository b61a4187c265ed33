"""The finishing stage that adds marks, by weighing a text model against what was heard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import add

import numpy as np

from fangyan.finishing.punctuation.pauses import pause_evidence
from fangyan.finishing.punctuation.tagger import Tagger
from fangyan.finishing.punctuation.tokens import (
    COMMA,
    MARKS,
    NONE,
    STOP,
    Tokenised,
    is_han,
    tokenise,
    written_mark,
)
from fangyan.finishing.punctuation.typesetting import phrase_spaces, room_for_marks, widen, with_mark
from fangyan.finishing.punctuation.vocabulary import simplified
from fangyan.languages import is_chinese
from fangyan.results import Segment, Word
from fangyan.text.breaks import Break, find_breaks

# Log odds for a mark: where the recogniser left a space, and inside a clause that it punctuated itself.
_AT_SPACE, _INSIDE_CLAUSE = 5.0, -3.0
_LONGEST_CLAUSE = 25  # Over more tokens than this, a recogniser has left marks out.
_SHORTEST_PHRASE = 3  # On average. Spaces that are any closer part words, not phrases.


@dataclass(frozen=True, slots=True)
class Punctuator:
    """Adds marks to the text of each Chinese segment. Its words and their times stay as they are.

    Each segment is read alone, so a stream and a file get the same marks however they are batched.
    """

    tagger: Tagger

    def __call__(self, segments: Sequence[Segment]) -> list[Segment]:
        return [
            replace(segment, text=self.punctuate(segment.text, segment.words, ends_turn))
            if segment.language is None or is_chinese(segment.language)
            else segment
            for segment, ends_turn in zip(segments, _turn_ends(segments), strict=True)
        ]

    def punctuate(self, text: str, words: Sequence[Word] = (), ends_turn: bool = False) -> str:
        """The text with marks. It always ends in one, which ends a sentence if the text `ends_turn`."""
        parts = tokenise(text)
        if not any(map(is_han, parts.tokens)):
            return text
        parts = widen(parts)
        spaces = phrase_spaces(parts)
        marks = self._choose(parts, spaces, words, ends_turn)
        return parts.opening + "".join(
            token + (with_mark(signs, MARKS[mark]) if mark else "" if is_space else signs)
            for token, signs, mark, is_space in zip(parts.tokens, parts.after, marks, spaces, strict=True)
        )

    def _choose(
        self, text: Tokenised, spaces: list[bool], words: Sequence[Word], ends_turn: bool
    ) -> np.ndarray:
        """The mark to add after each token."""
        logits = self.tagger(simplified(text.tokens)).numpy().copy()
        for_mark, for_sentence_end = pause_evidence(text.tokens, words)
        odds = np.logaddexp.reduce(logits[:, COMMA:], axis=1) - logits[:, NONE]
        odds += _written_evidence(text, spaces)
        is_wanted = (odds + for_mark > 0) & room_for_marks(text)
        if (is_wanted & (odds <= 0))[:-1].any():  # A pause inside a word is a hesitation, and gets no mark.
            breaks = find_breaks("".join(map(add, text.tokens, text.after, strict=True)))
            is_wanted[:-1] &= (odds[:-1] > 0) | (np.array(breaks) != Break.NOTHING)
        is_wanted[-1] = written_mark(text.after[-1]) == NONE
        logits[:, STOP:] += for_sentence_end[:, None]
        if ends_turn:
            logits[-1, :STOP] = -np.inf
        return np.where(is_wanted, COMMA + logits[:, COMMA:].argmax(axis=1), NONE)


def _written_evidence(text: Tokenised, spaces: list[bool]) -> np.ndarray:
    """What the recogniser's own marks and spaces add to the log odds of a mark after each token."""
    evidence = np.zeros(len(spaces))
    if clause_ends := [index + 1 for index, signs in enumerate(text.after) if signs and written_mark(signs)]:
        for start, end in pairwise([0, *clause_ends, len(spaces)]):
            evidence[start:end] = _INSIDE_CLAUSE if end - start <= _LONGEST_CLAUSE else 0
    if sum(spaces) * _SHORTEST_PHRASE <= len(spaces):
        evidence[spaces] = _AT_SPACE
    return evidence


def _turn_ends(segments: Sequence[Segment]) -> list[bool]:
    """Whether another speaker has the next segment on the same channel."""
    ends = [False] * len(segments)
    latest: dict[int | None, int] = {}
    for index, segment in enumerate(segments):
        if (before := latest.get(segment.channel)) is not None:
            ends[before] = segments[before].speaker != segment.speaker
        latest[segment.channel] = index
    return ends
