"""The E-Branchformer encoder of Dolphin-CN-Dialect."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig
from fangyan.nn.layers import (
    DepthwiseConv,
    FeedForward,
    PositionAttention,
    Subsampling,
    join_heads,
    sinusoids,
    split_heads,
    valid_frames,
)
from fangyan.nn.surroundings import EncoderCache, NextChunks, Surroundings, WholeClips


class AbsoluteAttention(PositionAttention):
    """The second term comes from the key's own position, although the makers' settings call it relative."""

    def forward(self, x: Tensor, positions: Tensor, around: Surroundings) -> Tensor:  # type: ignore[override]
        query, key, value = split_heads(self.qkv(self.norm(x)), 3, self.heads)
        projected = split_heads(self.position(positions), 1, self.heads)[0]
        # (q + u)·k + (q + v)·p = (q + u)·(k + p) + (v - u)·p: one product, and a bias for each key.
        difference = (self.position_bias - self.content_bias)[:, None] * query.shape[-1] ** -0.5
        query = query + self.content_bias[:, None]
        attended = around.attend(self, query, key + projected, value, difference @ projected.mT)
        return self.out(join_heads(attended))


class GatedMlp(nn.Module):
    """The local branch: half of the channels, convolved over time, gate the other half."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        half = config.gate_width // 2
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.up = nn.Linear(config.width, config.gate_width)
        self.gate_norm = nn.LayerNorm(half, config.norm_eps)
        self.conv = DepthwiseConv(half, config.kernel)
        self.down = nn.Linear(half, config.width)

    def forward(self, x: Tensor, around: Surroundings) -> Tensor:
        content, gate = F.gelu(self.up(self.norm(x))).chunk(2, dim=-1)
        # The published causal weights were trained with the norm's bias, not zero, before the first frame.
        return self.down(content * around.convolve(self.conv, self.gate_norm(gate), self.gate_norm.bias))


class BranchformerBlock(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width, eps = config.width, config.norm_eps
        self.before = FeedForward(width, config.hidden, "swish", eps)
        self.attention = AbsoluteAttention(width, config.heads, eps)
        self.local = GatedMlp(config)
        self.merge_conv = DepthwiseConv(2 * width, config.merge_kernel)
        self.merge = nn.Linear(2 * width, width)
        self.after = FeedForward(width, config.hidden, "swish", eps)
        self.norm = nn.LayerNorm(width, eps)

    def forward(self, x: Tensor, positions: Tensor, around: Surroundings) -> Tensor:
        x = x.add(self.before(x), alpha=0.5)
        branches = torch.cat([self.attention(x, positions, around), self.local(x, around)], dim=-1)
        x = x + self.merge(branches + around.convolve(self.merge_conv, branches))
        return self.norm(x.add(self.after(x), alpha=0.5))


class BranchformerEncoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.causal = config.causal
        self.stem = Subsampling(config.bands, config.stem_channels, config.width)
        self.blocks = nn.ModuleList(BranchformerBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, features: Tensor, lengths: Tensor, chunk: int | None = None) -> tuple[Tensor, Tensor]:
        """With `chunk`, attention sees no further than the end of each chunk of that many output frames."""
        x, lengths = self.stem(features, lengths)
        times = torch.arange(x.shape[1], device=x.device)
        return self._stack(
            x, WholeClips(times, valid_frames(lengths, len(times)), self.causal, chunk)
        ), lengths

    def extend(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> Sequence[Tensor]:
        """Go on with several utterances of a causal model, and give each one's new (frames, width).

        Features (frames, bands) start at the first one that the next output frame reads. They must make
        whole chunks, except at the end of an utterance.
        """
        stems = [self.stem(each[None], torch.tensor([len(each)]))[0] for each in features]
        counts = [each.shape[1] for each in stems]
        encoded = self._stack(torch.cat(stems, dim=1), NextChunks(caches, counts, stems[0].device))
        for cache, count in zip(caches, counts, strict=True):
            cache.length += count
        return encoded[0].split(counts)

    def _stack(self, x: Tensor, around: Surroundings) -> Tensor:
        width = x.shape[-1]
        positions = sinusoids(around.times[None], width).to(x.dtype)
        x = x * math.sqrt(width)
        for block in self.blocks:
            x = block(x, positions, around)
        return self.norm(x)
