"""Cutting labelled text into passages like a recogniser's segments, and batching them."""

import numpy as np
import torch
from torch import Tensor

from fangyan.finishing.punctuation.tokens import COMMA, STOP
from fangyan.finishing.punctuation.vocabulary import EDGE

SOME_MARK = -1  # The source shows a break, but not which mark it is.
PADDING = -2
_LONGEST = 200

Passage = tuple[np.ndarray, np.ndarray]  # Token ids, and the mark after each.


def cut(corpus: dict[str, Tensor], name: str, random: np.random.Generator, joining: float) -> list[Passage]:
    """`joining` is the chance that a line runs on into the next. Speakers also pause inside a line."""
    ids, marks, lengths = (corpus[f"{name}.{part}"].numpy() for part in ("ids", "marks", "lengths"))
    chance = np.select([marks >= STOP, marks == COMMA], [0.1, 0.015], 0.0) * (joining > 0)
    chance[np.cumsum(lengths, dtype=np.int64) - 1] = 1 - joining
    ends = np.flatnonzero(random.random(len(ids)) < chance) + 1
    pieces = zip(np.split(ids, ends), np.split(marks, ends), strict=True)
    return [piece for piece in pieces if 0 < len(piece[0]) <= _LONGEST]


def batches(passages: list[Passage], tokens: int) -> list[tuple[Tensor, Tensor]]:
    """Passages of like length together: ids between two edges, and the labels of all ids but the edges."""
    groups: list[list[Passage]] = [[]]
    for passage in sorted(passages, key=lambda passage: len(passage[0])):
        if (len(groups[-1]) + 1) * (len(passage[0]) + 2) > tokens:
            groups.append([])
        groups[-1].append(passage)
    return [_pad(group) for group in groups]


def _pad(group: list[Passage]) -> tuple[Tensor, Tensor]:
    longest = len(group[-1][0])
    ids, labels = np.full((len(group), longest + 2), EDGE), np.full((len(group), longest), PADDING)
    for row, (tokens, marks) in enumerate(group):
        ids[row, 1 : len(tokens) + 1], labels[row, : len(marks)] = tokens, marks
    return torch.from_numpy(ids), torch.from_numpy(labels)
