"""Decoder steps of a fixed shape, which CUDA can record once and replay without Python."""

import threading
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder

_STEPS_AHEAD = 48  # That a recording has room for. Attention also passes over the slots that are still empty.
# Beginning a recording, or dropping one, would break any that another thread has under way.
_ONE_SEARCH = threading.Lock()


class _FixedCache(KVCache):
    """Shares another cache's slots, but always shows them all and writes where a tensor says."""

    def __init__(self, cache: KVCache, places: Tensor, capacity: int) -> None:
        super().__init__(cache.memories)
        self._slots, self._places = cache.reserve(capacity), places

    def append(self, layer: int, new: Tensor) -> Tensor:
        return self._slots[layer].index_copy_(3, self._places, new)


class RecordedSteps:
    """Entered around one beam search, to stand in for the decoder. It records again when the cache fills."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._capacity = 0
        self._replay: Callable[[], Tensor] | None = None

    def __enter__(self) -> RecordedSteps:
        _ONE_SEARCH.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        self._replay = None
        _ONE_SEARCH.release()

    def has_room(self, slots: int) -> bool:
        return slots <= self._capacity

    def __call__(self, tokens: Tensor, cache: KVCache, visible: Tensor) -> Tensor:
        used = visible.shape[-1]
        if self._replay is None or not self.has_room(used):
            # The old graph goes first: with it, PyTorch frees cuBLAS's memory for the stream that it used.
            self._replay = None
            self._replay = self._record(tokens, cache, visible)
        self._tokens.copy_(tokens)
        self._visible[..., :used] = visible
        torch.arange(cache.length, used, out=self._places)
        cache.length = used
        return self._replay()

    def _record(self, tokens: Tensor, cache: KVCache, visible: Tensor) -> Callable[[], Tensor]:
        capacity = cache.length + _STEPS_AHEAD * tokens.shape[1]
        capacity += -capacity % 16  # The fast attention kernels want aligned masks.
        self._capacity, self._tokens = capacity, tokens.clone()
        self._visible = F.pad(visible, (0, capacity - visible.shape[-1]))
        self._places = torch.arange(cache.length, visible.shape[-1], device=tokens.device)
        inputs = self._tokens, _FixedCache(cache, self._places, capacity), self._visible
        decoder = self._decoder
        return _recorded(lambda: decoder(*inputs)) if tokens.is_cuda else lambda: decoder(*inputs)


def _recorded(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Running `step` twice must do no harm: libraries set themselves up in a first run, outside the graph."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        output = step()
    torch.cuda.current_stream().wait_stream(stream)

    def replay(inputs_stay_alive: object = step) -> Tensor:
        graph.replay()
        return output

    return replay
