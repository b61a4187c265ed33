"""Edit distance with the organisers' tie rule: a deletion, then an insertion, then the diagonal.

Columns of the distance table are bit vectors (Myers, 1999). Short pairs fit machine words and are
aligned thousands at a time; long ones use Python's integers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[str]
Pair = tuple[Tokens, Tokens]  # Reference, hypothesis.

_WORD_BITS = 64
_BATCH_SIZE = 1024


class Step(NamedTuple):
    """One column of an alignment. A deletion has no hypothesis, and an insertion no reference."""

    reference: str | None
    hypothesis: str | None

    @property
    def kind(self) -> str:
        if self.reference is None:
            return "insertion"
        if self.hypothesis is None:
            return "deletion"
        return "match" if self.reference == self.hypothesis else "substitution"


def align(reference: Tokens, hypothesis: Tokens) -> list[Step]:
    """A cheapest way to edit the reference into the hypothesis, from left to right."""
    places: dict[str, int] = defaultdict(int)
    for row, token in enumerate(reference):
        places[token] |= 1 << row
    columns = list(_columns((places[token] for token in hypothesis), (1 << len(reference)) - 1))

    steps = []
    row, column = len(reference) - 1, len(hypothesis) - 1
    while row >= 0 or column >= 0:
        if column < 0 or (row >= 0 and columns[column][0] >> row & 1):
            steps.append(Step(reference[row], None))
            row -= 1
        elif row < 0 or columns[column][1] >> row & 1:
            steps.append(Step(None, hypothesis[column]))
            column -= 1
        else:
            steps.append(Step(reference[row], hypothesis[column]))
            row -= 1
            column -= 1
    return steps[::-1]


def count_edits(pairs: Sequence[Pair]) -> NDArray[np.int64]:
    """Substitutions, deletions and insertions of `align`, a row for each pair."""
    edits = np.zeros((len(pairs), 3), np.int64)
    short = []
    for index, (reference, hypothesis) in enumerate(pairs):
        if reference == hypothesis:
            continue
        if len(reference) <= _WORD_BITS and 0 < len(hypothesis) <= 2 * _WORD_BITS:
            short.append(index)
        else:
            kinds = [step.kind for step in align(reference, hypothesis)]
            edits[index] = kinds.count("substitution"), kinds.count("deletion"), kinds.count("insertion")
    short.sort(key=lambda index: len(pairs[index][1]))
    for start in range(0, len(short), _BATCH_SIZE):
        batch = short[start : start + _BATCH_SIZE]
        edits[batch] = _count_short([pairs[index] for index in batch])
    return edits


def _columns(matches: Iterable[Any], ones: Any) -> Iterator[tuple[Any, Any]]:
    """For each hypothesis token, the rows where a deletion is cheapest and those where an insertion is.

    `matches` has a bit set for each reference token equal to it. Works on integers and on arrays of them.
    """
    down_rises, down_falls = ones, ones ^ ones
    for match in matches:
        level = ((((match & down_rises) + down_rises) ^ down_rises) | match | down_falls) & ones
        across_rises = down_falls | (ones ^ (level | down_rises))
        shifted_rises = across_rises << 1 | 1
        down_rises = ((down_rises & level) << 1 | (ones ^ (level | shifted_rises))) & ones
        down_falls = shifted_rises & level
        yield down_rises, across_rises


def _count_short(pairs: Sequence[Pair]) -> NDArray[np.int64]:
    references, hypotheses = zip(*pairs, strict=True)
    numbers: dict[str, int] = defaultdict(count(1).__next__)
    reference_ids, reference_lengths = _padded(references, numbers)
    hypothesis_ids, hypothesis_lengths = _padded(hypotheses, numbers)
    matches = np.zeros(hypothesis_ids.shape, np.uint64)
    for place, ids in enumerate(reference_ids):
        np.bitwise_or(matches, np.uint64(1 << place), out=matches, where=hypothesis_ids == ids)
    columns = np.array(list(_columns(matches, np.full(len(pairs), 2**_WORD_BITS - 1, np.uint64))))

    # Trace every pair back at once. What is left when either side runs out lies off the diagonal.
    substitutions, diagonals = np.zeros((2, len(pairs)), np.int64)
    pair, row, column = np.arange(len(pairs)), reference_lengths - 1, hypothesis_lengths - 1
    while (unfinished := (row >= 0) & (column >= 0)).any():
        pair, row, column = pair[unfinished], row[unfinished], column[unfinished]
        bit = np.uint64(1) << row.astype(np.uint64)
        deleted = columns[column, 0, pair] & bit != 0
        inserted = ~deleted & (columns[column, 1, pair] & bit != 0)
        diagonal = ~(deleted | inserted)
        diagonals[pair] += diagonal
        substitutions[pair] += diagonal & (matches[column, pair] & bit == 0)
        row, column = row - ~inserted, column - ~deleted
    return np.stack([substitutions, reference_lengths - diagonals, hypothesis_lengths - diagonals], axis=1)


def _padded(texts: Sequence[Tokens], numbers: dict[str, int]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Token numbers, with a column for each text, and the texts' lengths."""
    lengths = np.fromiter(map(len, texts), np.int64)
    width = lengths.max()
    ids = np.zeros((width, len(texts)), np.int32)
    numbered = map(numbers.__getitem__, chain.from_iterable(texts))
    ids.T[np.arange(width) < lengths[:, None]] = np.fromiter(numbered, np.int32)
    return ids, lengths
