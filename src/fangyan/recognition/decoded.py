"""What the pipeline asks of a model, whatever runs it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from fangyan.models.family import Samples
from fangyan.recognition.options import Options
from fangyan.results import GapCause
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis

# Entered around each encoder pass, with the indices of the stretches that it takes.
Watch = Callable[[Sequence[int]], AbstractContextManager[object]]
# Gives an identifier's label for each of these stretches, once their encoder pass is over.
Identify = Callable[[Sequence[int]], Sequence[str]]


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
    language: str | None = None
    prompt: str = ""  # The user's text, if the model was shown it.
    doubted: Sequence[tuple[float, float]] = ()  # Seconds in another language, or where the decoder looped.

    style_prompt: str = ""  # The family's own.
    mixes_scripts: bool = False  # Its simplified text may hold traditional forms.

    @property
    def text(self) -> str:
        return b"".join(self.pieces).decode(errors="ignore")


@dataclass(frozen=True)
class Checked:
    """The result for one stretch after the coverage check. Times are seconds from the stretch's start."""

    first: Decoded  # Of the whole stretch, which names its dialect.
    texts: Sequence[tuple[float, float, Decoded]]  # A start, an end and a text, for each change of language.
    gaps: Sequence[tuple[float, float, GapCause]] = ()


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

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes that may be forced."""

    @property
    def follows_text(self) -> bool:
        """Whether it takes a prompt."""

    def decode(
        self,
        speech: Sequence[Samples],
        options: Options,
        watch: Watch = nullcontext,
        identify: Identify | None = None,
    ) -> list[Decoded]:
        """A result for each stretch, with the dialect that `name_dialects` would give."""
