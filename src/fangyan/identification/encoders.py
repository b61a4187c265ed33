"""Listening to the inner layers of a model's encoder, of whatever family."""

import hashlib
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fangyan.audio.pauses import pause_frames
from fangyan.errors import ModelError
from fangyan.identification.places import remember_place
from fangyan.models.checkpoint import open_checkpoint
from fangyan.models.digests import file_digest
from fangyan.models.family import Samples
from fangyan.qwen.detect import holds_qwen, require_transformers
from fangyan.recognition.decoded import SpeechEngine
from fangyan.recognition.engine import Engine

# For each layer, counted from 1, the steps (time, width) of one stretch: normalised, and without pauses.
Heard = dict[int, Tensor]
# What a classifier takes for one stretch: (layers, time, width) from each of its encoders.
Steps = Sequence[Tensor]

STEP_SECONDS = 0.08


def pool(steps: Tensor) -> Tensor:
    """The mean over time. Deviations were tried too, and told more of the channel than of the dialect."""
    return steps.mean(-2)


def usual_layers(depth: int) -> tuple[int, ...]:
    """Late enough to have shed the channel, and short of the top, which serves the model's own task."""
    first = math.ceil(0.7 * depth)
    return tuple(range(first, max(first, round(0.9 * depth)) + 1))


class Encoder(ABC):
    engine: SpeechEngine
    blocks: nn.ModuleList
    frame_seconds: float

    @abstractmethod
    def run(self, speech: Sequence[Samples], tap: Tap) -> None:
        """Encode each batch inside `tap`."""

    def rows(self, output: Any, speech: Sequence[Samples]) -> Iterable[Tensor]:
        """A block's output for a batch, stretch by stretch."""
        return output

    @torch.inference_mode()
    def hear(self, speech: Sequence[Samples], layers: Collection[int]) -> list[Heard]:
        """No layer above the highest of `layers` is run."""
        tap = Tap(self, speech, layers, stop=True)
        self.run(speech, tap)
        return tap.heard

    def serves(self, speech: Sequence[Samples], full_window: bool) -> bool:
        """Whether transcribing with this setting shows the encoder what `hear` would."""
        return True


class NetworkEncoder(Encoder):
    engine: Engine

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.blocks, self.frame_seconds = engine.network.encoder.blocks, engine.family.frame_seconds

    def run(self, speech: Sequence[Samples], tap: Tap) -> None:
        def encode(batch: Sequence[int], features: Sequence[Tensor]) -> Sequence[int]:
            with tap(batch):
                self.engine.encoder_states(features)
            return batch

        self.engine.over_batches(encode, speech, full_window=False)

    def serves(self, speech: Sequence[Samples], full_window: bool) -> bool:
        window, shortest = self.engine.family.window, min(map(len, speech))
        return window(shortest, full_window) == window(shortest, False)


def encoder_of(engine: SpeechEngine) -> Encoder:
    if isinstance(engine, Engine):
        return NetworkEncoder(engine)
    from fangyan.identification.qwen import QwenEncoder
    from fangyan.qwen.engine import QwenEngine

    assert isinstance(engine, QwenEngine)
    return QwenEncoder(engine)


def describe_encoder(folder: Path) -> tuple[str, int]:
    """A digest that names the model wherever it lies, and its encoder's depth. No weights are loaded.

    Identifiers can find the model by that digest from then on.
    """
    if holds_qwen(folder):
        require_transformers()
        from fangyan.qwen.checkpoint import QwenCheckpoint

        qwen = QwenCheckpoint(folder)
        files, depth = qwen.files, qwen.config.to_dict()["audio_config"]["encoder_layers"]
    else:
        checkpoint = open_checkpoint(folder)
        files, depth = checkpoint.files, checkpoint.family.config.encoder.layers
    # Settings files are left out, since hubs differ in them.
    digests = [file_digest(path) for path in files if path.suffix not in (".json", ".yaml")]
    digest = hashlib.sha256(" ".join(digests).encode()).hexdigest()
    remember_place(digest, folder)
    return digest, depth


class _Enough(Exception):
    """Leaves an encoder once the last wanted layer has run."""


class Tap:
    """Entered around each encoder pass, with the indices in `speech` of the stretches that it takes."""

    def __init__(
        self, encoder: Encoder, speech: Sequence[Samples], layers: Collection[int], stop: bool = False
    ) -> None:
        self._encoder, self._speech, self._layers = encoder, speech, layers
        self._last = max(layers) if stop else None
        self.heard: list[Heard] = [{} for _ in speech]

    @contextmanager
    def __call__(self, indices: Sequence[int]) -> Iterator[None]:
        speech = [self._speech[index] for index in indices]
        pauses = [torch.from_numpy(pause_frames(each, self._encoder.frame_seconds)) for each in speech]
        done = dict.fromkeys(self._layers, 0)  # A pass may take its stretches together or one by one.
        thread = threading.get_ident()

        def listen(layer: int, _: nn.Module, inputs: object, output: Any) -> None:
            if threading.get_ident() != thread:  # Another caller's pass through the same model.
                return
            for frames in self._encoder.rows(output, speech[done[layer] :]):
                self.heard[indices[done[layer]]][layer] = self._steps(frames, pauses[done[layer]])
                done[layer] += 1
            if layer == self._last:
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for layer in self._layers:
                block = self._encoder.blocks[layer - 1]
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
        size = min(len(spoken), max(1, round(STEP_SECONDS / self._encoder.frame_seconds)))
        return spoken[: len(spoken) // size * size].unflatten(0, (-1, size)).mean(1)
