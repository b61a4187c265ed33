"""The Conformer encoder of FireRedASR2."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig
from fangyan.nn.layers import (
    DepthwiseConv,
    FeedForward,
    PositionAttention,
    Subsampling,
    key_mask,
    sinusoids,
    valid_frames,
    zero_padding,
)
from fangyan.nn.network import Encoder


class Convolution(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        half = config.gate_width // 2
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.up = nn.Linear(config.width, config.gate_width, bias=False)
        self.conv = DepthwiseConv(half, config.kernel, bias=False)
        self.conv_norm = nn.LayerNorm(half, config.norm_eps)
        self.down = nn.Linear(half, config.width, bias=False)

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        gated = zero_padding(F.glu(self.up(self.norm(x))), valid)
        return self.down(F.silu(self.conv_norm(self.conv(self.conv.pad(gated)))))


class ConformerBlock(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width, eps = config.width, config.norm_eps
        self.before = FeedForward(width, config.hidden, "swish", eps)
        self.attention = PositionAttention(width, config.heads, eps, out_bias=False)
        self.local = Convolution(config)
        self.after = FeedForward(width, config.hidden, "swish", eps)
        self.norm = nn.LayerNorm(width, eps)

    def forward(self, x: Tensor, positions: Tensor, valid: Tensor | None) -> Tensor:
        x = x.add(self.before(x), alpha=0.5)
        x = x + self.attention(x, positions, key_mask(valid))
        x = x + self.local(x, valid)
        return self.norm(x.add(self.after(x), alpha=0.5))


class ConformerEncoder(Encoder):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.stem = Subsampling(config.bands, config.stem_channels, config.width)
        self.blocks = nn.ModuleList(ConformerBlock(config) for _ in range(config.layers))

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.stem(features, lengths, extra_frames=Subsampling.CONTEXT)
        _, frames, width = x.shape
        distances = torch.arange(frames - 1, -frames, -1, device=x.device)
        positions = sinusoids(distances[None], width).to(x.dtype)
        valid = valid_frames(lengths, frames)
        for block in self.blocks:
            x = block(x, positions, valid)
        return x, lengths
