"""What the stage asks of a punctuation model, and how a model reads a text of any length."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# From a passage's tokens, in simplified script, to the logits of each of `MARKS` after each: (tokens, marks).
Tagger = Callable[[Sequence[str]], Tensor]


def in_windows(read: Callable[[list[int]], Tensor], ids: list[int], size: int, context: int) -> Tensor:
    """One row for each id, from overlapping windows of at most `size` ids.

    A row is taken from a window in which it has `context` ids on both sides, where the text has them.
    """
    rows, done = [], 0
    while done < len(ids):
        start = max(0, done - context)
        end = len(ids) if start + size >= len(ids) else start + size - context
        rows.append(read(ids[start : start + size])[done - start : end - start])
        done = end
    return torch.cat(rows)
