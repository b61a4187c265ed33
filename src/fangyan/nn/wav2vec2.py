"""The encoder of wav2vec 2.0, XLS-R and MMS: convolutions over the waveform, and then a Transformer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from fangyan.nn.config import EncoderConfig
from fangyan.nn.layers import (
    DotProduct,
    FeedForward,
    join_heads,
    key_mask,
    split_heads,
    valid_frames,
    zero_padding,
)
from fangyan.nn.network import Encoder

_MASKED_SHARE, _MASK_FRAMES = 0.05, 10  # In training, as its makers do in place of SpecAugment.


@dataclass(frozen=True)
class Wav2Vec2Config(EncoderConfig):
    """`kernel` is that of the convolution that gives frames their positions."""

    convolutions: Sequence[Sequence[int]] = ()  # The channels, kernel and stride of each.
    conv_bias: bool = False
    conv_layer_norm: bool = False  # False: only the first is normalised, each channel over time.
    position_groups: int = 16
    pre_norm: bool = False
    adapter_width: int = 0  # MMS adapts each block to a language.
    normalises_input: bool = True


class WaveConvolution(nn.Module):
    """It takes an image one column wide, so that the same fast convolution serves every encoder."""

    def __init__(self, config: Wav2Vec2Config, index: int) -> None:
        super().__init__()
        channels, kernel, stride = config.convolutions[index]
        inputs = config.convolutions[index - 1][0] if index else 1
        self.conv = nn.Conv2d(inputs, channels, (kernel, 1), (stride, 1), bias=config.conv_bias)
        self.norm: nn.Module = nn.Identity() if index else nn.GroupNorm(channels, channels)
        if config.conv_layer_norm:
            self.norm = nn.LayerNorm(channels)

    def forward(self, image: Tensor) -> Tensor:
        image = self.conv(image)
        if isinstance(self.norm, nn.LayerNorm):
            return F.gelu(self.norm(image.movedim(1, -1))).movedim(-1, 1)
        return F.gelu(self.norm(image))


class Wav2Vec2Stem(nn.Module):
    """Reduces samples to frames of 20 ms, and adds their positions."""

    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        channels, width = config.convolutions[-1][0], config.width
        self.convolutions = nn.Sequential(
            *(WaveConvolution(config, each) for each in range(len(config.convolutions)))
        )
        self.norm = nn.LayerNorm(channels, config.norm_eps)
        self.projection = nn.Linear(channels, width)
        self.mask = nn.Parameter(torch.zeros(width))
        self.positions = nn.Conv1d(
            width, width, config.kernel, padding=config.kernel // 2, groups=config.position_groups
        )

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        # Clip by clip, since a norm over time would take in the padding.
        clips = (each[None, None, :length] for each, length in zip(samples, lengths.tolist(), strict=True))
        frames = [self.convolutions(clip)[0, :, :, 0].T for clip in clips]
        lengths = lengths.new_tensor([len(each) for each in frames])
        x = self.projection(self.norm(pad_sequence(frames, batch_first=True)))
        if self.training:
            starts = torch.rand(len(x), 1, x.shape[1] + _MASK_FRAMES - 1, device=x.device)
            hidden = F.max_pool1d(starts, _MASK_FRAMES, 1).mT > 1 - _MASKED_SHARE / _MASK_FRAMES
            x = torch.where(hidden, self.mask.to(x.dtype), x)
        x = zero_padding(x, valid_frames(lengths, x.shape[1]))
        return x + F.gelu(self.positions(x.mT)[..., : x.shape[1]]).mT, lengths


class Wav2Vec2Block(nn.Module):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.heads, self.pre_norm, width = config.heads, config.pre_norm, config.width
        self.norm = nn.LayerNorm(width, config.norm_eps)
        self.qkv = nn.Linear(width, 3 * width)
        self.attend = DotProduct()
        self.out = nn.Linear(width, width)
        self.feed_forward = FeedForward(width, config.hidden, "gelu", config.norm_eps)
        self.adapter = (
            FeedForward(width, config.adapter_width, "relu", 1e-5) if config.adapter_width else None
        )

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        query, key, value = split_heads(self.qkv(self.norm(x) if self.pre_norm else x), 3, self.heads)
        x, after = (
            x + self.out(join_heads(self.attend(query, key, value, key_mask(valid)))),
            self.feed_forward,
        )
        if not self.pre_norm:
            x = self.norm(x)
            return after.norm(x + after.down(after.activation(after.up(x))))
        x = x + after(x)
        return x + self.adapter(x) if self.adapter else x


class Wav2Vec2Encoder(Encoder):
    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__(config)
        self.pre_norm = config.pre_norm
        self.stem = Wav2Vec2Stem(config)
        self.blocks = nn.ModuleList(Wav2Vec2Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.stem(samples, lengths)
        x, valid = x if self.pre_norm else self.norm(x), valid_frames(lengths, x.shape[1])
        for block in self.blocks:
            x = block(x, valid)
        return self.norm(x) if self.pre_norm else x, lengths
