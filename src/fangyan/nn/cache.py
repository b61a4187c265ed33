"""The decoder's KV cache: the keys and values of the encoder's output, and of the tokens so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Memory:
    """Encoder output for clips that were encoded together, projected once for every decoder layer."""

    layers: list[Tensor]  # Each (keys and values, clips, heads, frames, head width).
    mask: Tensor | None  # (clips, 1, 1, frames), true where a frame is not padding.
    lengths: list[int]

    def select(self, clips: list[int]) -> Memory:
        if clips == list(range(len(self.lengths))):
            return self
        mask = None if self.mask is None else self.mask[clips]
        return Memory([layer[:, clips] for layer in self.layers], mask, [self.lengths[i] for i in clips])


class KVCache:
    """Keys and values of the tokens decoded so far, in preallocated slots.

    All hypotheses of a clip share its slots, and a mask says which slots each one continues. So a beam
    is never copied or reordered, and a prefix that hypotheses share is computed once.
    """

    INITIAL_SLOTS = 128

    def __init__(self, memories: Sequence[Memory]) -> None:
        self.memories = list(memories)
        self.length = 0  # Slots in use.
        self._slots: dict[int, Tensor] = {}  # By layer: (keys and values, clips, heads, slots, head width).

    @property
    def memory_lengths(self) -> list[int]:
        return [length for memory in self.memories for length in memory.lengths]

    @property
    def device(self) -> torch.device:
        return self.memories[0].layers[0].device

    def append(self, layer: int, new: Tensor) -> Tensor:
        """Write new keys and values after those held, and return them all."""
        end = self.length + new.shape[3]
        slots = self._slots.get(layer)
        if slots is None or end > slots.shape[3]:
            grown = new.new_empty(*new.shape[:3], max(2 * end, self.INITIAL_SLOTS), new.shape[4])
            if slots is not None:
                grown[:, :, :, : self.length] = slots[:, :, :, : self.length]
            slots = self._slots[layer] = grown
        slots[:, :, :, self.length : end] = new
        return slots[:, :, :, :end]

    def reserve(self, capacity: int) -> dict[int, Tensor]:
        """Give each layer exactly so many slots. Unused ones are zero, since a mask cannot hide a NaN."""
        room = (0, 0, 0, capacity - self.length)
        self._slots = {
            layer: F.pad(slots[:, :, :, : self.length], room) for layer, slots in self._slots.items()
        }
        return self._slots

    def fresh(self, *clips: int) -> KVCache:
        """A cache with no tokens in it for some of the clips, named in rising order."""
        return KVCache(self.memories).select(clips)

    def select(self, clips: Sequence[int]) -> KVCache:
        """A cache for some of the clips, named in rising order."""
        memories, first = [], 0
        for memory in self.memories:
            count = len(memory.lengths)
            if chosen := [clip - first for clip in clips if first <= clip < first + count]:
                memories.append(memory.select(chosen))
            first += count
        cache = KVCache(memories)
        for layer, slots in self._slots.items():
            cache.append(layer, slots[:, list(clips), :, : self.length])
        cache.length = self.length
        return cache
