"""The E-Branchformer encoder of Dolphin-CN-Dialect."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig
from fangyan.nn.layers import (
    DepthwiseConv,
    FeedForward,
    PositionAttention,
    Subsampling,
    chunk_mask,
    sinusoids,
    valid_frames,
    zero_padding,
)


class GatedMlp(nn.Module):
    """The local branch: half of the channels, convolved over time, gate the other half."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        half = config.gate_width // 2
        self.causal = config.causal
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.up = nn.Linear(config.width, config.gate_width)
        self.gate_norm = nn.LayerNorm(half, config.norm_eps)
        self.conv = DepthwiseConv(half, config.kernel)
        self.down = nn.Linear(half, config.width)

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        content, gate = F.gelu(self.up(self.norm(x))).chunk(2, dim=-1)
        if self.causal:
            # The published weights were trained with the norm's bias, not zero, before the first frame.
            gate = self.gate_norm(self.conv.pad(gate, causal=True))
        else:
            gate = self.conv.pad(zero_padding(self.gate_norm(gate), valid))
        return self.down(content * self.conv(gate))


class BranchformerBlock(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width, eps = config.width, config.norm_eps
        self.causal = config.causal
        self.before = FeedForward(width, config.hidden, "swish", eps)
        self.attention = PositionAttention(width, config.heads, eps)
        self.local = GatedMlp(config)
        self.merge_conv = DepthwiseConv(2 * width, config.merge_kernel)
        self.merge = nn.Linear(2 * width, width)
        self.after = FeedForward(width, config.hidden, "swish", eps)
        self.norm = nn.LayerNorm(width, eps)

    def forward(self, x: Tensor, positions: Tensor, valid: Tensor | None, mask: Tensor | None) -> Tensor:
        x = x.add(self.before(x), alpha=0.5)
        branches = torch.cat([self.attention(x, positions, mask), self.local(x, valid)], dim=-1)
        mixed = self.merge_conv(self.merge_conv.pad(zero_padding(branches, valid), self.causal))
        x = x + self.merge(branches + mixed)
        return self.norm(x.add(self.after(x), alpha=0.5))


class BranchformerEncoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.stem = Subsampling(config.bands, config.stem_channels, config.width)
        self.blocks = nn.ModuleList(BranchformerBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, features: Tensor, lengths: Tensor, chunk: int | None = None) -> tuple[Tensor, Tensor]:
        """With `chunk`, attention sees no further than the end of each chunk of that many output frames."""
        x, lengths = self.stem(features, lengths)
        _, frames, width = x.shape
        # Absolute positions, although the makers' configuration calls them relative.
        times = torch.arange(frames, device=x.device)
        positions = sinusoids(times[None], width).to(x.dtype)
        valid = valid_frames(lengths, frames)
        mask = chunk_mask(valid, times, chunk)
        x = x * math.sqrt(width)
        for block in self.blocks:
            x = block(x, positions, valid, mask)
        return self.norm(x), lengths
