"""What a caller may choose about training an identifier. Importing this does not import torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fangyan.errors import UsageError
from fangyan.options import require_choices

BackEnd = Literal["linear", "tabpfn", "neural"]

MAX_VIEWS = 64
MAX_LABELS = 256
MAX_MODELS = 4


@dataclass(frozen=True)
class NeuralSettings:
    epochs: int = 8
    rate: float = 1e-3
    unfreeze: int = 0  # Encoder layers to train too, counted down from the highest that is read.
    hard_negatives: float = 0.5  # A margin, added in training to the scores of the likeliest wrong labels.
    family_loss: float = 0.2  # This and the next two are weights, beside 1 for the dialect's own loss.
    character_loss: float = 0.1
    unit_loss: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name not in ("epochs", "rate")
            if not 0 <= value < math.inf or not (value or may_be_zero):
                raise UsageError(f"{name} must be {'0 or more' if may_be_zero else 'above 0'}, not {value}.")


@dataclass(frozen=True)
class Settings:
    back_end: BackEnd = "linear"
    layers: Sequence[Sequence[int]] = ()  # For each model, counted from 1. None given: they are chosen.
    group_by: str = "speaker"  # Clips with one value of this field stay in one fold.
    folds: int = 5
    views: int | None = None  # Changed views of each clip. None: more for rare labels.
    neural: NeuralSettings = field(default_factory=NeuralSettings)

    def __post_init__(self) -> None:
        require_choices(self)
        if not 2 <= self.folds <= 20:
            raise UsageError(f"The number of folds must be from 2 to 20, not {self.folds}.")
        if not 0 <= (self.views or 0) <= MAX_VIEWS:
            raise UsageError(f"The number of views must be from 0 to {MAX_VIEWS}, not {self.views}.")
        if self.back_end != "neural" and self.neural != NeuralSettings():
            raise UsageError("Epochs, rate, unfreezing and losses apply to --back-end neural only.")
