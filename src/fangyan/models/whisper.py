"""Whisper, in the transformers layout: its files, its window and its search."""

import json
import math
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.features import log_mel
from fangyan.dialects import CANTONESE_LABEL
from fangyan.languages import AUTO, CANTONESE, CHINESE, is_chinese, language_code
from fangyan.models.catalogue import CATALOGUE
from fangyan.models.checkpoint import NetworkCheckpoint, open_stored
from fangyan.models.digests import file_digest
from fangyan.models.family import Adaptation, DecoderPrefix, Family, Request
from fangyan.models.stored import Description
from fangyan.models.weights import (
    Weights,
    decoder_attention,
    feed_forward,
    read_settings,
    read_tensors,
    weight_files,
    within,
)
from fangyan.models.whisper_languages import Spans, detect_languages
from fangyan.nn.cache import KVCache
from fangyan.nn.config import DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.nn.whisper import WhisperEncoder
from fangyan.search.beam import BeamRules
from fangyan.search.time_tokens import TimeTokens
from fangyan.text.vocabulary import ByteVocabulary, Vocabulary

_LANGUAGE = re.compile(r"<\|([a-z]{2,3})\|>")
# Seconds of silence after the speech, for the weights that were measured to lose nothing by a short window.
_MEASURED_PADDING = {CATALOGUE["whisper-small"].files["model.safetensors"]: 6.0}
_ENGLISH_VOCABULARY = 51_864
_TOKENS_PER_SECOND = 25  # Fast speech in rare characters, which take three tokens each.
LONGEST_UNTIMED_SECONDS = 12
# Left to itself, Whisper translates Cantonese into Mandarin. This holds the commonest words that differ.
CANTONESE_PROMPT = "噉我哋而家就講吓呢啲嘢啦，佢話唔係喺嗰度嘅，冇乜所謂㗎，你睇咗未呀？"


@dataclass(frozen=True)
class WhisperSettings:
    suppressed: Sequence[int] = ()
    suppressed_first: Sequence[int] = ()
    alignment_heads: Sequence[Sequence[int]] = ()
    padding_seconds: float | None = None  # None: always the full window.
    language: str = CHINESE  # The one after whose token it was fine-tuned.
    is_multilingual: bool = True  # False: it writes English, with no tokens for the language or the task.


class Whisper(Family):
    name = "whisper"
    frame_seconds = 0.02
    time_shift = 0.04  # Attention turns to a syllable just before it sounds.
    encoder = WhisperEncoder
    default_search = "attention"
    takes_prompt = mixes_scripts = writes_punctuation = True
    training_settings = Family.training_settings | {"padding_seconds"}
    frozen_modules = ("encoder.stem.positions",)  # Fixed sinusoids.
    label_smoothing = 0.0  # It would flatten what Whisper knows of 50,000 tokens that the data never uses.

    vocabulary: ByteVocabulary

    def __init__(
        self,
        config: NetworkConfig,
        vocabulary: ByteVocabulary,
        settings: WhisperSettings,
        is_general: bool = False,
    ) -> None:
        """A general model tells languages apart and writes time tokens. Fine-tuning keeps up neither."""
        self.config, self.vocabulary, self.settings = config, vocabulary, settings
        assert config.decoder
        self._is_general, self._positions = is_general, config.decoder.positions
        self._language_tokens = {
            match[1]: token
            for token in vocabulary.specials()
            if (match := _LANGUAGE.fullmatch(vocabulary.names[token]))
        }
        self.languages = (
            tuple(dict.fromkeys([*self._language_tokens, CANTONESE])) if settings.is_multilingual else ("en",)
        )
        own = settings.language if settings.language in self._language_tokens else CHINESE
        task = [own, "transcribe"] if settings.is_multilingual else []
        self.prefix = tuple(
            vocabulary.id(f"<|{name}|>") for name in ("startoftranscript", *task, "notimestamps")
        )
        end = vocabulary.id(vocabulary.END)
        self.rules = BeamRules(
            width=5,
            end=end,
            suppressed=tuple({*settings.suppressed, *vocabulary.specials()} - {end}),
            suppressed_first=tuple(settings.suppressed_first),
            length_penalty=partial(max, 1),
            refill=True,
            # In a short window, waiting lets the penalty reward a hypothesis that says everything again.
            early_stopping=settings.padding_seconds is not None,
            min_length=_min_length,
            time_tokens=TimeTokens(self.prefix[-1] + 1, end),
        )
        layers, heads = config.decoder.layers, config.decoder.heads
        self.alignment_heads = tuple((layer, head) for layer, head in settings.alignment_heads) or tuple(
            (layer, head) for layer in range(layers // 2, layers) for head in range(heads)
        )

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        silence = self.window(len(samples), full_window) - len(samples)
        return log_mel(np.pad(samples, (0, silence)), self.config.encoder.bands)

    def window(self, samples: int, full_window: bool) -> int:
        window = round(self.config.encoder.positions * self.frame_seconds * SAMPLE_RATE)
        if self.settings.padding_seconds is not None and not full_window:
            # Whole seconds: kernels are compiled for each new length.
            window = min(window, round(samples / SAMPLE_RATE + self.settings.padding_seconds) * SAMPLE_RATE)
        return window

    def token_limit(self, frames: int, seconds: float) -> int:
        return min(self._positions - len(self.prefix), math.ceil(_TOKENS_PER_SECOND * (seconds + 1)))

    def build_prefix(
        self, decoder: Decoder | None, cache: KVCache, requests: Sequence[Request]
    ) -> list[DecoderPrefix]:
        detected: list[tuple[str, Spans]] = [(self.settings.language, ())] * len(requests)
        if decoder and self._is_general and any(each.language == AUTO for each in requests):
            speech = [each.samples for each in requests]
            detected = detect_languages(decoder, cache, self.prefix[0], self._language_tokens, speech)
        return [
            self._prefix(request, *(found if request.language == AUTO else (request.language, ())))
            for request, found in zip(requests, detected, strict=True)
        ]

    def adapted(self, to: Adaptation) -> Self:
        """Bytes spell everything, but the search must no longer forbid a token that the targets use."""
        targets, settings = list(map(self.vocabulary.encode, to.texts)), self.settings
        settings = replace(
            settings,
            suppressed=sorted(set(settings.suppressed).difference(*targets)),
            suppressed_first=sorted(set(settings.suppressed_first) - {tokens[0] for tokens in targets}),
            padding_seconds=to.padding_seconds or settings.padding_seconds,
        )
        return type(self)(to.config, self.vocabulary, settings)

    def store(self, folder: Path) -> Description:
        for path in self.vocabulary.files:
            shutil.copyfile(path, folder / path.name)
        return {"settings": asdict(self.settings)}

    @classmethod
    def restore(cls, folder: Path, config: NetworkConfig, description: Description) -> Self:
        vocabulary = ByteVocabulary(folder, config.vocabulary)
        return cls(config, vocabulary, WhisperSettings(**description["settings"]))

    def _prefix(self, request: Request, language: str, foreign: Spans) -> DecoderPrefix:
        if language == CHINESE and request.dialect == CANTONESE_LABEL:
            language = CANTONESE
        prefix = list(self.prefix)
        # A fine-tuned model was taught its own way to write Chinese, after its own token.
        is_own = not self._is_general and is_chinese(language) and is_chinese(self.settings.language)
        if self.settings.is_multilingual and not is_own:
            prefix[1] = self._language_tokens.get(language, self._language_tokens[CHINESE])
        prompt, style = request.prompt or "", ""
        if language == CANTONESE and self._is_general and request.prompt != "":
            style = CANTONESE_PROMPT
        shown = self.vocabulary.encode(f" {style}") if style else []
        if prompt:  # Half of the decoder's positions are for prompts.
            room = self._positions // 2 - 1 - len(shown)
            shown += self.vocabulary.encode(prompt if style else f" {prompt}")[-room:]
        is_timed = self._is_general and len(request.samples) > LONGEST_UNTIMED_SECONDS * SAMPLE_RATE
        if is_timed:
            prefix.pop()
        if shown:
            prefix[:0] = [self.vocabulary.id("<|startofprev|>"), *shown]
        return DecoderPrefix(
            tuple(prefix),
            language=language,
            prompt=prompt,
            style_prompt=style,
            is_timed=is_timed,
            foreign=foreign,
        )


def _min_length(limit: int) -> float:
    """Two tokens for each second after the fourth. In a shorter clip, waiting invents text."""
    return 2 * (limit / _TOKENS_PER_SECOND - 5)


_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "out_proj")
_FEED_FORWARD = feed_forward("feed_forward", "final_layer_norm", "fc1", "fc2")
_ENCODER_BLOCK = {
    "norm": "self_attn_layer_norm",
    "qkv": tuple(f"self_attn.{name}" for name in _PROJECTIONS[:3]),
    "out": "self_attn.out_proj",
    **_FEED_FORWARD,
}
_DECODER_BLOCK = {
    "own.norm": "self_attn_layer_norm",
    "cross.norm": "encoder_attn_layer_norm",
    **decoder_attention("self_attn", "encoder_attn", _PROJECTIONS),
    **_FEED_FORWARD,
}
_NAMES = {
    **within(
        "encoder.stem", "model.encoder", {"first": "conv1", "second": "conv2", "positions": "embed_positions"}
    ),
    **within("encoder.blocks.{}", "model.encoder.layers.{}", _ENCODER_BLOCK),
    "encoder.norm": "model.encoder.layer_norm",
    **within("decoder", "model.decoder", {"embedding": "embed_tokens", "output": "embed_tokens"}),
    **within("decoder", "model.decoder", {"positions": "embed_positions", "norm": "layer_norm"}),
    **within("decoder.blocks.{}", "model.decoder.layers.{}", _DECODER_BLOCK),
}


def open_checkpoint(folder: Path, description: Description | None) -> NetworkCheckpoint:
    if description:
        return open_stored(folder, description, Whisper)
    files, sizes = weight_files(folder), json.loads((folder / "config.json").read_bytes())
    config, generation = _config(sizes), read_settings(folder / "generation_config.json")
    vocabulary = ByteVocabulary(folder, config.vocabulary)
    is_multilingual = generation.get("is_multilingual", config.vocabulary != _ENGLISH_VOCABULARY)
    language = _configured_language(generation, sizes, vocabulary) if is_multilingual else "en"
    given = sizes | generation  # Older folders keep these settings in config.json.
    settings = WhisperSettings(
        given.get("suppress_tokens") or (),
        given.get("begin_suppress_tokens") or (),
        given.get("alignment_heads") or (),
        _MEASURED_PADDING.get(file_digest(files[0])),
        language or CHINESE,
        is_multilingual,
    )
    family = Whisper(config, vocabulary, settings, is_general=language is None)

    def read() -> dict[str, Tensor]:
        weights = Weights(files[0], read_tensors(files))
        for key in [key for key in weights.tensors if key.endswith("k_proj.weight")]:
            weights.add_zero_bias(key.removesuffix(".weight"))
        stored_output = weights.tensors.get("proj_out.weight")
        is_copy = stored_output is not None and stored_output.equal(
            weights["model.decoder.embed_tokens.weight"]
        )
        return weights.rename(family.network(), _NAMES, ["proj_out.weight"] if is_copy else [])

    return NetworkCheckpoint(family, (*files, folder / "config.json"), read)


def _configured_language(
    generation: dict[str, Any], sizes: dict[str, Any], vocabulary: Vocabulary
) -> str | None:
    """The language that a fine-tuned model's settings force, if they do."""
    if (
        named := language_code((generation.get("language") or "").strip("<|>"))
    ) != AUTO and f"<|{named}|>" in vocabulary.ids:
        return named
    for settings in (generation, sizes):
        token = dict(settings.get("forced_decoder_ids") or ()).get(1)
        # The makers' own config.json forces English, which is no choice of anybody's.
        if (
            token
            and (match := _LANGUAGE.fullmatch(vocabulary.names[token]))
            and (match[1] != "en" or settings is generation)
        ):
            return match[1]
    return None


def _config(sizes: dict[str, Any]) -> NetworkConfig:
    def stack(side: str) -> dict[str, Any]:
        names = {"heads": "attention_heads", "layers": "layers", "hidden": "ffn_dim"}
        return {"width": sizes["d_model"]} | {ours: sizes[f"{side}_{key}"] for ours, key in names.items()}

    return NetworkConfig(
        EncoderConfig(sizes["num_mel_bins"], positions=sizes["max_source_positions"], **stack("encoder")),
        DecoderConfig(
            sizes["vocab_size"],
            activation="gelu",
            positions=sizes["max_target_positions"],
            tied=True,
            **stack("decoder"),
        ),
        ctc=False,
    )
