"""The modules that replace those of `fangyan.nn` on the int8 CPU path."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.empty import empty_weights
from fangyan.nn.layers import DotProduct
from fangyan.runtime.kernels import Kernel

_TINY = 1e-20


def quantise(weight: Tensor, kernel: Kernel) -> tuple[Tensor, Tensor]:
    """int8 weights, and a scale for each output."""
    scale = weight.abs().amax(1).clamp_min(_TINY) / kernel.weight_limit
    return (weight / scale[:, None]).round_().to(torch.int8), scale


class Int8Linear(nn.Module):
    """Each row of the input gets its own scale, so no clip's result depends on its batch."""

    def __init__(self, kernel: Kernel, weight: Tensor, scale: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.product = kernel.pack(weight, scale)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        steps = x.abs().amax(-1, keepdim=True).clamp_min_(_TINY).div_(127)
        y = self.product(x, steps)
        return y.mul_(steps) if self.bias is None else torch.addcmul(self.bias, y, steps, out=y)


class PatchConv(nn.Module):
    """A convolution as a linear layer over patches, so that it can run in int8 too."""

    PATCH_VALUES = 1 << 20  # Built at a time: all of a long clip's patches would take hundreds of megabytes.

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.size, self.stride, self.padding = conv.kernel_size, conv.stride, int(conv.padding[0])
        with empty_weights():
            self.linear = nn.Linear(conv.weight[0].numel(), conv.out_channels)
        self.linear.weight = nn.Parameter(conv.weight.permute(0, 2, 3, 1).flatten(1), requires_grad=False)
        self.linear.register_parameter("bias", conv.bias)  # type: ignore[arg-type]

    def forward(self, image: Tensor) -> Tensor:
        x = image.permute(0, 2, 3, 1)
        if self.padding:
            x = F.pad(x, (0, 0, 0, 0, self.padding, self.padding))
        patches = x.unfold(1, self.size[0], self.stride[0]).unfold(2, self.size[1], self.stride[1])
        pieces = patches.movedim(3, -1).split(max(1, self.PATCH_VALUES // patches[0, 0].numel()), dim=1)
        return torch.cat([self.linear(piece.flatten(3)) for piece in pieces], dim=1).permute(0, 3, 1, 2)


class BFloat16DotProduct(DotProduct):
    """Twice as fast as float32 attention on processors with bfloat16, and half the cache."""

    SCORES = 1 << 21  # Computed at a time, to stay within the processor's cache.

    def store(self, keys_and_values: Tensor) -> Tensor:
        return keys_and_values.to(torch.bfloat16, memory_format=torch.contiguous_format)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = map(self.store, (query * query.shape[-1] ** -0.5, key, value))
        heads = max(1, self.SCORES // (query.shape[2] * key.shape[2]))
        if heads >= query.shape[1]:
            return self._attend(query, key, value, mask).float()
        parts = zip(query.split(heads, 1), key.split(heads, 1), value.split(heads, 1), strict=True)
        return torch.cat([self._attend(*part, mask) for part in parts], dim=1).float()

    @staticmethod
    def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        scores = query @ key.mT
        return (scores if mask is None else scores.masked_fill_(~mask, -math.inf)).softmax(-1) @ value
