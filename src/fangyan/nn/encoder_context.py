"""How a frame meets the frames around it: in whole clips, or in chunks of utterances that are still arriving.

Every other step of the E-Branchformer treats frames singly, so its modules are the same in both cases.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.nn.layers import DepthwiseConv, chunk_mask, zero_padding


class EncoderContext(Protocol):
    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        """Attention over (batch, heads, time, head width), with a `bias` (1, heads, time, 1) for each key."""

    def convolve(self, conv: DepthwiseConv, x: Tensor, edge: Tensor | None = None) -> Tensor:
        """Keeps the length. A causal filter sees `edge`, or else zeros, before a clip's first frame."""


class WholeClips:
    """A padded batch. With `chunk`, attention sees no further than the end of each chunk."""

    def __init__(
        self, frames: int, valid: Tensor | None, causal: bool, chunk: int | None, device: torch.device
    ) -> None:
        self._valid, self._causal = valid, causal
        self._mask = chunk_mask(valid, torch.arange(frames, device=device), chunk)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        return _attend(query, key, value, bias, self._mask)

    def convolve(self, conv: DepthwiseConv, x: Tensor, edge: Tensor | None = None) -> Tensor:
        if self._causal:
            return conv(torch.cat([_lead(conv, x, edge), x], dim=1))
        return conv(conv.pad(zero_padding(x, self._valid)))


class EncoderCache:
    """What the encoder remembers of one utterance of at most `capacity` frames, heard `chunk` at a time."""

    def __init__(self, chunk: int, capacity: int) -> None:
        self.chunk, self.capacity = chunk, capacity
        self.length = 0  # Frames encoded.
        self.slots: dict[nn.Module, tuple[Tensor, ...]] = {}  # Each attention's keys, values and biases.
        self.tails: dict[nn.Module, Tensor] = {}  # The last frames that each convolution was given.


class NextChunks:
    """The new frames of several utterances, end to end in one row, so that weights are read once for all."""

    def __init__(self, caches: Sequence[EncoderCache], counts: Sequence[int], device: torch.device) -> None:
        self._caches, self._counts = caches, list(counts)
        self._masks: list[Tensor | None] = []
        times = []
        for cache, count in zip(caches, counts, strict=True):
            heard = torch.arange(cache.length + count, device=device)
            times.append(heard[cache.length :])
            self._masks.append(chunk_mask(None, heard, cache.chunk, count) if count > cache.chunk else None)
        self.times = torch.cat(times)  # Each new frame's number in its utterance.

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        attended = []
        parts = (each.split(self._counts, dim=2) for each in (query, key, value, bias))
        for cache, mask, queries, *new in zip(self._caches, self._masks, *parts, strict=True):
            if layer not in cache.slots:
                cache.slots[layer] = tuple(x.new_empty(*x.shape[:2], cache.capacity, x.shape[3]) for x in new)
            held = [slots[:, :, : cache.length + queries.shape[2]] for slots in cache.slots[layer]]
            for slots, x in zip(held, new, strict=True):
                slots[:, :, cache.length :] = x
            keys, values, biases = held
            attended.append(_attend(queries, keys, values, biases, mask))
        return torch.cat(attended, dim=2)

    def convolve(self, conv: DepthwiseConv, x: Tensor, edge: Tensor | None = None) -> Tensor:
        convolved = []
        for cache, new in zip(self._caches, x.split(self._counts, dim=1), strict=True):
            joined = torch.cat([cache.tails[conv] if cache.length else _lead(conv, x, edge), new], dim=1)
            cache.tails[conv] = joined[:, new.shape[1] :]
            convolved.append(conv(joined))
        return torch.cat(convolved, dim=1)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, mask: Tensor | None) -> Tensor:
    bias = bias.mT.contiguous() if mask is None else torch.where(mask, bias.mT, -math.inf)
    return F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))


def _lead(conv: DepthwiseConv, x: Tensor, edge: Tensor | None) -> Tensor:
    frame = x.new_zeros(()) if edge is None else edge.to(x.dtype)
    return frame.expand(len(x), conv.kernel_size[0] - 1, x.shape[2])
