"""Dolphin-CN-Dialect: generated checkpoints, and the makers' code to run them."""

import hashlib
import json
import logging
import math
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
import yaml

from .makers import import_makers
from .vocabulary import spoken_ids, vocabulary, write_symbol_table
from .weights import Weights, filterbank_statistics, residual_gain, sinusoids


class Size(NamedTuple):
    width: int
    heads: int
    layers: int
    hidden: int
    tokens: int | None


SIZES = {
    "tiny": Size(64, 4, 2, 128, None),
    "base": Size(512, 8, 6, 2048, 18173),
    "small": Size(768, 12, 12, 3072, 18173),
}
REGION_NAMES = (
    "CN TW WU SICHUAN SHANXI ANHUI TIANJIN NINGXIA SHAANXI HEBEI SHANDONG GUANGDONG SHANGHAI HUBEI LIAONING "
    "GANSU FUJIAN HUNAN HENAN YUNNAN MINNAN WENZHOU BEIJING JILIN NEIMENGGU GUANGXI GUIZHOU HEILONGJIANG "
    "JIANGSU"
)
REGIONS = REGION_NAMES.split()
SOS, EOS, ASR, ZH, EN, FIRST_REGION = 2, 3, 4, 5, 6, 7
PROMPT_START, PROMPT_END, NO_TIMESTAMP = 106, 107, 109
KERNEL = 31


def write_checkpoint(
    folder, size="tiny", seed=0, *, causal=False, prompt=False, hotword_module=False, dither=0.0
):
    """Write `<name>.pt`, train.yaml, units.txt and global_cmvn; returns the folder.

    The published `dither` is 0.1, with which the makers' results differ from run to run.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shape = SIZES[size]
    tokens = vocabulary(_special_tokens(prompt), shape.tokens)
    write_symbol_table(folder / "units.txt", tokens)
    config = _config(shape, len(tokens), causal, hotword_module, dither)
    (folder / "train.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    frames = 1_000_000
    sums, squares = filterbank_statistics(frames)
    statistics = {"mean_stat": sums.tolist(), "var_stat": squares.tolist(), "frame_num": frames}
    (folder / "global_cmvn").write_text(json.dumps(statistics), encoding="utf-8")

    weights = Weights(seed)
    weights["encoder.global_cmvn.mean"] = (sums / frames).float()
    weights["encoder.global_cmvn.istd"] = (squares / frames - (sums / frames) ** 2).rsqrt().float()
    _draw_encoder(weights, shape)
    _draw_decoder(weights, shape, tokens, prompt)
    weights.ctc_head("ctc.ctc_lo", shape.width, len(tokens), spoken_ids(tokens))
    if hotword_module:
        _draw_hotword_module(weights, shape.width, len(tokens))
    name = f"{size}.cn" + ".streaming" * causal + ".prompt" * prompt
    torch.save(dict(weights), folder / f"{name}.pt")
    return folder


def _special_tokens(prompt):
    names = ["blank", "unk", "sos", "eos", "asr", "zh", "en", *REGIONS]
    names += [f"DIALECT_RES_{spare}" for spare in range(NO_TIMESTAMP - len(names))]
    names += ["notimestamp", *(f"{second}.00" for second in range(0, 31, 5))]
    if prompt:
        names[PROMPT_START], names[PROMPT_END] = "PROMPT_START", "PROMPT_END"
    return [f"<{name}>" for name in names]


def _config(shape, token_count, causal, hotword_module, dither):
    stack = {
        "attention_heads": shape.heads,
        "linear_units": shape.hidden,
        "num_blocks": shape.layers,
        "dropout_rate": 0.1,
        "use_sdpa": True,
    }
    config = {
        "input_dim": 80,
        "output_dim": token_count,
        "cmvn": "global_cmvn",
        "cmvn_conf": {"cmvn_file": "data/train/global_cmvn", "is_json_cmvn": True},
        "encoder": "e_branchformer",
        "encoder_conf": {
            **stack,
            "output_size": shape.width,
            "cgmlp_linear_units": shape.hidden,
            "cgmlp_conv_kernel": KERNEL,
            "merge_conv_kernel": KERNEL,
            "use_linear_after_conv": False,
            "gate_activation": "identity",
            "input_layer": "conv2d",
            "pos_enc_layer_type": "rel_pos",
            "causal": causal,
            "use_dynamic_chunk": causal,
        },
        "decoder": "transformer",
        "decoder_conf": stack,
        "ctc_conf": {"ctc_blank_id": 0},
        "model_conf": {"ctc_weight": 0.3, "lsm_weight": 0.1, "length_normalized_loss": False},
        "tokenizer": "char",
        "tokenizer_conf": {
            "symbol_table_path": "data/dict/units.txt",
            "special_tokens": {"<blank>": 0, "<unk>": 1, "<sos>": SOS, "<eos>": EOS},
        },
        "dataset_conf": {
            "fbank_conf": {"num_mel_bins": 80, "frame_length": 25, "frame_shift": 10, "dither": dither}
        },
    }
    if hotword_module:
        config["context_module"] = "cppn"
        config["context_module_conf"] = {
            "embedding_size": shape.width,
            "encoder_layers": 2,
            "attention_heads": 4,
        }
    return config


def _projections(name):
    return [f"{name}.linear_{part}" for part in ("q", "k", "v", "out")]


def _draw_encoder(weights, shape):
    width, hidden, gain = shape.width, shape.hidden, residual_gain(shape.layers)
    weights.subsampling("encoder.embed.conv", width)
    weights.layer("encoder.embed.out.0", width, 19 * width, gain=3 / math.sqrt(width))
    weights["encoder.embed.pos_enc.pe"] = sinusoids(torch.arange(5000), width)
    weights.norm("encoder.after_norm", width)
    for index in range(shape.layers):
        block = f"encoder.encoders.{index}"
        weights.attention(_projections(f"{block}.attn"), width)
        weights.layer(f"{block}.attn.linear_pos", width, width, bias=False)
        for side in "uv":
            weights.draw(f"{block}.attn.pos_bias_{side}", shape.heads, width // shape.heads, spread=0.5)
        weights.layer(f"{block}.cgmlp.channel_proj1.0", hidden, width)
        weights.norm(f"{block}.cgmlp.csgu.norm", hidden // 2)
        weights.layer(f"{block}.cgmlp.csgu.conv", hidden // 2, 1, KERNEL)
        weights.layer(f"{block}.cgmlp.channel_proj2", width, hidden // 2)
        for name in ("feed_forward", "feed_forward_macaron"):
            weights.layer(f"{block}.{name}.w_1", hidden, width)
            weights.layer(f"{block}.{name}.w_2", width, hidden, gain=gain)
        for name in ("ff", "ff_macaron", "mha", "mlp", "final"):
            weights.norm(f"{block}.norm_{name}", width)
        weights.layer(f"{block}.depthwise_conv_fusion", 2 * width, 1, KERNEL, gain=0.5)
        weights.layer(f"{block}.merge_proj", width, 2 * width, gain=gain / 2)


def _draw_decoder(weights, shape, tokens, prompt):
    width, gain, scale = shape.width, residual_gain(shape.layers), math.sqrt(shape.width)
    weights.draw("decoder.embed.0.weight", len(tokens), width, spread=1 / scale)
    weights["decoder.embed.1.pe"] = sinusoids(torch.arange(5000), width)
    weights.norm("decoder.after_norm", width)
    weights.layer("decoder.output_layer", len(tokens), width)
    weights["decoder.output_layer.bias"][ZH] += 15
    for index in range(shape.layers):
        block = f"decoder.decoders.{index}"
        weights.attention(_projections(f"{block}.self_attn"), width, gain=gain)
        weights.attention(_projections(f"{block}.src_attn"), width, gain=2 * gain)
        weights.layer(f"{block}.feed_forward.w_1", shape.hidden, width)
        weights.layer(f"{block}.feed_forward.w_2", width, shape.hidden, gain=gain)
        for number in "123":
            weights.norm(f"{block}.norm{number}", width)
    regions = list(range(FIRST_REGION, FIRST_REGION + len(REGIONS)))
    weights.grammar(
        [[SOS, PROMPT_END] if prompt else [SOS], [ZH, EN], regions, [ASR], [NO_TIMESTAMP]],
        spoken_ids(tokens),
        EOS,
        embedding="decoder.embed.0.weight",
        scale=scale,
        output="decoder.output_layer.weight",
        writers=weights.named("decoder.", "linear_out", "w_2"),
        mlp=(f"{block}.norm3", f"{block}.feed_forward.w_1", f"{block}.feed_forward.w_2"),
        final_norm="decoder.after_norm",
    )


def _draw_hotword_module(weights, width, token_count):
    extractor = "context_module.context_extractor"
    weights.draw(f"{extractor}.word_embedding.weight", token_count, width)
    for layer in ("l0", "l0_reverse", "l1", "l1_reverse"):
        for part, inputs in (("ih", width if layer.startswith("l0") else 2 * width), ("hh", width)):
            weights.draw(f"{extractor}.sen_rnn.weight_{part}_{layer}", 4 * width, inputs, spread=inputs**-0.5)
            weights.draw(f"{extractor}.sen_rnn.bias_{part}_{layer}", 4 * width, spread=0.1)
    weights.layer("context_module.context_encoder.0", width, 4 * width)
    weights.norm("context_module.context_encoder.1", width)
    weights.attention(_projections("context_module.biasing_layer"), width)
    weights.layer("context_module.combiner", width, width)
    weights.norm("context_module.norm_aft_combiner", width)
    # These six tensors serve only the training loss.
    weights.layer("context_module.context_decoder.0", width, width)
    weights.norm("context_module.context_decoder.1", width)
    weights.layer("context_module.context_decoder_ctc_linear", token_count, width)


def import_package():
    """The makers' `dolphin.transcribe` module. Its hub client is an empty stand-in: it cannot download."""
    unused = {
        "modelscope": [],
        "modelscope.models.audio.funasr.model": ["GenericFunASR"],
        "distutils.util": ["strtobool"],
        "librosa": [],
        "pydub": [],
        "torch_complex.tensor": ["ComplexTensor"],
    }
    package = import_makers("dolphin.transcribe", needs=[], unused=unused)
    logging.getLogger("dolphin").setLevel(logging.WARNING)
    return package


def weights_digest(folder):
    with next(folder.glob("*.pt")).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_model(folder, digest):
    """The makers' model, through their loader, which wants to find the file's digest in its registry."""
    package, name = import_package(), next(folder.glob("*.pt")).stem
    with patch.dict(package.MODELS, {name: {"sha256": digest}}):
        return package.load_model(name, folder, "cpu")


def load(folder):
    return Oracle(Path(folder))


class Oracle:
    """The makers' model, on one clip of float32 samples in -1..1."""

    def __init__(self, folder):
        self.package = import_package()
        self.model = load_model(folder, weights_digest(folder))
        self.tokenizer = self.package.init_tokenizer(self.model.model_configs)

    def features(self, samples):
        """(frames, 80), before normalisation."""
        return self.package.extract_feats([torch.tensor(samples)[None]], self.model.model_configs)["feats"][0]

    def _batch(self, samples):
        features = self.features(samples)
        return features[None], torch.tensor([len(features)])

    @torch.no_grad()
    def encode(self, samples, chunk=-1):
        """(frames, width). `chunk` masks a causal model's attention into chunks of that many frames."""
        return self.model._forward_encoder(*self._batch(samples), chunk)[0][0]

    @torch.no_grad()
    def ctc_log_probs(self, samples):
        return self.model.ctc_logprobs(self.encode(samples)[None])[0]

    @torch.no_grad()
    def decoder_log_probs(self, samples, tokens):
        """Row i is the distribution of the token after tokens[: i + 1]."""
        log_probs, _ = self.model.forward_attention_decoder(
            torch.tensor([tokens]), torch.tensor([len(tokens)]), self.encode(samples)[None]
        )
        return log_probs[0]

    @torch.no_grad()
    def region(self, samples):
        """The region that rescoring uses, such as "SICHUAN"."""
        prefix = self.model.predict_lang_region_timestamp(self.tokenizer, self.encode(samples)[None])
        return self.tokenizer.ids2tokens(prefix[0].tolist())[1][1:-1]

    @torch.no_grad()
    def search(self, samples, method="attention_rescoring", *, region=None, **infos):
        """Text token ids from the call that `dolphin.transcribe` makes; `infos` add to its options.

        Other methods: ctc_greedy_search, ctc_prefix_beam_search, attention. Without a `region`,
        attention searches over the language and region too, so it may settle on another than `region()`.
        """
        infos |= {
            "tokenizer": self.tokenizer,
            "langs": ["<zh>"] if region else None,
            "regions": [f"<{region}>"] if region else None,
        }
        results = self.model.decode([method], *self._batch(samples), beam_size=10, infos=infos)
        tokens = list(results[method][0].tokens)
        if PROMPT_END in tokens:
            tokens = tokens[tokens.index(PROMPT_END) :]
        return self.package._filter_nonspecial_tokens(tokens, self.tokenizer)
