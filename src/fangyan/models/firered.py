"""FireRedASR2-AED: its files and its search."""

import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.models.family import Checkpoint, Family, Opening
from fangyan.models.weights import Weights, decoder_attention, feed_forward, read_pickle, within
from fangyan.nn.cache import DecoderCache
from fangyan.nn.config import DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.nn.decoder import Decoder
from fangyan.search.beam import BeamRules
from fangyan.text.vocabulary import Vocabulary, read_units


class FireRed(Family):
    name = "firered"
    time_shift = -0.06  # Its CTC head fires late.

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.start, end = vocabulary.id("<sos>"), vocabulary.id("<eos>")
        # <blank> and <sil> stay possible: the decoder writes them for silence, and they spell nothing.
        suppressed = tuple(vocabulary.ids[name] for name in ("<unk>", "<pad>") if name in vocabulary.ids)
        self.rules = BeamRules(
            width=3,
            end=end,
            suppressed=(*suppressed, self.start),
            temperature=1.25,
            length_divisor=lambda length: ((6 + length) / 6) ** 0.6,
        )
        self.ctc_suppressed = (*self.rules.suppressed, end)

    def open(
        self, decoder: Decoder, cache: DecoderCache, dialect: str | None, always_chinese: bool
    ) -> list[Opening]:
        return [Opening((self.start,))] * len(cache.memory_lengths)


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
_UNUSED = ("encoder.positional_encoding.pe", "decoder.positional_encoding.pe", "decoder.tgt_word_emb.weight")
_CMVN_HEADER = struct.Struct("<5sxixi")


def open_firered(folder: Path) -> Checkpoint:
    path, cmvn_path = folder / "model.pth.tar", folder / "cmvn.ark"
    config = _config(_read_weights(path))
    # The dictionary's English pieces are in capitals, and the makers lower them.
    names = [name.lower() for name in read_units(folder / "dict.txt", config.decoder.vocabulary)]

    def read() -> dict[str, Tensor]:
        weights = _read_weights(path)
        weights.tensors["cmvn.mean"], weights.tensors["cmvn.inverse_std"] = read_cmvn(cmvn_path)
        for layer in range(config.encoder.layers):
            _fold_norms(weights, f"encoder.layer_stack.{layer}.mhsa")
        for layer in range(config.decoder.layers):
            for attention in ("self_attn", "cross_attn"):
                weights.add_zero_bias(f"decoder.layer_stack.{layer}.{attention}.w_ks")
        return weights.rename(config, _NAMES, _UNUSED)

    return Checkpoint(FireRed(config, Vocabulary(names)), (path, cmvn_path), read)


def read_cmvn(path: Path) -> tuple[Tensor, Tensor]:
    """Means and inverse deviations from Kaldi statistics: a row of sums and the count, a row of squares."""
    data = path.read_bytes()
    magic, rows, columns = _CMVN_HEADER.unpack_from(data.ljust(_CMVN_HEADER.size))
    if (magic, rows, len(data)) != (b"\0BDM ", 2, _CMVN_HEADER.size + 16 * columns):
        raise ModelError(f"{path} is not a Kaldi matrix of feature statistics. Download it again.")
    sums, squares = torch.tensor(np.frombuffer(data, "<f8", offset=_CMVN_HEADER.size).reshape(2, -1))
    mean = sums[:-1] / sums[-1]
    return mean, (squares[:-1] / sums[-1] - mean**2).clamp_min(1e-20).rsqrt()


def _read_weights(path: Path) -> Weights:
    return Weights(path, read_pickle(path)["model_state_dict"])


def _fold_norms(weights: Weights, attention: str) -> None:
    """Move the gains and biases of the three norms into the projections, which can then share one norm."""
    for part in "qkv":
        gain, bias = (weights.pop(f"{attention}.layer_norm_{part}.{leaf}") for leaf in ("weight", "bias"))
        projection = weights.pop(f"{attention}.w_{part}s.weight")
        weights.tensors[f"{attention}.w_{part}s.weight"] = projection * gain
        weights.tensors[f"{attention}.w_{part}s.bias"] = projection @ bias
    weights.tensors[f"{attention}.layer_norm_q.weight"] = torch.ones_like(gain)
    weights.add_zero_bias(f"{attention}.layer_norm_q")


def _config(weights: Weights) -> NetworkConfig:
    block = "encoder.layer_stack.0"
    vocabulary, width = weights["decoder.tgt_word_prj.weight"].shape
    heads = len(weights[f"{block}.mhsa.pos_bias_u"])
    return NetworkConfig(
        EncoderConfig(
            "conformer",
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
        ctc=True,
    )
