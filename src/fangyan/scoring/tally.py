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
from fangyan.scoring.numerals import tokenise_pairs
from fangyan.scoring.official import official_tokens

_NO_ANSWER = Row(failed=True)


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

    def edits(self) -> NDArray[np.int64]:
        return self.counts[:, Counts._fields.index("substitutions") :]

    def errors(self) -> NDArray[np.int64]:
        return self.edits().sum(axis=1)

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


def tally(references: Rows, system: Rows, official: bool, earlier: Tally | None = None) -> Tally:
    """`earlier`, the same system under the other rules, saves aligning the same tokens again."""
    said = [system.get(key, _NO_ANSWER) for key in references]
    transcribes = any(row.text is not None for row in said)
    # To the organisers' script, an empty label is a wrong one even when no row has any other.
    identifies = any(row.dialect is not None if official else row.dialect for row in said)

    truths = references.values()
    dialects = [(row.dialect or None) if official else folded_label(row.dialect) for row in truths]
    answers = [None if row.failed else row.dialect if official else folded_label(row.dialect) for row in said]
    kept = np.array([not (official and row.failed) for row in said])
    labelled = kept & identifies & np.array([dialect is not None for dialect in dialects])
    identified = labelled & (np.array(dialects, object) == np.array(answers, object))
    transcribed = kept & transcribes & np.array([row.text is not None for row in truths])
    counted = transcribed.tolist()
    expected = [row.text or "" if use else "" for row, use in zip(truths, counted, strict=True)]
    heard = [row.text or "" if use and not row.failed else "" for row, use in zip(said, counted, strict=True)]
    if official:
        pairs = list(map(official_tokens, expected, heard, strict=True))
    else:
        pairs = tokenise_pairs(expected, heard)

    lengths = [len(reference) for reference, _ in pairs]
    counts = np.column_stack([kept, labelled, identified, transcribed, lengths, _edits(pairs, earlier)])
    return Tally(official, list(references), dialects, answers, pairs, counts)


def _edits(pairs: Sequence[Pair], earlier: Tally | None) -> NDArray[np.int64]:
    if earlier is None:
        return count_edits(pairs)
    changed = [row for row, pair in enumerate(pairs) if pair != earlier.pairs[row]]
    edits = earlier.edits().copy()
    edits[changed] = count_edits([pairs[row] for row in changed])
    return edits
