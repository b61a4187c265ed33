"""FireRedASR2-AED and FireRedLID: their files, the search of one and the labels of the other."""

import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fangyan.dialects import MANDARIN
from fangyan.errors import ModelError
from fangyan.languages import is_chinese
from fangyan.models.checkpoint import NetworkCheckpoint, open_stored
from fangyan.models.family import DecoderPrefix, Family, Request
from fangyan.models.pickles import read_pickle, setting
from fangyan.models.stored import Description
from fangyan.models.weights import Weights, decoder_attention, feed_forward, within
from fangyan.nn.cache import KVCache
from fangyan.nn.config import DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.conformer import ConformerEncoder
from fangyan.nn.decoder import Decoder
from fangyan.search.beam import BeamRules
from fangyan.search.hypothesis import log_probabilities
from fangyan.search.tree import feed_trees
from fangyan.text.vocabulary import Vocabulary, read_units

# FireRedLID's Chinese groups. Those that hold several of our dialects keep the model's own name.
_LABEL_OF_GROUP = {
    "mandarin": MANDARIN,
    "min": "minnan",
    "north": "north",
    "other": "other",
    "wu": "wuyu",
    "xiang": "changsha",
    "xinan": "xinan",
    "yue": "cantonese",
}


def _length_penalty(length: int) -> float:
    return math.pow((6 + length) / 6, 0.6)


class FireRed(Family):
    name = "firered"
    encoder = ConformerEncoder
    default_search = "attention"
    time_shift = -0.06  # Its CTC head fires late.

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.start, end = vocabulary.id("<sos>"), vocabulary.id("<eos>")
        self.prefix = (self.start,)  # It has no language token, and writes Chinese and English as they come.
        # <blank> and <sil> stay possible: the decoder writes them for silence, and they spell nothing.
        suppressed = tuple(vocabulary.ids[name] for name in ("<unk>", "<pad>") if name in vocabulary.ids)
        self.rules = BeamRules(
            width=3,
            end=end,
            suppressed=(*suppressed, self.start),
            temperature=1.25,
            length_penalty=_length_penalty,
        )
        self.ctc_suppressed = (*self.rules.suppressed, end)


class FireRedLid(FireRed):
    """Its decoder writes a language and, after Chinese, a group of dialects."""

    transcribes = False
    training_settings = frozenset()

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self._chinese = vocabulary.id("zh")
        self._groups = [name for name in _LABEL_OF_GROUP if name in vocabulary.ids]
        self._group_tokens = [vocabulary.id(name) for name in self._groups]
        self._languages = sorted({*range(len(vocabulary))} - {*vocabulary.specials(), *self._group_tokens})
        self.dialects = tuple(_LABEL_OF_GROUP[name] for name in self._groups)

    def build_prefix(
        self, decoder: Decoder | None, cache: KVCache, requests: Sequence[Request]
    ) -> list[DecoderPrefix]:
        # One pass gives the language, and the group if that language is Chinese.
        assert decoder
        prefix = (self.start, self._chinese)
        hidden, _, _ = feed_trees(decoder, cache, [[prefix]] * len(cache.memory_lengths))
        log_probs = log_probabilities(decoder.output(hidden)) / self.rules.temperature
        languages = [self._languages[each] for each in log_probs[:, 0, self._languages].argmax(-1).tolist()]
        groups = log_probs[:, 1, self._group_tokens].double().softmax(-1)
        return [
            DecoderPrefix(
                prefix,
                f"zh {self._groups[row.argmax()]}",
                dict(zip(self.dialects, row.tolist(), strict=True)),
            )
            if is_chinese(request.language) or language == self._chinese
            else DecoderPrefix((self.start, language), self.vocabulary.names[language])
            for request, language, row in zip(requests, languages, groups, strict=True)
        ]


_PROJECTIONS = ("w_qs", "w_ks", "w_vs", "fc")
_ENCODER_BLOCK = {
    **feed_forward("before", "ffn1.net.0", "ffn1.net.1", "ffn1.net.4"),
    **within(
        "attention",
        "mhsa",
        {
            "norm": "layer_norm_q",
            "qkv": _PROJECTIONS[:3],
            "out": "fc",
            "position": "linear_pos",
            "content_bias": "pos_bias_u",
            "position_bias": "pos_bias_v",
        },
    ),
    **feed_forward("local", "conv.pre_layer_norm", "conv.pointwise_conv1", "conv.pointwise_conv2"),
    "local.conv": "conv.depthwise_conv",
    "local.conv_norm": "conv.batch_norm",
    **feed_forward("after", "ffn2.net.0", "ffn2.net.1", "ffn2.net.4"),
    "norm": "layer_norm",
}
_DECODER_BLOCK = {
    "own.norm": "self_attn_norm",
    "cross.norm": "cross_attn_norm",
    **decoder_attention("self_attn", "cross_attn", _PROJECTIONS),
    **feed_forward("feed_forward", "mlp_norm", "mlp.w_1", "mlp.w_2"),
}
_NAMES = {
    **within("encoder.stem", "cmvn", {"mean": "mean", "inverse_std": "inverse_std"}),
    **within(
        "encoder.stem", "encoder.input_preprocessor", {"first": "conv.0", "second": "conv.2", "out": "out"}
    ),
    **within("encoder.blocks.{}", "encoder.layer_stack.{}", _ENCODER_BLOCK),
    # The makers tie the two tables, and the projection is the one that they load last.
    **within("decoder", "decoder", {"embedding": "tgt_word_prj", "output": "tgt_word_prj"}),
    "decoder.norm": "decoder.layer_norm_out",
    **within("decoder.blocks.{}", "decoder.layer_stack.{}", _DECODER_BLOCK),
    "ctc": "ctc.ctc_lo",
}
_UNUSED = ("",)  # The makers pass over every tensor that their network has no place for.
_LID_DECODER = "lid_decoder."
_CMVN_HEADER = struct.Struct("<5sxixi")


def open_checkpoint(folder: Path, description: Description | None) -> NetworkCheckpoint:
    if description:
        return open_stored(folder, description, FireRed)
    path, cmvn_path = folder / "model.pth.tar", folder / "cmvn.ark"
    package = read_pickle(path)
    stored = package["model_state_dict"]
    is_lid = _is_lid(stored)
    config = _config(_weights(path, stored), ctc=not is_lid)
    # The dictionary's English pieces are in capitals, and the makers lower them.
    names = [name.lower() for name in read_units(folder / "dict.txt", config.vocabulary)]
    # The makers know these tokens by number alone, so a dictionary is free to call them anything.
    named = {setting(package["args"], f"{role}_id"): f"<{role}>" for role in ("pad", "sos", "eos")}
    names = [named.get(token, name) for token, name in enumerate(names)]
    family = (FireRedLid if is_lid else FireRed)(config, Vocabulary(names))

    def read() -> dict[str, Tensor]:
        weights = _weights(path, read_pickle(path)["model_state_dict"])
        weights.tensors["cmvn.mean"], weights.tensors["cmvn.inverse_std"] = read_cmvn(cmvn_path)
        for layer in range(config.encoder.layers):
            _fold_norms(weights, f"encoder.layer_stack.{layer}.mhsa")
        for layer in range(weights.count("decoder.layer_stack.")):
            for attention in ("self_attn", "cross_attn"):
                weights.add_zero_bias(f"decoder.layer_stack.{layer}.{attention}.w_ks")
        return weights.rename(family.network(), _NAMES, _UNUSED)

    return NetworkCheckpoint(family, (path, cmvn_path), read)


def read_cmvn(path: Path) -> tuple[Tensor, Tensor]:
    """Means and inverse deviations from Kaldi statistics: a row of sums and the count, a row of squares."""
    data = path.read_bytes()
    magic, rows, columns = _CMVN_HEADER.unpack_from(data.ljust(_CMVN_HEADER.size))
    if (magic, rows, len(data)) != (b"\0BDM ", 2, _CMVN_HEADER.size + 16 * columns):
        raise ModelError(f"{path} is not a Kaldi matrix of feature statistics. Download it again.")
    sums, squares = torch.tensor(np.frombuffer(data, "<f8", offset=_CMVN_HEADER.size).reshape(2, -1))
    mean = sums[:-1] / sums[-1]
    return mean, (squares[:-1] / sums[-1] - mean**2).clamp_min(1e-20).rsqrt()


def _is_lid(stored: Mapping[str, Tensor]) -> bool:
    return any(key.startswith(_LID_DECODER) for key in stored)


def _weights(path: Path, stored: Mapping[str, Tensor]) -> Weights:
    if _is_lid(stored):
        # It was grown from the recogniser, whose decoder may still be in the file.
        own = {key: tensor for key, tensor in stored.items() if not key.startswith("decoder.")}
        stored = {key.replace(_LID_DECODER, "decoder."): tensor for key, tensor in own.items()}
    return Weights(path, stored)


def _fold_norms(weights: Weights, attention: str) -> None:
    """Move the gains and biases of the three norms into the projections, which can then share one norm."""
    for part in "qkv":
        gain, bias = (weights.pop(f"{attention}.layer_norm_{part}.{leaf}") for leaf in ("weight", "bias"))
        projection = weights.pop(f"{attention}.w_{part}s.weight")
        weights.tensors[f"{attention}.w_{part}s.weight"] = projection * gain
        weights.tensors[f"{attention}.w_{part}s.bias"] = projection @ bias
    weights.tensors[f"{attention}.layer_norm_q.weight"] = torch.ones_like(gain)
    weights.add_zero_bias(f"{attention}.layer_norm_q")


def _config(weights: Weights, ctc: bool) -> NetworkConfig:
    block = "encoder.layer_stack.0"
    vocabulary, width = weights["decoder.tgt_word_prj.weight"].shape
    heads = len(weights[f"{block}.mhsa.pos_bias_u"])
    return NetworkConfig(
        EncoderConfig(
            bands=80,
            width=width,
            heads=heads,
            layers=weights.count("encoder.layer_stack."),
            hidden=len(weights[f"{block}.ffn1.net.1.weight"]),
            stem_channels=len(weights["encoder.input_preprocessor.conv.0.weight"]),
            gate_width=len(weights[f"{block}.conv.pointwise_conv1.weight"]),
            kernel=weights[f"{block}.conv.depthwise_conv.weight"].shape[-1],
        ),
        DecoderConfig(
            vocabulary,
            width,
            heads,
            layers=weights.count("decoder.layer_stack."),
            hidden=len(weights["decoder.layer_stack.0.mlp.w_1.weight"]),
            activation="gelu",
            tied=True,
        ),
        ctc=ctc,
    )
