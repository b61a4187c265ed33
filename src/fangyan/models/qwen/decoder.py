"""The language model as a decoder, so that it shares the other families' KV cache and searches.

The chat prompt and the audio are read once, in a prefill. Their keys and values then play the part that the
encoder's output plays in cross-attention.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface

from fangyan.nn.cache import KVCache, Memory
from fangyan.nn.layers import key_mask, valid_frames

ATTENTION = "fangyan"  # The name under which transformers finds `_attend`.


@dataclass(frozen=True)
class LanguageDecoder:
    language_model: Any
    output: Any  # From hidden states to logits.

    def read(self, inputs: Tensor, **others: Any) -> Tensor:
        """The hidden states of embedded `inputs` (segments, tokens, width)."""
        no_mask = {"full_attention": None}
        return self.language_model(inputs_embeds=inputs, attention_mask=no_mask, **others).last_hidden_state

    def prefill(self, inputs: Tensor, lengths: Tensor) -> Memory:
        layers: list[Tensor] = []
        self.read(inputs, prefilled=layers)
        return Memory(layers, key_mask(valid_frames(lengths, inputs.shape[1])), lengths.tolist())

    def __call__(self, tokens: Tensor, cache: KVCache, visible: Tensor, /) -> Tensor:
        positions = tokens.new_tensor(cache.memory_lengths)[:, None] + visible.sum(-1) - 1
        inputs = self.language_model.embed_tokens(tokens)
        hidden = self.read(inputs, position_ids=positions, kv_cache=cache, visible=visible)
        cache.length += tokens.shape[1]
        return hidden


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    prefilled: list[Tensor] | None = None,
    kv_cache: KVCache | None = None,
    visible: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    if prefilled is not None:
        prefilled.append(torch.stack([key, value]))
    if kv_cache is None or visible is None:
        # Whole sequences are padded at their ends, which causal attention never looks at.
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        return mixed.transpose(1, 2), None
    layer, heads = module.layer_idx, key.shape[1]
    # Query heads that share a key head are stacked as rows, so that the cache is never copied.
    stacked = query.reshape(len(query), heads, -1, query.shape[-1]) * query.shape[-1] ** -0.5
    keys, values = kv_cache.append(layer, torch.stack([key, value]))
    scores = (stacked @ keys.mT).masked_fill_(
        ~visible.repeat(1, query.shape[1] // heads, 1)[:, None], -math.inf
    )
    sizes = [len(memory.lengths) for memory in kv_cache.memories]
    groups = zip(kv_cache.memories, *(each.split(sizes) for each in (stacked, scores, values)), strict=True)
    return torch.cat([_with_prefill(layer, *group) for group in groups]).reshape(query.shape).transpose(
        1, 2
    ), None


def _with_prefill(layer: int, memory: Memory, *own: Tensor) -> Tensor:
    """One softmax over the prefill and the decoded tokens, whose scores and values are given."""
    (query, scores, values), (keys, earlier_values) = own, memory.layers[layer]
    earlier = query @ keys.mT
    if memory.mask is not None:
        earlier.masked_fill_(~memory.mask, -math.inf)
    weights: Sequence[Tensor] = (
        torch.cat([earlier, scores], -1).softmax(-1).split([keys.shape[2], values.shape[2]], -1)
    )
    return weights[0] @ earlier_values + weights[1] @ values


AttentionInterface.register(ATTENTION, _attend)
