"""What sets one model family apart, beyond its network: features, prefix and search rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fangyan.audio.features import fbank
from fangyan.languages import AUTO, CANTONESE, CHINESE
from fangyan.nn.cache import DecoderCache
from fangyan.nn.config import NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.search.beam import BeamRules
from fangyan.text.vocabulary import Vocabulary

Samples = NDArray[np.float32]  # One channel at 16 kHz, from -1 to 1.


@dataclass(frozen=True, eq=False)
class Request:
    """One clip, and what is asked of its text."""

    samples: Samples
    dialect: str | None = None  # Forced, or named by an identifier.
    language: str = AUTO
    prompt: str | None = None  # None leaves a family free to use its own, and "" forbids that too.


@dataclass(frozen=True)
class Opening:
    """The tokens that go before a clip's text, and what choosing them told of its dialect."""

    prefix: tuple[int, ...]
    region: str | None = None
    dialect_probabilities: Mapping[str, float] | None = None
    language: str | None = None
    prompt: str = ""  # The user's text, if the prefix shows it to the model,
    style_prompt: str = ""  # and the family's own.
    is_timed: bool = False  # The prefix asks for time tokens.
    foreign: tuple[tuple[float, float], ...] = ()  # Seconds that are clearly in another language.


class Family(ABC):
    name: ClassVar[str]
    transcribes: ClassVar[bool] = True  # False: it only names dialects.
    default_search: ClassVar[str] = "attention"
    max_seconds: ClassVar[float] = 30.0  # Longer speech is cut at its quietest point.
    frame_seconds: ClassVar[float] = 0.04  # Of encoder output.
    time_shift: ClassVar[float] = 0.0  # Added to aligned times.

    config: NetworkConfig
    vocabulary: Vocabulary
    rules: BeamRules
    dialects: tuple[str, ...] = ()
    alignment_heads: tuple[tuple[int, int], ...] = ()  # (layer, head), for a family without CTC.
    ctc_suppressed: tuple[int, ...] = ()
    takes_prompt = False  # It was trained to read hotwords in its prefix.
    languages: tuple[str, ...] = (CHINESE, CANTONESE, "en")  # The codes that may be forced.
    mixes_scripts: ClassVar[bool] = False  # It writes traditional forms among simplified ones.
    follows_text: ClassVar[bool] = False  # Any text in its prefix steers it, as to written Cantonese.

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        """(frames, bands). Only a family that pads to a window heeds `full_window`."""
        return fbank(samples)

    def window(self, samples: int, full_window: bool) -> int:
        """How many samples the encoder is shown, with any silence that is added."""
        return samples

    def token_limit(self, frames: int, seconds: float) -> int:
        """The most tokens that the decoder may write."""
        return frames

    def prompted(self, prefix: Sequence[int], prompt: Sequence[int]) -> tuple[int, ...]:
        """The prefix with hotwords' tokens in it, if the model takes them."""
        return tuple(prefix)

    @abstractmethod
    def open(self, decoder: Decoder, cache: DecoderCache, requests: Sequence[Request]) -> list[Opening]:
        """An opening for each clip in the cache."""


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder, opened without reading its weights."""

    family: Family
    files: tuple[Path, ...]  # Every file on which the network depends.
    read: Callable[[], dict[str, Tensor]]  # The state of `Network(family.config)`, in float32.
