"""Listening to the inner layers of a model's encoder, of whatever family."""

import math
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.audio import Samples
from fangyan.audio.pauses import pause_frames
from fangyan.errors import ModelError
from fangyan.models.encoding import map_encoded
from fangyan.models.interface import SpeechModel
from fangyan.options import Options

# For each layer, counted from 1, the steps (time, width) of one segment: normalised, and without pauses.
Heard = dict[int, Tensor]
# What a classifier takes for one segment: (layers, time, width) from each of its encoders.
Steps = Sequence[Tensor]

STEP_SECONDS = 0.08


def pool(steps: Tensor) -> Tensor:
    """The mean over time. Deviations were tried too, and told more of the channel than of the dialect."""
    return steps.mean(-2)


def usual_layers(depth: int) -> tuple[int, ...]:
    """Late enough to have shed the channel, and short of the top, which serves the model's own task."""
    first = math.ceil(0.7 * depth)
    return tuple(range(first, max(first, round(0.9 * depth)) + 1))


def hear(model: SpeechModel, speech: Sequence[Samples], layers: Collection[int]) -> list[Heard]:
    """No layer above the highest of `layers` is run."""
    tap = Tap(model, speech, layers, stop=True)
    map_encoded(lambda batch, _: batch, model, speech, Options(), watch=tap)
    return tap.heard


class _Enough(Exception):
    """Leaves an encoder once the last wanted layer has run."""


class Tap:
    """Entered around each encoder pass, with the indices in `speech` of the segments that it takes."""

    def __init__(
        self, model: SpeechModel, speech: Sequence[Samples], layers: Collection[int], stop: bool = False
    ) -> None:
        self._model, self._speech, self._layers = model, speech, layers
        self._last = max(layers) if stop else None
        self.heard: list[Heard] = [{} for _ in speech]

    @contextmanager
    def __call__(self, indices: Sequence[int]) -> Iterator[None]:
        speech = [self._speech[index] for index in indices]
        pauses = [torch.from_numpy(pause_frames(each, self._model.frame_seconds)) for each in speech]
        done = dict.fromkeys(self._layers, 0)  # A pass may take its segments together or one by one.
        thread = threading.get_ident()

        def listen(layer: int, _: nn.Module, inputs: object, output: Any) -> None:
            if threading.get_ident() != thread:  # Another caller's pass through the same model.
                return
            for frames in self._model.split_block_output(output, speech[done[layer] :]):
                self.heard[indices[done[layer]]][layer] = self._steps(frames, pauses[done[layer]])
                done[layer] += 1
            if layer == self._last:
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for layer in self._layers:
                block = self._model.encoder_blocks[layer - 1]
                hooks.enter_context(block.register_forward_hook(partial(listen, layer)))
            yield

    def _steps(self, frames: Tensor, pauses: Tensor) -> Tensor:
        # Convolutions use up the last frames, and what a padded batch holds in their place is not speech.
        count = max(1, len(pauses) - 2)
        frames, pauses = frames[:count], pauses[:count]
        spoken = frames if pauses.all() else frames[~pauses.to(frames.device)]
        # A few frames have huge activations, which would otherwise decide every mean.
        spoken = F.layer_norm(spoken.float(), spoken.shape[-1:])
        if not spoken.isfinite().all():
            raise ModelError("The encoder's arithmetic overflowed. Use --precision bfloat16 or float32.")
        size = min(len(spoken), max(1, round(STEP_SECONDS / self._model.frame_seconds)))
        return spoken[: len(spoken) // size * size].unflatten(0, (-1, size)).mean(1)
