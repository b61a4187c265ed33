"""Feeding many token sequences per clip to the decoder as one tree, so that shared prefixes run once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import TokenDecoder


def feed_trees(
    decoder: TokenDecoder, cache: KVCache, sequences: Sequence[Sequence[Sequence[int]]]
) -> tuple[Tensor, Tensor, list[list[list[int]]]]:
    """Fill the cache from its first slot with each clip's sequences.

    Returns the hidden states (clips, slots, width), which slots each slot sees (clips, slots, slots), and
    for each clip and sequence the slots of its tokens.
    """
    trees, paths = zip(*map(_merge, sequences), strict=True)
    size = max(map(len, trees))
    tokens = np.zeros((len(trees), size), np.int64)
    sees = np.tile(np.eye(size, dtype=bool), (len(trees), 1, 1))
    for clip, tree in enumerate(trees):
        for (parent, token), slot in tree.items():
            tokens[clip, slot] = token
            if parent is not None:
                sees[clip, slot] |= sees[clip, parent]
    visible = torch.from_numpy(sees).to(cache.device)
    cache.length = 0
    return decoder(torch.from_numpy(tokens).to(cache.device), cache, visible), visible, list(paths)


def _merge(sequences: Sequence[Sequence[int]]) -> tuple[dict[tuple[int | None, int], int], list[list[int]]]:
    slots: dict[tuple[int | None, int], int] = {}
    paths = []
    for sequence in sequences:
        path: list[int] = []
        for token in sequence:
            path.append(slots.setdefault((path[-1] if path else None, token), len(slots)))
        paths.append(path)
    return slots, paths
