"""One utterance of a stream, from its first samples to its result."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from fangyan.audio import Samples
from fangyan.audio.features import HOP, WINDOW
from fangyan.audio.speech import Span
from fangyan.errors import ModelError
from fangyan.nn.encoder_context import EncoderCache
from fangyan.nn.layers import Subsampling
from fangyan.recognition.coverage import CheckedSegment

_STEP = Subsampling.STRIDE * HOP  # Samples from one encoder frame to the next,
_REACH = Subsampling.CONTEXT * HOP + WINDOW  # and those that each one reads.


def samples_for(frames: int) -> int:
    return (frames - 1) * _STEP + _REACH


@dataclass(eq=False)
class Utterance:
    span: Span  # Replaced by longer ones with the same start.
    cache: EncoderCache | None  # None for a model that waits for the end.
    ended: bool = False
    states: list[Tensor] = field(default_factory=list)  # Encoder output, as it came.
    # The likeliest CTC token of each frame, and its log-probability.
    path: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
    path_score: float = 0.0
    shown: str = ""  # The text of the last partial result.
    result: CheckedSegment | None = None
    error: ModelError | None = None

    @property
    def encoded(self) -> int:
        """Frames."""
        return self.cache.length if self.cache else 0

    def waiting(self) -> Samples:
        """The samples to encode next: whole chunks, and after the end whatever is left."""
        if self.cache is not None:
            frames = (len(self.span.samples) - _REACH) // _STEP + 1
            if not self.ended:
                frames -= frames % self.cache.chunk
            if frames > self.encoded:
                return self.span.samples[self.encoded * _STEP : samples_for(frames)]
        return self.span.samples[:0]
