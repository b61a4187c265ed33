"""The one interface through which every model is run, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from torch import Tensor, nn

from fangyan.audio import Samples
from fangyan.nn.encoder_context import EncoderCache
from fangyan.options import HotwordMethod, Options, Search
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis


@dataclass(frozen=True)
class Abilities:
    """What a model can do. Code outside a family asks this, and never which family it has."""

    searches: tuple[Search, ...]  # The default comes first. A model that writes no text has none.
    dialects: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()  # The codes that may be forced.
    hotword_methods: tuple[HotwordMethod, ...] = ()
    takes_prompt: bool = False  # Any text before the speech steers it, as to written Cantonese.
    times_words: bool = False  # It tells when each word was spoken, so a script can be aligned.
    streams: bool = False  # Its encoder is causal, and it has a CTC head for partial results.
    mixes_scripts: bool = False  # It writes traditional forms among simplified ones.
    max_seconds: float = 30.0  # Longer speech is cut at its quietest point.


@dataclass(frozen=True)
class DialectResult:
    """The dialect of one speech segment, found without decoding any text."""

    dialect_probabilities: Mapping[str, float] | None
    region: str | None = None


@dataclass(frozen=True)
class Decoded:
    """The result for one speech segment. Times are seconds from its start."""

    hypothesis: Hypothesis
    pieces: Sequence[bytes]  # What each token spells, in UTF-8.
    times: Sequence[TokenTime] | None = None
    region: str | None = None
    dialect_probabilities: Mapping[str, float] | None = None
    language: str | None = None
    prompt: str = ""  # The user's text, if the model was shown it.
    style_prompt: str = ""  # The family's own prompt, likewise.
    doubted: Sequence[tuple[float, float]] = ()  # Where another language is spoken, or the decoder looped.

    @property
    def text(self) -> str:
        return b"".join(self.pieces).decode(errors="ignore")


class SpeechModel(Protocol):
    """An encoder with, optionally, a CTC head and a decoder. Each method takes one batch.

    Batching, retries and the coverage check are the caller's work, and the same for all models.
    """

    abilities: Abilities
    placement: Placement
    encoder_blocks: nn.ModuleList  # Identifiers listen to their outputs.
    frame_seconds: float  # The step of the encoder's output.

    def input_frames(self, samples: int, options: Options) -> int:
        """How much of a batch a segment of so many samples takes up, in frames of 10 ms."""

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        """The encoder's input (frames, bands). Only a model that pads to a window heeds `full_window`."""

    def encode(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Each segment's encoder output (frames, width)."""

    def split_block_output(self, output: Any, speech: Sequence[Samples]) -> Iterable[Tensor]:
        """An encoder block's output for a batch, segment by segment."""

    def classify(
        self, speech: Sequence[Samples], states: Sequence[Tensor], options: Options
    ) -> list[DialectResult]:
        """The dialect that `decode` would give each segment, from its encoder output. No search is run."""

    def prepare(self, options: Options) -> tuple[str, ...]:
        """Refuse options that it cannot honour, and compile the hotwords. Gives those it cannot write."""

    def decode(
        self,
        speech: Sequence[Samples],
        states: Sequence[Tensor],
        options: Options,
        break_loops: bool = False,
        dialects: Sequence[str] = (),
    ) -> list[Decoded]:
        """Everything that follows the encoder.

        A hypothesis that loops comes back marked as stuck, unless `break_loops` forbids repetition.
        `dialects` are an identifier's labels, for a model that writes better when it is told.
        """


class StreamingModel(SpeechModel, Protocol):
    """What a model also has if its abilities say that it streams."""

    def encode_chunks(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> Sequence[Tensor]:
        """Go on with several utterances, and give each one's new encoder output."""

    def ctc_log_probs(self, states: Tensor) -> Tensor: ...

    def spell(self, token: int) -> bytes: ...


class Checkpoint(Protocol):
    """A model's folder, opened without reading its weights."""

    files: tuple[Path, ...]  # Every file on which the network depends.
    encoder_depth: int
    objective: Literal["ctc-attention", "chat"]  # How it is trained.
    training_settings: frozenset[str]  # The optional training settings that apply to it.

    def load(self, placement: Placement) -> SpeechModel:
        """Read the weights, and derive their int8 form if the placement asks for it."""

    def variant(self, tuned: Mapping[str, Tensor], files: Sequence[Path], dither: bool) -> Checkpoint:
        """As an identifier knew it: with the tensors `tuned` from `files`, and with or without dither.

        It is the same object if that changes nothing.
        """
