"""Counting one system's errors, utterance by utterance, under the default or the official rules."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fangyan.dialects import KNOWN_LABELS
from fangyan.scoring.alignment import Pair, count_edits
from fangyan.scoring.inputs import Row, Rows, folded_label
from fangyan.scoring.official import official_tokens
from fangyan.text.normalise import tokens

_NO_ANSWER = Row(failed=True)
_NO_TEXT: Pair = ("", "")


class Counts(NamedTuple):
    """Totals over some utterances."""

    utterances: int
    labelled: int  # Utterances that count for accuracy.
    identified: int
    transcribed: int  # Utterances that count for CER.
    tokens: int
    substitutions: int
    deletions: int
    insertions: int


@dataclass(frozen=True, slots=True)
class Tally:
    """Every sequence here follows the order of the references."""

    official: bool
    keys: Sequence[str]
    dialects: Sequence[str | None]
    answers: Sequence[str | None]
    pairs: Sequence[Pair]  # Both sides are empty where the utterance does not count for CER.
    counts: NDArray[np.int64]  # A column for each field of Counts.

    def column(self, field: str) -> NDArray[np.int64]:
        return self.counts[:, Counts._fields.index(field)]

    def errors(self) -> NDArray[np.int64]:
        return self.column("substitutions") + self.column("deletions") + self.column("insertions")

    def total(self, rows: NDArray[np.intp] | slice = slice(None)) -> Counts:
        return Counts(*self.counts[rows].sum(axis=0).tolist())

    def confusion(self) -> dict[str, dict[str, int]]:
        """How often each dialect got each answer. The empty string stands for no answer."""
        cells = Counter(
            (dialect, answer or "")
            for dialect, answer, counted in zip(
                self.dialects, self.answers, self.column("labelled").tolist(), strict=True
            )
            if dialect and counted
        )
        answers = in_label_order({answer for _, answer in cells})
        return {
            dialect: {answer: cells[dialect, answer] for answer in answers if (dialect, answer) in cells}
            for dialect in in_label_order({dialect for dialect, _ in cells})
        }


def in_label_order(labels: Iterable[str]) -> list[str]:
    """The organisers' order, then other labels, then the empty one."""
    places = {label: place for place, label in enumerate(KNOWN_LABELS)}
    return sorted(labels, key=lambda label: (places.get(label, len(places)), not label, label))


def tally(references: Rows, system: Rows, official: bool) -> Tally:
    said = [system.get(key, _NO_ANSWER) for key in references]
    transcribes = any(row.text is not None for row in said)
    # To the organisers' script, an empty label is a wrong one even when no row has any other.
    identifies = any(row.dialect is not None if official else row.dialect for row in said)
    prepare = official_tokens if official else _default_tokens

    truths = references.values()
    dialects = [(row.dialect or None) if official else folded_label(row.dialect) for row in truths]
    answers = [None if row.failed else row.dialect if official else folded_label(row.dialect) for row in said]
    kept = np.array([not (official and row.failed) for row in said])
    labelled = kept & identifies & np.array([dialect is not None for dialect in dialects])
    identified = labelled & (np.array(dialects, object) == np.array(answers, object))
    transcribed = kept & transcribes & np.array([row.text is not None for row in truths])
    pairs = [
        prepare(truth.text or "", "" if row.failed else row.text or "") if counted else _NO_TEXT
        for truth, row, counted in zip(truths, said, transcribed.tolist(), strict=True)
    ]
    lengths = [len(reference) for reference, _ in pairs]
    counts = np.column_stack([kept, labelled, identified, transcribed, lengths, count_edits(pairs)])
    return Tally(official, list(references), dialects, answers, pairs, counts)


def _default_tokens(reference: str, hypothesis: str) -> Pair:
    expected = tokens(reference)
    return expected, expected if hypothesis == reference else tokens(hypothesis)
