"""Dolphin-CN-Dialect: its files, its prefix, and the dialects that its region tokens stand for."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch

from fangyan.dialects import CANTONESE_LABEL, MANDARIN
from fangyan.errors import DataError, ModelError
from fangyan.languages import AUTO, CANTONESE, CHINESE
from fangyan.models.checkpoint import NetworkCheckpoint, open_stored
from fangyan.models.family import Adaptation, DecoderPrefix, Family, Lesson, Request, Target, stored_names
from fangyan.models.pickles import read_pickle
from fangyan.models.stored import Description
from fangyan.models.weights import NameTable, Weights, decoder_attention, feed_forward, within
from fangyan.nn.branchformer import BranchformerEncoder
from fangyan.nn.cache import KVCache
from fangyan.nn.config import ContextConfig, DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.search.beam import BeamRules
from fangyan.search.ctc import BLANK
from fangyan.search.hypothesis import log_probabilities
from fangyan.search.tree import feed_trees
from fangyan.text.encoding import WIDE
from fangyan.text.vocabulary import Vocabulary, read_units
from fangyan.yaml_text import load_yaml, read_yaml_bytes

_REGIONS_OF_LABEL = {
    MANDARIN: ("CN",),
    "cantonese": ("GUANGDONG",),
    "changsha": ("HUNAN",),
    "dongbei": ("LIAONING", "JILIN", "HEILONGJIANG"),
    "minnan": ("MINNAN", "FUJIAN"),
    "nanjing": ("JIANGSU",),
    "shan1xi": ("SHANXI",),
    "shan3xi": ("SHAANXI",),
    "taiwan": ("TW",),
    "wuhan": ("HUBEI",),
    "wuyu": ("WU", "SHANGHAI", "WENZHOU"),
}
_NAMESAKES = (
    "ANHUI BEIJING GANSU GUANGXI GUIZHOU HEBEI HENAN NEIMENGGU NINGXIA SHANDONG SICHUAN TIANJIN YUNNAN"
)
REGIONS = {region: label for label, regions in _REGIONS_OF_LABEL.items() for region in regions} | {
    region: region.lower() for region in _NAMESAKES.split()
}

PROMPT_BRACKETS = ("<PROMPT_START>", "<PROMPT_END>")
TIME_TOKEN = re.compile(r"<(\d+\.\d\d)>")
SPARE_REGION = "<DIALECT_RES_"
NO_REGION = "<CN>"  # Fills the region's place in a model that was trained without labels.


class Dolphin(Family):
    name = "dolphin"
    encoder = BranchformerEncoder
    default_search = "rescore"
    training_settings = Family.training_settings | {"hotwords", "loss.timestamps"}

    def __init__(
        self,
        config: NetworkConfig,
        vocabulary: Vocabulary,
        regions: Mapping[str, str] = REGIONS,
        dither: float = 0.0,
    ) -> None:
        """`regions` gives the label for each region token, by its name without the brackets.

        `dither` is that of the filterbank on which the model was trained.
        """
        self.config, self.vocabulary, self.dither = config, vocabulary, dither
        self.regions = {name: label for name, label in regions.items() if f"<{name}>" in vocabulary.ids}
        self.dialects = tuple(sorted(set(self.regions.values())))
        self.label_tokens = {vocabulary.id(f"<{name}>"): label for name, label in self.regions.items()}
        self._times = {
            float(m[1]): vocabulary.ids[m[0]] for m in map(TIME_TOKEN.fullmatch, vocabulary.ids) if m
        }
        self._start, self._chinese, self._english, end, *self._task = map(
            vocabulary.id, ("<sos>", "<zh>", "<en>", "<eos>", "<asr>", "<notimestamp>")
        )
        self._empty_prompt = [vocabulary.id(name) for name in PROMPT_BRACKETS if name in vocabulary.ids]
        self.takes_hotword_prompt = bool(self._empty_prompt)
        specials = vocabulary.specials()
        self.rules = BeamRules(width=10, end=end, suppressed=tuple(each for each in specials if each != end))
        self.ctc_suppressed = tuple(each for each in specials if each != BLANK)

    def build_prefix(
        self, decoder: Decoder | None, cache: KVCache, requests: Sequence[Request]
    ) -> list[DecoderPrefix]:
        if not (self.regions and decoder):
            return [self._prefix(each, False, [[], []]) for each in requests]
        # One pass gives the language, and the region under either language.
        branches = [[self._start, self._chinese], [self._start, self._english]]
        hidden, _, _ = feed_trees(decoder, cache, [branches] * len(cache.memory_lengths))
        log_probs = log_probabilities(decoder.output(hidden))
        is_english = (log_probs[:, 0, self._english] > log_probs[:, 0, self._chinese]).tolist()
        regions = log_probs[:, 1:, list(self.label_tokens)].double().softmax(-1).tolist()
        return list(map(self._prefix, requests, is_english, regions, strict=True))

    def with_hotwords(self, prefix: Sequence[int], hotwords: Sequence[int]) -> tuple[int, ...]:
        return (*prefix[:2], *hotwords, *prefix[2:]) if self.takes_hotword_prompt else tuple(prefix)

    def adapted(self, to: Adaptation) -> Self:
        """Each label that the model lacks takes one of its spare region tokens."""
        new = [label for label in to.labels if label not in self.dialects]
        spare = (name[1:-1] for name in to.vocabulary.names if name.startswith(SPARE_REGION))
        if len(new) > len(free := [name for name in spare if name not in self.regions]):
            raise DataError(
                f"The data has {len(new)} new dialect labels, and the model room for {len(free)}."
            )
        return type(self)(
            to.config, to.vocabulary, self.regions | dict(zip(free, new, strict=False)), self.dither
        )

    def target(self, lesson: Lesson) -> Target:
        rng, encode, target = lesson.rng, self.vocabulary.encode, Target().add([self._start], 0)
        # A prompt model names the dialect without its brackets, and writes the text with them.
        if lesson.hotwords or (self.takes_hotword_prompt and (rng is None or rng.random() < 0.5)):
            opening, closing = self._empty_prompt
            target.add([opening, *(each for phrase in lesson.hotwords for each in phrase), closing], 0)
        target.add(
            [self._chinese if lesson.dialect or re.search(f"[{WIDE}]", lesson.text) else self._english]
        )

        own = [token for token, label in self.label_tokens.items() if label == lesson.dialect]
        # Decoding may follow any of a label's regions, and any region at all if the label is unknown.
        possible = own or list(self.label_tokens) or [self.vocabulary.id(NO_REGION)]
        target.region = (len(target.tokens), own) if own else None
        chosen = possible[0 if rng is None else rng.integers(len(possible))]
        target.add([chosen], lesson.dialect_weight if own else 0).add(self._task[:1])

        if rng is None or rng.random() >= lesson.timestamps:
            return target.add(self._task[1:], 0).add(encode(lesson.text))
        for start, end, words in lesson.spans:
            target.add([self._time_token(start), *encode(words), self._time_token(end)])
        return target

    def store(self, folder: Path) -> Description:
        return {**super().store(folder), "regions": self.regions, "dither": self.dither}

    @classmethod
    def restore(cls, folder: Path, config: NetworkConfig, description: Description) -> Self:
        vocabulary = Vocabulary(stored_names(folder, config))
        return cls(config, vocabulary, description["regions"], float(description.get("dither", 0)))

    def _time_token(self, moment: float) -> int:
        return self._times[min(self._times, key=lambda time: abs(time - moment))]

    def _prefix(
        self, request: Request, sounds_english: bool, probabilities: list[list[float]]
    ) -> DecoderPrefix:
        """`probabilities` are those of the regions after the Chinese token, and after the English one."""
        language, dialect = request.language, request.dialect
        if language == AUTO:
            language = "en" if sounds_english and not dialect else CHINESE
        elif language == CANTONESE and CANTONESE_LABEL in self.dialects:
            dialect = dialect or CANTONESE_LABEL
        is_english = language == "en"
        by_region = dict(zip(self.regions, probabilities[is_english], strict=True))
        allowed = [region for region, label in self.regions.items() if dialect in (None, label)]
        region = max(allowed, key=by_region.__getitem__, default=None)
        tokens = (
            self._english if is_english else self._chinese,
            self.vocabulary.id(f"<{region}>" if region else NO_REGION),
        )
        prefix = (self._start, *self._empty_prompt, *tokens, *self._task)
        if is_english or not region:
            return DecoderPrefix(prefix, region, language=language)
        pooled = dict.fromkeys(self.dialects, 0.0)
        for name, probability in by_region.items():
            pooled[self.regions[name]] += probability
        return DecoderPrefix(prefix, region, pooled, language)


_PROJECTIONS = ("linear_q", "linear_k", "linear_v", "linear_out")
_ENCODER_BLOCK = {
    **feed_forward("before", "norm_ff_macaron", "feed_forward_macaron.w_1", "feed_forward_macaron.w_2"),
    "attention.norm": "norm_mha",
    **within(
        "attention",
        "attn",
        {
            "qkv": _PROJECTIONS[:3],
            "out": "linear_out",
            "position": "linear_pos",
            "content_bias": "pos_bias_u",
            "position_bias": "pos_bias_v",
        },
    ),
    **feed_forward("local", "norm_mlp", "cgmlp.channel_proj1.0", "cgmlp.channel_proj2"),
    "local.gate_norm": "cgmlp.csgu.norm",
    "local.conv": "cgmlp.csgu.conv",
    "merge_conv": "depthwise_conv_fusion",
    "merge": "merge_proj",
    **feed_forward("after", "norm_ff", "feed_forward.w_1", "feed_forward.w_2"),
    "norm": "norm_final",
}
_DECODER_BLOCK = {
    "own.norm": "norm1",
    "cross.norm": "norm2",
    **decoder_attention("self_attn", "src_attn", _PROJECTIONS),
    **feed_forward("feed_forward", "norm3", "feed_forward.w_1", "feed_forward.w_2"),
}
_CONTEXT: NameTable = {
    "embedding": "context_extractor.word_embedding",
    "reader": "context_extractor.sen_rnn",
    "summary": "context_encoder.0",
    "summary_norm": "context_encoder.1",
    "query": "biasing_layer.linear_q",
    "key_value": ("biasing_layer.linear_k", "biasing_layer.linear_v"),
    "out": "biasing_layer.linear_out",
    "mix": "combiner",
    "norm": "norm_aft_combiner",
}
_NAMES = {
    **within("encoder.stem", "encoder.global_cmvn", {"mean": "mean", "inverse_std": "istd"}),
    **within("encoder.stem", "encoder.embed", {"first": "conv.0", "second": "conv.2", "out": "out.0"}),
    **within("encoder.blocks.{}", "encoder.encoders.{}", _ENCODER_BLOCK),
    "encoder.norm": "encoder.after_norm",
    **within("decoder", "decoder", {"embedding": "embed.0", "norm": "after_norm", "output": "output_layer"}),
    **within("decoder.blocks.{}", "decoder.decoders.{}", _DECODER_BLOCK),
    "ctc": "ctc.ctc_lo",
    **within("context", "context_module", _CONTEXT),
}
# Position tables are computed. The makers, too, drop whatever else the hotword module held for training.
_UNUSED = ("encoder.embed.pos_enc.pe", "decoder.embed.1.pe", "context_module.")
# Settings that change the arithmetic but no shape: (section, key, the makers' default, the value built here).
_FIXED_SETTINGS = (
    ("encoder_conf", "use_sdpa", False, True),
    ("encoder_conf", "pos_enc_layer_type", "rel_pos", "rel_pos"),
    ("encoder_conf", "activation_type", "swish", "swish"),
    ("decoder_conf", "activation_type", "relu", "relu"),
    ("decoder_conf", "normalize_before", True, True),
    ("ctc_conf", "ctc_blank_id", BLANK, BLANK),
)


def open_checkpoint(folder: Path, description: Description | None) -> NetworkCheckpoint:
    if description:
        return open_stored(folder, description, Dolphin)
    found = sorted(folder.glob("*.pt"))
    if len(found) != 1:
        raise ModelError(f"{folder} must hold exactly one .pt file, but holds {len(found)}.")
    settings_path = folder / "train.yaml"
    settings = load_yaml(read_yaml_bytes(settings_path), str(settings_path))
    for section, key, default, value in _FIXED_SETTINGS:
        if settings[section].get(key, default) != value:
            raise ModelError(
                f"{settings_path}: only Dolphin CN models are supported, whose {section}.{key} is {value}."
            )
    weights = Weights(found[0], read_pickle(found[0]))
    config = _config(settings, weights)
    vocabulary = _lower_case(Vocabulary(read_units(folder / "units.txt", config.vocabulary)))
    # The makers dither when they recognise too, so the model has never seen a band with no energy.
    dither = float(settings.get("dataset_conf", {}).get("fbank_conf", {}).get("dither", 0))
    family = Dolphin(config, vocabulary, dither=dither)

    def read() -> dict[str, torch.Tensor]:
        return Weights(found[0], read_pickle(found[0])).rename(family.network(), _NAMES, _UNUSED)

    return NetworkCheckpoint(family, (found[0], settings_path), read)


def _lower_case(vocabulary: Vocabulary) -> Vocabulary:
    """The English pieces are in capitals. So are the regions, whose names must stay as they are."""
    specials = set(vocabulary.specials())
    return Vocabulary(
        [name if token in specials else name.lower() for token, name in enumerate(vocabulary.names)]
    )


def _config(settings: dict[str, Any], weights: Weights) -> NetworkConfig:
    encoder, decoder = settings["encoder_conf"], settings["decoder_conf"]
    eps = settings.get("layer_norm_eps")
    block = "encoder.encoders.0"
    vocabulary, width = weights["decoder.embed.0.weight"].shape
    return NetworkConfig(
        EncoderConfig(
            bands=len(weights["encoder.global_cmvn.mean"]),
            width=width,
            heads=len(weights[f"{block}.attn.pos_bias_u"]),
            layers=weights.count("encoder.encoders."),
            hidden=len(weights[f"{block}.feed_forward.w_1.weight"]),
            stem_channels=len(weights["encoder.embed.conv.0.weight"]),
            gate_width=len(weights[f"{block}.cgmlp.channel_proj1.0.weight"]),
            kernel=weights[f"{block}.cgmlp.csgu.conv.weight"].shape[-1],
            merge_kernel=weights[f"{block}.depthwise_conv_fusion.weight"].shape[-1],
            causal=bool(encoder.get("causal", False)),
            norm_eps=float(eps or encoder.get("norm_eps", 1e-5)),
        ),
        DecoderConfig(
            vocabulary,
            width,
            heads=decoder.get("attention_heads", 4),
            layers=weights.count("decoder.decoders."),
            hidden=len(weights["decoder.decoders.0.feed_forward.w_1.weight"]),
            activation="relu",
            norm_eps=float(eps or decoder.get("norm_eps", 1e-5)),
        ),
        ctc=True,
        context=_context_config(settings, weights),
    )


def _context_config(settings: dict[str, Any], weights: Weights) -> ContextConfig | None:
    if settings.get("context_module") != "cppn" or not weights.count("context_module.context_extractor."):
        return None
    sizes = settings.get("context_module_conf") or {}
    # The makers decode with half the strength, and take the CTC probabilities before biasing.
    return ContextConfig(sizes.get("encoder_layers", 2), sizes.get("attention_heads", 4), 0.5, False)
