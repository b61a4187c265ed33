"""Random Qwen3-ASR checkpoints in both published layouts, and the makers' package to run them."""

import json
import math
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

from tests.oracles.weights import Weights, residual_gain

# Audio: layers, width, heads, hidden, channels. Text: layers, width, heads, key heads, head width, hidden.
SIZES = {
    "tiny": ((1, 64, 2, 64, 8), (2, 64, 4, 2, 16, 128)),
    "0.6b": ((18, 896, 14, 3584, 480), (28, 1024, 16, 8, 128, 3072)),
}
# As in the real tokenizer, labels take several tokens, and some begin with the same one.
WORDS = ["language", "system", "user", "assistant", "ĠChinese", "ĠCantonese", "ĠNone"]
WORDS += ["Ġshan", "xi", "dong", "Ġwu", "han", "yu", "Ġnan", "Ġsi", "chuan", "Ġkejia", "Ġdongbei"]
WORDS += [ByteLevel(add_prefix_space=False).pre_tokenize_str(each)[0][0] for each in "一二三四"]
SPECIALS = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<|audio_start|>",
    "<|audio_end|>",
    "<|audio_pad|>",
]
TEMPLATE = (
    "<|im_start|>system\n{{ messages[0].content }}<|im_end|>\n<|im_start|>user\n"
    "<|audio_start|><|audio_pad|><|audio_end|><|im_end|>\n<|im_start|>assistant\n"
)


def write_checkpoint(folder, *, layout="original", size="tiny", shards=1, says=(), window=800, seed=0):
    """`says` are tokens, each of which the model then writes after the one before, whatever it hears."""
    ids = _write_tokenizer(folder)
    vocabulary = len(ids) + 5 if size == "tiny" else 151936
    weights = _weights(size, vocabulary, seed)
    if says:
        _script(weights, [ids[token] for token in ("Ċ", *says)])
    tensors = {name: tensor.bfloat16() for name, tensor in weights.items()}
    parts = [dict(list(tensors.items())[shard::shards]) for shard in range(shards)]
    names = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    for part, name in zip(parts, names, strict=True):
        save_file(part, folder / (name if shards > 1 else "model.safetensors"), {"format": "pt"})
    if shards > 1:
        places = {key: name for part, name in zip(parts, names, strict=True) for key in part}
        _dump(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
    _dump(folder / "config.json", _config(size, vocabulary, ids, window, tied=not says))
    _dump(folder / "chat_template.json", {"chat_template": TEMPLATE})
    extractor = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128}
    _dump(folder / "preprocessor_config.json", extractor | {"processor_class": "Qwen3ASRProcessor"})
    return folder if layout == "original" else _to_native(folder)


def _to_native(folder):
    """As transformers itself saves the model and its tokenizer."""
    from transformers import Qwen2Tokenizer

    from fangyan.models.qwen.checkpoint import QwenCheckpoint

    native = folder / "hf"
    QwenCheckpoint(folder).read(torch.bfloat16).save_pretrained(native)
    Qwen2Tokenizer.from_pretrained(folder).save_pretrained(native)
    return native


def _dump(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False), "utf-8")


def _write_tokenizer(folder):
    merges = list(dict.fromkeys((word[:end], word[end]) for word in WORDS for end in range(1, len(word))))
    merges.sort(key=lambda merge: not merge[0].startswith("Ġ"))
    pieces = [*sorted(ByteLevel.alphabet()), *map("".join, merges)]
    ids = {name: token for token, name in enumerate([*pieces, *SPECIALS, "<asr_text>"])}
    _dump(folder / "vocab.json", {name: ids[name] for name in pieces})
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, merges), ""]), "utf-8")
    added = {
        ids[name]: {"content": name, "special": name in SPECIALS, "normalized": False}
        for name in [*SPECIALS, "<asr_text>"]
    }
    audio = dict(zip(("audio_bos_token", "audio_eos_token", "audio_token"), SPECIALS[3:], strict=True))
    settings = {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": added}
    _dump(folder / "tokenizer_config.json", settings | {"extra_special_tokens": audio})
    return ids


def _config(size, vocabulary, ids, window, tied):
    audio_sizes, text_sizes = SIZES[size]
    names = "encoder_layers d_model encoder_attention_heads encoder_ffn_dim downsample_hidden_size"
    audio = dict(zip(names.split(), audio_sizes, strict=True))
    names = "num_hidden_layers hidden_size num_attention_heads num_key_value_heads head_dim intermediate_size"
    text = dict(zip(names.split(), text_sizes, strict=True))
    audio |= {"model_type": "qwen3_asr_audio_encoder", "num_mel_bins": 128, "activation_function": "gelu"}
    audio |= {"n_window": 50, "n_window_infer": window, "output_dim": text["hidden_size"]}
    sections = [text["head_dim"] // part for part in (4, 8, 8)]
    rope = {"rope_type": "default", "type": "default", "mrope_interleaved": True, "mrope_section": sections}
    text |= {"model_type": "qwen3", "vocab_size": vocabulary, "hidden_act": "silu", "rms_norm_eps": 1e-6}
    text |= {"rope_theta": 1000000, "rope_scaling": rope, "tie_word_embeddings": tied}
    thinker = {"audio_config": audio, "text_config": text, "audio_token_id": ids["<|audio_pad|>"]}
    return {"model_type": "qwen3_asr", "thinker_config": thinker | {"model_type": "qwen3_asr"}}


def _weights(size, vocabulary, seed):
    (layers, width, _, hidden, channels), text_sizes = SIZES[size]
    weights, tower = Weights(seed), "thinker.audio_tower"
    for number, inputs in enumerate((1, channels, channels), 1):
        weights.layer(f"{tower}.conv2d{number}", channels, inputs, 3, 3, gain=2.0)
    weights.layer(f"{tower}.conv_out", width, 16 * channels, bias=False, gain=2.0)
    for block in (f"{tower}.layers.{number}" for number in range(layers)):
        projections = [f"{block}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
        weights.attention(projections, width, gain=residual_gain(layers))
        weights.layer(f"{block}.fc1", hidden, width)
        weights.layer(f"{block}.fc2", width, hidden, gain=residual_gain(layers))
        weights.norm(f"{block}.self_attn_layer_norm", width)
        weights.norm(f"{block}.final_layer_norm", width)
    weights.norm(f"{tower}.ln_post", width)
    weights.layer(f"{tower}.proj1", width, width)
    weights.layer(f"{tower}.proj2", text_sizes[1], width)

    layers, width, heads, key_heads, head, hidden = text_sizes
    queries, keys = heads * head, key_heads * head
    shapes = {"self_attn.q": (queries, width), "self_attn.k": (keys, width), "self_attn.v": (keys, width)}
    shapes |= {"self_attn.o": (width, queries), "mlp.gate": (hidden, width), "mlp.up": (hidden, width)}
    shapes |= {"mlp.down": (width, hidden)}
    norms = {"input_layernorm": width, "post_attention_layernorm": width}
    norms |= {"self_attn.q_norm": head, "self_attn.k_norm": head}
    for block in (f"thinker.model.layers.{number}" for number in range(layers)):
        for name, shape in shapes.items():
            weights.layer(f"{block}.{name}_proj", *shape, bias=False)
        for name, length in norms.items():
            weights.draw(f"{block}.{name}.weight", length, mean=1.0, spread=0.15)
    weights.draw("thinker.model.norm.weight", width, mean=1.0, spread=0.15)
    table = weights.draw("thinker.model.embed_tokens.weight", vocabulary, width, spread=2 / math.sqrt(width))
    weights["thinker.lm_head.weight"] = table.clone()
    return weights


def _script(weights, tokens):
    """Each token marks a channel of its own, which no layer writes to, and which favours the next token."""
    table, output = weights["thinker.model.embed_tokens.weight"], weights["thinker.lm_head.weight"]
    for channel, (token, following) in enumerate(pairwise(tokens)):
        for name in weights.named("thinker.model.", "o_proj", "down_proj"):
            weights[name][channel] = 0
        table[:, channel] = output[:, channel] = 0
        table[token, channel], output[following, channel] = 8.0, 6.0


def ask_makers(scratch, questions):
    """For each (folder, samples, openings, steps, context), the answer of `qwen_makers.py`."""
    packages = os.environ.get("FANGYAN_QWEN_ORACLE")
    if not packages:
        pytest.skip("needs qwen-asr in FANGYAN_QWEN_ORACLE: see tests/oracles/requirements-qwen.txt")
    jobs = []
    for number, (folder, samples, openings, steps, context) in enumerate(questions):
        np.save(path := scratch / f"{number}.npy", samples)
        jobs.append({"folder": str(folder), "audio": str(path), "openings": openings, "steps": steps})
        jobs[-1] |= {"context": context, "copy": str(scratch / f"copy{number}")}
    process = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("qwen_makers.py")],
        input=json.dumps(jobs),
        env=os.environ | {"PYTHONPATH": packages, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])
