"""Decoder steps of a fixed shape, which CUDA can record once and replay without Python."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from fangyan.nn.cache import DecoderCache
from fangyan.nn.decoder import Decoder

_STEPS_AHEAD = 48  # That a recording has room for. Attention also passes over the slots that are still empty.


class _FixedCache(DecoderCache):
    """Shares another cache's slots, but always shows them all and writes where a tensor says."""

    def __init__(self, cache: DecoderCache, places: Tensor, capacity: int) -> None:
        super().__init__(cache.memories)
        self._slots, self._places = cache.reserve(capacity), places

    def append(self, layer: int, new: Tensor) -> Tensor:
        return self._slots[layer].index_copy_(3, self._places, new)


class RecordedSteps:
    """Stands in for the decoder during one beam search. It records again when the cache changes or fills."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._cache: DecoderCache | None = None

    def __call__(self, tokens: Tensor, cache: DecoderCache, visible: Tensor) -> Tensor:
        used = visible.shape[-1]
        if cache is not self._cache or used > self._visible.shape[-1]:
            self._record(tokens, cache, visible)
        self._tokens.copy_(tokens)
        self._visible[..., :used] = visible
        torch.arange(cache.length, used, out=self._places)
        cache.length = used
        return self._replay()

    def _record(self, tokens: Tensor, cache: DecoderCache, visible: Tensor) -> None:
        capacity = cache.length + _STEPS_AHEAD * tokens.shape[1]
        capacity += -capacity % 16  # The fast attention kernels want aligned masks.
        self._cache, self._tokens = cache, tokens.clone()
        self._visible = F.pad(visible, (0, capacity - visible.shape[-1]))
        self._places = torch.arange(cache.length, visible.shape[-1], device=tokens.device)
        inputs = self._tokens, _FixedCache(cache, self._places, capacity), self._visible
        decoder = self._decoder
        self._replay = _recorded(lambda: decoder(*inputs)) if tokens.is_cuda else lambda: decoder(*inputs)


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
