"""Qwen3-ASR's audio encoder. Importing this imports transformers."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from fangyan.identification.encoders import Encoder, Tap
from fangyan.models.family import Samples
from fangyan.qwen.engine import QwenEngine
from fangyan.qwen.network import audio_tokens, embed, features


class QwenEncoder(Encoder):
    engine: QwenEngine
    frame_seconds = 1 / audio_tokens(100)

    def __init__(self, engine: QwenEngine) -> None:
        self.engine, self.blocks = engine, engine.network.model.audio_tower.layers

    def run(self, speech: Sequence[Samples], tap: Tap) -> None:
        size = self.engine.placement.batch_clips if self.engine.placement.pads else 1
        for first in range(0, len(speech), size):
            batch = range(len(speech))[first : first + size]
            with tap(batch):
                embed(self.engine.network, (), [features(speech[index]) for index in batch], ())

    def rows(self, output: Any, speech: Sequence[Samples]) -> Iterable[Tensor]:
        """A batch's frames lie end to end, with no padding."""
        if len(speech) == 1:
            return output[:1]
        return output[0].split([audio_tokens(len(features(each))) for each in speech])
