"""What every search returns, and the check on what goes in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from fangyan.errors import ModelError

OTHERS = -1  # In a step, the most that any token not named there can have.


@dataclass(frozen=True, slots=True)
class Hypothesis:
    tokens: tuple[int, ...]  # Text only: no prefix and no end token.
    score: float  # Log-probability of the tokens and of ending there.
    stuck: bool = False  # The decoder looped or ran out of room, and was stopped.
    bonus: float = 0.0  # Earned by hotwords. It helps to choose a hypothesis, and adds no confidence.
    # From the attention beam: the log-probabilities that were on offer for each token, then for the end.
    steps: tuple[Mapping[int, float], ...] = field(default=(), repr=False, compare=False)

    @property
    def total(self) -> float:
        return self.score + self.bonus

    @property
    def confidence(self) -> float:
        """The geometric mean of the probabilities."""
        return math.exp(min(self.score, 0) / (len(self.tokens) + 1))


def log_probabilities(logits: Tensor) -> Tensor:
    """Normalise in float32. Every score passes through here, so an overflow never becomes text."""
    log_probs = logits.float().log_softmax(-1)
    # One infinite or undefined logit spoils its whole row, so one column tells.
    if not log_probs[..., 0].isfinite().all():
        raise ModelError(
            f"The model's scores overflowed in {str(logits.dtype).removeprefix('torch.')}, or its weights "
            "are damaged. Try a wider precision: bfloat16 or float32."
        )
    return log_probs
