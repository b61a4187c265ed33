"""The pre-norm Transformer decoder of Dolphin, FireRed and Whisper."""

import math
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.cache import KVCache, Memory
from fangyan.nn.config import DecoderConfig
from fangyan.nn.layers import (
    DotProduct,
    FeedForward,
    empty_table,
    join_heads,
    key_mask,
    sinusoids,
    split_heads,
    valid_frames,
)


class TokenDecoder(Protocol):
    """All that a search needs of a decoder. `Decoder.forward` describes the call."""

    @property
    def output(self) -> Any: ...

    def __call__(self, tokens: Tensor, cache: KVCache, visible: Tensor, /) -> Tensor: ...


class SelfAttention(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.out = nn.Linear(config.width, config.width)

    def forward(self, x: Tensor, cache: KVCache, layer: int, mask: Tensor) -> Tensor:
        parts = split_heads(self.qkv(self.norm(x)), 3, self.heads)
        key, value = cache.append(layer, parts[1:])
        return self.out(join_heads(F.scaled_dot_product_attention(parts[0], key, value, mask)))


class CrossAttention(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.attend = DotProduct()
        self.out = nn.Linear(config.width, config.width)

    def project(self, encoded: Tensor) -> Tensor:
        return self.attend.store(split_heads(self.key_value(encoded), 2, self.heads))

    def forward(self, x: Tensor, cache: KVCache, layer: int) -> tuple[Tensor, Tensor]:
        query = split_heads(self.query(self.norm(x)), 1, self.heads)[0]
        groups = query.split([len(memory.lengths) for memory in cache.memories])
        attended = [
            self.attend(group, *memory.layers[layer], memory.mask)
            for group, memory in zip(groups, cache.memories, strict=True)
        ]
        return self.out(join_heads(torch.cat(attended))), query


class DecoderBlock(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.own = SelfAttention(config)
        self.cross = CrossAttention(config)
        self.feed_forward = FeedForward(config.width, config.hidden, config.activation, config.norm_eps)

    def forward(self, x: Tensor, cache: KVCache, layer: int, mask: Tensor) -> tuple[Tensor, Tensor]:
        x = x + self.own(x, cache, layer, mask)
        heard, query = self.cross(x, cache, layer)
        x = x + heard
        return x + self.feed_forward(x), query


class Decoder(nn.Module):
    """Calling it gives hidden states; `output` turns those that are wanted into logits."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.embedding = empty_table(config.vocabulary, config.width)
        self.positions = empty_table(config.positions, config.width) if config.positions else None
        self.blocks = nn.ModuleList(DecoderBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.output = nn.Linear(config.width, config.vocabulary, bias=not config.tied)
        if config.tied:
            self.output.weight = self.embedding.weight

    def precompute_cross_kv(self, encoded: Tensor, lengths: Tensor) -> Memory:
        layers = [module.project(encoded) for module in self.modules() if isinstance(module, CrossAttention)]
        return Memory(layers, key_mask(valid_frames(lengths, encoded.shape[1])), lengths.tolist())

    def forward(
        self,
        tokens: Tensor,
        cache: KVCache,
        visible: Tensor | None = None,
        queries: list[Tensor] | None = None,
    ) -> Tensor:
        """Put `tokens` (clips, count) into the cache's next slots.

        `visible` (clips, count, slots) marks, for each token, its own slot and those of the tokens before
        it in its hypothesis. By default the tokens follow each other and everything cached.
        `queries` collects each layer's cross-attention queries, from which times can be read.
        """
        count = tokens.shape[1]
        if visible is None:
            visible = tokens.new_ones(1, count, cache.length + count, dtype=torch.bool).tril(cache.length)
        x = self._embed(tokens, visible.sum(-1) - 1)
        mask = torch.where(visible[:, None], 0.0, -math.inf).to(x.dtype)
        for layer, block in enumerate(self.blocks):
            x, query = block(x, cache, layer, mask)
            if queries is not None:
                queries.append(query)
        cache.length += count
        return self.norm(x)

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.embedding(tokens)
        if self.positions is not None:
            return x + self.positions(positions)
        width = x.shape[-1]
        return x * math.sqrt(width) + sinusoids(positions, width).to(x.dtype)
