"""Parts that several encoders and the decoder share. Sequences are (batch, time, width) throughout."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "swish": nn.SiLU}


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Interleaved sines and cosines for each position, in float32."""
    rates = torch.exp(torch.arange(0, width, 2, device=positions.device) * (-math.log(10000) / width))
    angles = positions.unsqueeze(-1) * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def valid_frames(lengths: Tensor, frames: int) -> Tensor | None:
    """A (batch, frames) mask of the frames that are not padding, or None if there is no padding."""
    if int(lengths.min()) >= frames:
        return None
    return torch.arange(frames, device=lengths.device) < lengths[:, None]


def zero_padding(x: Tensor, valid: Tensor | None) -> Tensor:
    return x if valid is None else x.masked_fill(~valid[..., None], 0)


def key_mask(valid: Tensor | None) -> Tensor | None:
    return None if valid is None else valid[:, None, None]


def chunk_mask(valid: Tensor | None, frames: Tensor, chunk: int | None, last: int = 0) -> Tensor | None:
    """The key mask under which all `frames`, or the `last` few, hear their own chunk and those before it."""
    mask = key_mask(valid)
    if chunk is None:
        return mask
    heard = frames[None] // chunk <= frames[-last:, None] // chunk
    return heard if mask is None else heard & mask


def split_heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """(batch, time, parts * width) to (parts, batch, heads, time, head width)."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def empty_table(rows: int, width: int) -> nn.Embedding:
    # Drawing the values, even on the meta device, would import a second's worth of torch.
    return nn.Embedding(rows, width, _weight=torch.empty(rows, width))


class DotProduct(nn.Module):
    """Attention over many frames. It is a module so that a runtime can put a faster form in its place."""

    def store(self, keys_and_values: Tensor) -> Tensor:
        """The form in which to keep keys and values that will be read many times."""
        return keys_and_values.contiguous()

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, mask)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, activation: str, norm_eps: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, norm_eps)
        self.up = nn.Linear(width, hidden)
        self.activation = ACTIVATIONS[activation]()
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.up(self.norm(x))))


def depthwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # Seen as a channels-last image, the input needs no copy and runs some 20 times faster than conv1d.
    image = x.unsqueeze(1).permute(0, 3, 1, 2)
    return F.conv2d(image, weight.unsqueeze(2), bias, groups=len(weight)).squeeze(2).mT


class DepthwiseConv(nn.Conv1d):
    """One filter per channel, without padding, over (batch, time, channels)."""

    def __init__(self, channels: int, kernel: int, bias: bool = True) -> None:
        super().__init__(channels, channels, kernel, groups=channels, bias=bias)

    def pad(self, x: Tensor) -> Tensor:
        """Add, on both sides, the zero frames that keep the length."""
        context = self.kernel_size[0] - 1
        return F.pad(x, (0, 0, context // 2, context - context // 2))

    def forward(self, x: Tensor) -> Tensor:
        return depthwise(x, self.weight, self.bias)


class Subsampling(nn.Module):
    """Normalises filterbank frames and reduces them from 10 ms to 40 ms."""

    STRIDE = 4
    CONTEXT = 6  # Frames that the two convolutions use up.

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, bands: int, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(bands))
        self.register_buffer("inverse_std", torch.ones(bands))
        self.first = nn.Conv2d(1, channels, 3, 2)
        self.second = nn.Conv2d(channels, channels, 3, 2)
        self.out = nn.Linear(channels * ((bands - 3) // 4), width)

    def forward(self, features: Tensor, lengths: Tensor, extra_frames: int = 0) -> tuple[Tensor, Tensor]:
        x = zero_padding((features - self.mean) * self.inverse_std, valid_frames(lengths, features.shape[1]))
        image = F.pad(x, (0, 0, 0, extra_frames)).unsqueeze(-1).permute(0, 3, 1, 2)
        image = self.second(self.first(image).relu_()).relu_()
        return self.out(image.transpose(1, 2).flatten(2)), (lengths + extra_frames - 3) // 4


class PositionAttention(nn.Module):
    """Self-attention whose scores have a second term, from the projected distance between frames."""

    def __init__(self, width: int, heads: int, norm_eps: float, out_bias: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, norm_eps)
        self.qkv = nn.Linear(width, 3 * width)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(heads, width // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, width // heads))
        self.out = nn.Linear(width, width, bias=out_bias)

    def forward(self, x: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
        """`positions` has a row for each distance from time - 1 down to 1 - time."""
        query, key, value = split_heads(self.qkv(self.norm(x)), 3, self.heads)
        projected = split_heads(self.position(positions), 1, self.heads)[0]
        scores = ((query + self.position_bias[:, None]) * query.shape[-1] ** -0.5) @ projected.mT
        time = key.shape[2]
        # Row i starts one column to the left of row i - 1, which a stride expresses without a copy.
        batch, head, row, _ = scores.stride()
        scores = scores.as_strided((*scores.shape[:3], time), (batch, head, row - 1, 1), time - 1)
        if mask is not None:
            scores = scores.masked_fill(~mask, -math.inf)
        elif scores.is_cuda:
            scores = scores.contiguous()  # CUDA's attention kernels want an aligned mask.
        attended = F.scaled_dot_product_attention(query + self.content_bias[:, None], key, value, scores)
        return self.out(join_heads(attended))
