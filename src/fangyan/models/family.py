"""What sets apart one family of models that are built from fangyan's own layers."""

import json
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from torch import Tensor

from fangyan.audio import Samples
from fangyan.audio.features import fbank
from fangyan.errors import ModelError
from fangyan.languages import AUTO, CANTONESE, CHINESE
from fangyan.models.stored import Description, write_json
from fangyan.nn.cache import KVCache
from fangyan.nn.config import EncoderConfig, NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.nn.empty import empty_weights
from fangyan.nn.network import Encoder, Network
from fangyan.options import Search
from fangyan.search.beam import BeamRules
from fangyan.text.vocabulary import Vocabulary

_NAMES = "vocabulary.json"


@dataclass(frozen=True, eq=False)
class Request:
    """One speech segment, and what is asked of its text."""

    samples: Samples
    dialect: str | None = None  # Forced, or named by an identifier.
    language: str = AUTO
    prompt: str | None = None  # None leaves a family free to use its own, and "" forbids that too.


@dataclass(frozen=True)
class DecoderPrefix:
    """The tokens that go before a segment's text, and what choosing them told of its dialect."""

    tokens: tuple[int, ...]
    region: str | None = None
    dialect_probabilities: Mapping[str, float] | None = None
    language: str | None = None
    prompt: str = ""  # The user's text, if the prefix shows it to the model,
    style_prompt: str = ""  # and the family's own.
    is_timed: bool = False  # The prefix asks for time tokens.
    foreign: tuple[tuple[float, float], ...] = ()  # Seconds that are clearly in another language.


@dataclass(frozen=True)
class Adaptation:
    """What a model is about to learn. The vocabulary already spells the texts."""

    config: NetworkConfig
    vocabulary: Vocabulary
    labels: Sequence[str]
    texts: Sequence[str] = ()
    padding_seconds: float | None = None


@dataclass(frozen=True)
class Lesson:
    """One training example, as far as the decoder's target depends on it."""

    text: str
    dialect: str | None
    spans: Sequence[tuple[float, float, str]]  # The start, end and text of each clip that was joined.
    hotwords: Sequence[Sequence[int]]  # For the prefix.
    dialect_weight: float
    timestamps: float  # The chance that time tokens are to be written.
    rng: np.random.Generator | None  # None in validation.


@dataclass
class Target:
    """What the decoder reads in training, and how much its prediction of each token counts."""

    tokens: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    # The place of the region token, and all the tokens that would be right there.
    region: tuple[int, Sequence[int]] | None = None

    def add(self, tokens: Sequence[int], weight: float = 1.0) -> Target:
        self.tokens += tokens
        self.weights += [weight] * len(tokens)
        return self


class Family:
    """An encoder, features and a vocabulary, and for a model with a decoder its prefix and search rules.

    The defaults describe a model that has only a CTC head and reads filterbanks.
    """

    name: ClassVar[str]  # Its key in the registry.
    encoder: ClassVar[type[Encoder]]
    encoder_config: ClassVar[type[EncoderConfig]] = EncoderConfig
    default_search: ClassVar[Search] = "ctc-greedy"
    max_seconds: ClassVar[float] = 30.0
    frame_seconds: ClassVar[float] = 0.04  # The step of the encoder's output.
    time_shift: ClassVar[float] = 0.0  # Seconds to add to aligned times.
    takes_prompt: ClassVar[bool] = False
    mixes_scripts: ClassVar[bool] = False
    transcribes = True
    dialects: tuple[str, ...] = ()
    languages: tuple[str, ...] = (CHINESE, CANTONESE, "en")
    dither = 0.0  # That of the filterbank on which the model was trained.
    ctc_suppressed: tuple[int, ...] = ()

    # With a decoder.
    rules: BeamRules
    prefix: tuple[int, ...] = ()
    alignment_heads: tuple[tuple[int, int], ...] = ()  # (layer, head), for a family without CTC.
    takes_hotword_prompt = False

    # For training.
    training_settings: ClassVar[frozenset[str]] = frozenset({"dropout", "augmentation.spec_augment"})
    frozen_modules: ClassVar[tuple[str, ...]] = ()
    label_smoothing: ClassVar[float] = 0.1
    writes_punctuation: ClassVar[bool] = False
    label_tokens: Mapping[int, str] = {}  # The dialect that each of these tokens names.

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary

    def network(self, state: Mapping[str, Tensor] | None = None) -> Network:
        """A network for inference that uses the tensors as they are. Without them it takes no memory."""
        with empty_weights():
            network = Network(self.config, self.encoder)
        return network if state is None else network.assign(state)

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        return fbank(samples, self.dither)

    def window(self, samples: int, full_window: bool) -> int:
        """How many samples the encoder is shown, with any silence that is added."""
        return samples

    def token_limit(self, frames: int, seconds: float) -> int:
        """The most tokens that the decoder may write."""
        return frames

    def build_prefix(
        self, decoder: Decoder | None, cache: KVCache, requests: Sequence[Request]
    ) -> list[DecoderPrefix]:
        """A prefix for each segment. By default it is fixed, and the model cannot tell the language."""
        return [
            DecoderPrefix(self.prefix, language=None if each.language == AUTO else each.language)
            for each in requests
        ]

    def with_hotwords(self, prefix: Sequence[int], hotwords: Sequence[int]) -> tuple[int, ...]:
        """The prefix with the hotwords' tokens in it, if the model takes them."""
        return tuple(prefix)

    def without_dither(self) -> Self:
        plain = copy(self)
        plain.dither = 0.0
        return plain

    def adapted(self, to: Adaptation) -> Self:
        """The family as it will be once it is trained."""
        return type(self)(to.config, to.vocabulary)

    def target(self, lesson: Lesson) -> Target:
        """The prefix is given and not learnt, so that a model does not come to call everything Chinese."""
        return Target().add(self.prefix, 0).add(self.vocabulary.encode(lesson.text))

    def store(self, folder: Path) -> Description:
        """Write the vocabulary into a trained model's folder, and give the settings that `restore` needs."""
        write_json(folder / _NAMES, self.vocabulary.names)
        return {}

    @classmethod
    def restore(cls, folder: Path, config: NetworkConfig, description: Description) -> Self:
        return cls(config, Vocabulary(stored_names(folder, config)))


def stored_names(folder: Path, config: NetworkConfig) -> list[str]:
    if len(names := json.loads((folder / _NAMES).read_bytes())) != config.vocabulary:
        raise ModelError(
            f"{folder / _NAMES} lists {len(names)} tokens, but the model has {config.vocabulary}."
        )
    return names
