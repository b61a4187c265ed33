"""The language model's attention, with a cache for each group of clips.

A decoding step shares its matrix products among all clips, which is where its time goes, while each group
attends on its own. With one clip to a group nothing is padded, so no clip depends on its batch.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface

ATTENTION = "fangyan"  # The name under which transformers finds `_attend`.


class Past:
    """The keys and values of one group, with room for `room` more tokens."""

    def __init__(self, visible: Tensor, room: int) -> None:
        self.visible = visible  # (clips, new tokens, slots): what the tokens to be fed see, themselves last.
        self._slots = visible.shape[-1] + room
        self._layers: dict[int, Tensor] = {}

    def advance(self) -> None:
        """Make ready for one token that sees what the latest saw."""
        self.visible = F.pad(self.visible[:, -1:], (0, 1), value=True)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        clips, heads, new, width = key.shape
        if layer not in self._layers:
            self._layers[layer] = key.new_empty(2, clips, heads, self._slots, width)
        keys, values = self._layers[layer][..., : self.visible.shape[-1], :]
        keys[:, :, -new:], values[:, :, -new:] = key, value
        # Query heads that share a key head are stacked as rows, so that the cache is never copied.
        mask = self.visible.repeat(1, query.shape[1] // heads, 1)[:, None]
        stacked = query.reshape(clips, heads, -1, width)
        return F.scaled_dot_product_attention(stacked, keys, values, mask).reshape(query.shape)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, pasts: Sequence[Past] = (), **_: Any
) -> tuple[Tensor, None]:
    if pasts:
        sizes = [len(past.visible) for past in pasts]
        groups = zip(pasts, query.split(sizes), key.split(sizes), value.split(sizes), strict=True)
        mixed = torch.cat([past.attend(module.layer_idx, *tensors) for past, *tensors in groups])
    else:
        # Whole sequences are padded at their ends, which causal attention never looks at.
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    return mixed.transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attend)
