"""wav2vec 2.0, XLS-R and MMS in the layout of transformers: an encoder with a CTC head, and no decoder."""

import json
import math
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.errors import ModelError
from fangyan.models.checkpoint import NetworkCheckpoint, open_stored
from fangyan.models.family import Family, stored_names
from fangyan.models.stored import Description
from fangyan.models.weights import Weights, feed_forward, read_settings, read_tensors, weight_files, within
from fangyan.nn.config import NetworkConfig
from fangyan.nn.wav2vec2 import Wav2Vec2Config, Wav2Vec2Encoder
from fangyan.search.ctc import BLANK
from fangyan.text.encoding import WORD_START
from fangyan.text.vocabulary import Vocabulary, read_added_tokens

_BLANK = "<blank>"


class Characters(Vocabulary):
    """Single characters, with a token that stands between words but not before the first."""

    def encode(self, text: str) -> list[int]:
        tokens = super().encode(text)
        return tokens[1:] if tokens and self.names[tokens[0]] == WORD_START else tokens


class Wav2Vec2(Family):
    name = "wav2vec2"
    encoder, encoder_config = Wav2Vec2Encoder, Wav2Vec2Config
    frame_seconds = 0.02
    training_settings = frozenset({"dropout"})
    frozen_modules = ("encoder.stem.convolutions",)  # As its makers fine-tune it.

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.ctc_suppressed = tuple(each for each in vocabulary.specials() if each != BLANK)
        self.transcribes = len(vocabulary) > 1  # A model that is only pretrained has the blank alone.

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        if cast(Wav2Vec2Config, self.config.encoder).normalises_input:
            samples = (samples - samples.mean()) / math.sqrt(samples.var() + 1e-7)
        return torch.tensor(samples)[:, None]

    @classmethod
    def restore(cls, folder: Path, config: NetworkConfig, description: Description) -> Self:
        return cls(config, Characters(stored_names(folder, config)))


_BLOCK = {
    "norm": "layer_norm",
    "qkv": tuple(f"attention.{part}_proj" for part in "qkv"),
    "out": "attention.out_proj",
    **feed_forward(
        "feed_forward", "final_layer_norm", "feed_forward.intermediate_dense", "feed_forward.output_dense"
    ),
    **feed_forward("adapter", "adapter_layer.norm", "adapter_layer.linear_1", "adapter_layer.linear_2"),
}
_POSITIONS = "encoder.pos_conv_embed.conv"
_NAMES = {
    **within(
        "encoder.stem.convolutions.{}",
        "feature_extractor.conv_layers.{}",
        {"conv": "conv", "norm": "layer_norm"},
    ),
    **within("encoder.stem", "feature_projection", {"norm": "layer_norm", "projection": "projection"}),
    "encoder.stem.mask": "masked_spec_embed",
    "encoder.stem.positions": _POSITIONS,
    **within("encoder.blocks.{}", "encoder.layers.{}", _BLOCK),
    "encoder.norm": "encoder.layer_norm",
    "ctc": "lm_head",
}
_PRETRAINING = ("quantizer.", "project_hid.", "project_q.")


def open_checkpoint(folder: Path, description: Description | None) -> NetworkCheckpoint:
    if description:
        return open_stored(folder, description, Wav2Vec2)
    sizes, files = read_settings(folder / "config.json"), weight_files(folder)
    encoder = _encoder_config(sizes, read_settings(folder / "preprocessor_config.json"))
    has_head = any(name.endswith("ForCTC") for name in sizes.get("architectures") or ())
    # The searches expect the blank first, whereas transformers lets it be any row.
    blank = sizes["pad_token_id"] if has_head else 0
    rows = [blank, *(row for row in range(sizes["vocab_size"] if has_head else 0) if row != blank)]
    names = _token_names(folder) if has_head else {}
    vocabulary = Characters([_BLANK, *(names.get(row, f"<unused {row}>") for row in rows[1:])])
    family = Wav2Vec2(NetworkConfig(encoder, None, ctc=True, ctc_vocabulary=len(rows)), vocabulary)

    def read() -> dict[str, Tensor]:
        weights = Weights(
            files[0], {key.removeprefix("wav2vec2."): each for key, each in read_tensors(files).items()}
        )
        _fold_weight_norm(weights)
        weights.tensors.setdefault("masked_spec_embed", torch.zeros(encoder.width))
        for name, shape in (("lm_head.weight", (1, encoder.width)), ("lm_head.bias", (1,))):
            weights.tensors[name] = weights[name][rows] if has_head else torch.zeros(shape)
        return weights.rename(family.network(), _NAMES, _PRETRAINING)

    return NetworkCheckpoint(family, (*files, folder / "config.json"), read)


def _encoder_config(sizes: dict[str, Any], preprocessing: dict[str, Any]) -> Wav2Vec2Config:
    rate, stride = preprocessing.get("sampling_rate", SAMPLE_RATE), math.prod(sizes["conv_stride"])
    activations = {sizes.get(key, "gelu") for key in ("hidden_act", "feat_extract_activation")}
    if (rate, stride / rate, activations) != (SAMPLE_RATE, Wav2Vec2.frame_seconds, {"gelu"}):
        raise ModelError("Only wav2vec2 models with 16 kHz input, frames of 20 ms and GELU are supported.")
    return Wav2Vec2Config(
        bands=1,
        width=sizes["hidden_size"],
        heads=sizes["num_attention_heads"],
        layers=sizes["num_hidden_layers"],
        hidden=sizes["intermediate_size"],
        kernel=sizes["num_conv_pos_embeddings"],
        norm_eps=sizes.get("layer_norm_eps", 1e-5),
        convolutions=list(zip(sizes["conv_dim"], sizes["conv_kernel"], sizes["conv_stride"], strict=True)),
        conv_bias=sizes["conv_bias"],
        conv_layer_norm=sizes["feat_extract_norm"] == "layer",
        position_groups=sizes["num_conv_pos_embedding_groups"],
        pre_norm=sizes["do_stable_layer_norm"],
        adapter_width=sizes.get("adapter_attn_dim") or 0,
        normalises_input=preprocessing.get("do_normalize", True),
    )


def _token_names(folder: Path) -> dict[int, str]:
    """By row, in our spelling: special tokens in angle brackets, and letters in lower case."""
    tokenizer, ids = (
        read_settings(folder / "tokenizer_config.json"),
        json.loads((folder / "vocab.json").read_bytes()),
    )
    if any(isinstance(each, dict) for each in ids.values()):  # MMS has a vocabulary for each language.
        ids = ids[tokenizer["target_lang"]]
    ids = read_added_tokens(folder)[1] | ids
    is_capitals = not any(name.islower() for name in ids if len(name) == 1 and name.isascii())
    delimiter = tokenizer.get("word_delimiter_token") or "|"
    delimiter = delimiter["content"] if isinstance(delimiter, dict) else delimiter

    def spelt(name: str) -> str:
        if name in (delimiter, " "):
            return WORD_START
        if len(name) > 2 and name[0] + name[-1] == "[]":
            return f"<{name[1:-1]}>"
        return name.lower() if is_capitals else name

    return {row: spelt(name) for name, row in ids.items()}


def _fold_weight_norm(weights: Weights) -> None:
    """The filter is stored as a direction and a length for each tap, under either of two pairs of names."""
    names = ("weight_g", "weight_v")
    if f"{_POSITIONS}.weight_g" not in weights.tensors:
        names = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    length, direction = (weights.pop(f"{_POSITIONS}.{name}") for name in names)
    weights.tensors[f"{_POSITIONS}.weight"] = torch._weight_norm(direction, length, 2)
