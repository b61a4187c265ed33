"""What the pipeline asks of a model, whatever runs it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from fangyan.models.family import Samples
from fangyan.recognition.options import Options
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis

# Entered around each encoder pass, with the indices of the stretches that it takes.
Watch = Callable[[Sequence[int]], AbstractContextManager[object]]


@dataclass(frozen=True)
class Named:
    """The dialect of one stretch of speech, found without decoding any text."""

    dialect_probabilities: Mapping[str, float] | None
    region: str | None = None


@dataclass(frozen=True)
class Decoded:
    """The result for one stretch of speech."""

    hypothesis: Hypothesis
    pieces: Sequence[bytes]  # What each token spells, in UTF-8.
    times: Sequence[TokenTime] | None = None  # For each token, in seconds from the start of the stretch.
    region: str | None = None
    dialect_probabilities: Mapping[str, float] | None = None


class Namer(Protocol):
    """Names dialects: a model with labels of its own, or trained identifiers."""

    @property
    def placement(self) -> Placement: ...

    @property
    def dialects(self) -> tuple[str, ...]: ...

    @property
    def max_seconds(self) -> float: ...

    def name_dialects(self, speech: Sequence[Samples], options: Options) -> list[Named]:
        """A result for each stretch, which lasts from 0.1 s to `max_seconds`. No search is run."""


class SpeechEngine(Namer, Protocol):
    @property
    def searches(self) -> tuple[str, ...]:
        """None, if the model writes no text."""

    @property
    def hotword_methods(self) -> tuple[str, ...]: ...

    def decode(
        self, speech: Sequence[Samples], options: Options, watch: Watch = nullcontext
    ) -> list[Decoded]:
        """A result for each stretch, with the dialect that `name_dialects` would give."""
