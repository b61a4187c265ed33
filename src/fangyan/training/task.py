"""What the trainer asks of a model family. Sampling, audio, LoRA, freezing and checkpoints are its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from fangyan.audio import Samples
from fangyan.corpus.clip import Clip
from fangyan.models.interface import SpeechModel
from fangyan.runtime.placement import Placement

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class TrainingData:
    """What a task may need of the data to build its model. Texts are clean, and durations known."""

    training: Sequence[Clip]
    validation: Sequence[Clip]

    @property
    def labels(self) -> list[str]:
        return sorted({clip.dialect for clip in self.training if clip.dialect})


@dataclass(frozen=True)
class Sample:
    """One clip, or several joined, after any change to its sound."""

    samples: Samples
    text: str  # Empty if the clip has none.
    dialect: str | None
    spans: Sequence[tuple[float, float, str]]  # The start, end and text of each clip in it.


class Examples(ABC):
    """Turns samples into tensors. It is sent to the workers, so it holds no weights."""

    max_seconds: float = 30.0

    def unfit(self, clip: Clip) -> str | None:
        """Why the clip cannot be learnt from, in words that are the same for all such clips."""
        return None if clip.text else "no text"

    @abstractmethod
    def example(
        self, sample: Sample, augment: Callable[[Tensor], Tensor], rng: np.random.Generator | None
    ) -> Any:
        """`augment` applies SpecAugment to (frames, bands). `rng` is None in validation."""

    @abstractmethod
    def collate(self, examples: Sequence[Any]) -> Tensors:
        """A padded batch. Its entry `tokens` (examples,) counts the targets that each loss is summed over."""


class Task(ABC):
    model: nn.Module  # On the CPU. The trainer moves it, adds LoRA in place, and merges that before `save`.
    examples: Examples
    dither = 0.0  # Of its filterbank. A resumed run sets the one that it began with.
    base_files: Sequence[Path] = ()  # What the starting weights were read from.
    # Rows of tables, by parameter name, that the base model never learnt. They are trained under LoRA too.
    new_rows: Mapping[str, Sequence[int]] = {}

    @abstractmethod
    def losses(self, batch: Tensors, rng: np.random.Generator | None) -> Tensors:
        """Each loss summed within each example: (examples,). `loss` is minimised, and the rest are logged.

        The trainer divides by the tokens of the whole update, over every process and pass. `rng` is in the
        same state for all of those, and is None in validation. Autocast is already on.
        """

    @abstractmethod
    def speech_model(self, placement: Placement) -> SpeechModel:
        """Decodes with the model as it now is, for validation."""

    @abstractmethod
    def save(self, folder: Path, record: Mapping[str, Any]) -> None:
        """Fill an empty folder with files that `fangyan.load` opens. `record` says how the model was made."""
