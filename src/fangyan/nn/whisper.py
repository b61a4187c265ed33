"""Whisper's encoder, for any window up to its 30 s."""

import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.config import EncoderConfig
from fangyan.nn.layers import (
    DotProduct,
    FeedForward,
    empty_table,
    join_heads,
    key_mask,
    split_heads,
    valid_frames,
    zero_padding,
)
from fangyan.nn.network import Encoder


class WhisperStem(nn.Module):
    """Reduces mel frames from 10 ms to 20 ms and adds their positions."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        # Images one column wide, so that the same fast convolution serves every encoder.
        self.first = nn.Conv2d(config.bands, config.width, (3, 1), padding=(1, 0))
        self.second = nn.Conv2d(config.width, config.width, (3, 1), stride=(2, 1), padding=(1, 0))
        self.positions = empty_table(config.positions, config.width)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        valid = valid_frames(lengths, features.shape[1])
        x = features
        for conv in (self.first, self.second):
            image = zero_padding(x, valid).unsqueeze(2).permute(0, 3, 1, 2)
            x = F.gelu(conv(image)).squeeze(3).mT
        return x + self.positions.weight[: x.shape[1]], (lengths + 1) // 2


class WhisperBlock(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.attend = DotProduct()
        self.out = nn.Linear(config.width, config.width)
        self.feed_forward = FeedForward(config.width, config.hidden, "gelu", config.norm_eps)

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        query, key, value = split_heads(self.qkv(self.norm(x)), 3, self.heads)
        x = x + self.out(join_heads(self.attend(query, key, value, key_mask(valid))))
        return x + self.feed_forward(x)


class WhisperEncoder(Encoder):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.stem = WhisperStem(config)
        self.blocks = nn.ModuleList(WhisperBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.stem(features, lengths)
        valid = valid_frames(lengths, x.shape[1])
        for block in self.blocks:
            x = block(x, valid)
        return self.norm(x), lengths
