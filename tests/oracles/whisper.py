"""Whisper: generated checkpoints in the transformers layout, and transformers to run them."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from .vocabulary import CHARACTERS
from .weights import Weights, residual_gain, sinusoids

WIDTH, HEADS, LAYERS, HIDDEN = 64, 4, 2, 128
# Only the models with 128 bands have the last one.
LANGUAGE_CODES = (
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su yue"
)
PHRASES = [*CHARACTERS, "，", "。", "我们", "今天", " OK", " hello"]


def write_checkpoint(folder, size="tiny", seed=0, *, bands=80):
    """Write the weights, tokenizer and three configuration files; returns the folder."""
    assert size == "tiny", "larger Whisper models can be downloaded"
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    languages = LANGUAGE_CODES.split()[: 100 if bands == 128 else 99]
    tokenizer = _tokenizer(languages, "nospeech" if bands == 128 else "nocaptions")
    tokenizer.save(str(folder / "tokenizer.json"))

    def special(name):
        return tokenizer.token_to_id(f"<|{name}|>")

    start, eos = special("startoftranscript"), special("endoftext")
    token_ids = {
        "decoder_start_token_id": start,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], eos),
    }
    config = {
        "model_type": "whisper",
        "architectures": ["WhisperForConditionalGeneration"],
        "activation_function": "gelu",
        "scale_embedding": False,
        "d_model": WIDTH,
        "num_mel_bins": bands,
        "vocab_size": tokenizer.get_vocab_size(),
        "max_source_positions": 1500,
        "max_target_positions": 448,
        **token_ids,
    }
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": LAYERS, f"{stack}_attention_heads": HEADS, f"{stack}_ffn_dim": HIDDEN}
    spoken = [tokenizer.encode(phrase).ids[0] for phrase in PHRASES]
    generation = {
        "is_multilingual": True,
        "max_length": 448,
        "alignment_heads": [[1, 0], [1, 2]],
        "lang_to_id": {f"<|{code}|>": special(code) for code in languages},
        "task_to_id": {task: special(task) for task in ("transcribe", "translate")},
        "no_timestamps_token_id": special("notimestamps"),
        "prev_sot_token_id": special("startofprev"),
        # Both lists hold tokens that the model would say, so ignoring either changes results.
        "begin_suppress_tokens": [tokenizer.encode(" ").ids[0], *spoken[:80:8], eos],
        "suppress_tokens": [*spoken[100:140], *range(start, tokenizer.get_vocab_size())],
        **token_ids,
    }
    preprocessor = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "feature_size": bands,
        "sampling_rate": 16000,
        "chunk_length": 30,
        "hop_length": 160,
        "n_fft": 400,
    }
    files = {"config": config, "generation_config": generation, "preprocessor_config": preprocessor}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")

    prefix = [[start], [special("zh")], [special("transcribe")], [special("notimestamps")]]
    weights = _draw(seed, bands, tokenizer.get_vocab_size(), prefix, spoken, eos)
    save_file(dict(weights), folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def _tokenizer(languages, silence):
    """Byte-level BPE in which each phrase is one token."""
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces, merges = sorted(byte_level.alphabet()), []
    # Merging every character's bytes first keeps longer phrases from splitting one.
    for phrase in PHRASES:
        parts = [byte_level.pre_tokenize_str(character)[0][0] for character in phrase]
        parts = list(parts[0]) if len(parts) == 1 else parts
        for end in range(1, len(parts)):
            if "".join(parts[: end + 1]) not in pieces:
                merges.append(("".join(parts[:end]), parts[end]))
                pieces.append("".join(parts[: end + 1]))
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = byte_level, decoders.ByteLevel()
    names = ["endoftext", "startoftranscript", *languages, "translate", "transcribe"]
    names += ["startoflm", "startofprev", silence, "notimestamps"]
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names])
    tokenizer.add_tokens([f"<|{step * 0.02:.2f}|>" for step in range(1501)])
    return tokenizer


def _draw(seed, bands, token_count, prefix, spoken, eos):
    weights, gain = Weights(seed), residual_gain(LAYERS)
    weights.layer("model.encoder.conv1", WIDTH, bands, 3, gain=30.0)
    weights.layer("model.encoder.conv2", WIDTH, WIDTH, 3, gain=3.0)
    positions = sinusoids(torch.arange(1500), WIDTH)[0]
    weights["model.encoder.embed_positions.weight"] = torch.cat([positions[:, ::2], positions[:, 1::2]], 1)
    embedding = "model.decoder.embed_tokens.weight"
    weights.draw(embedding, token_count, WIDTH)
    weights.draw("model.decoder.embed_positions.weight", 448, WIDTH, spread=0.3)
    for stack, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        weights.norm(f"model.{stack}.layer_norm", WIDTH)
        for index in range(LAYERS):
            block = f"model.{stack}.layers.{index}"
            for strength, name in enumerate(attentions, 1):
                projections = [f"{block}.{name}.{part}_proj" for part in ("q", "k", "v", "out")]
                weights.attention(projections, WIDTH, biases=(True, False, True, True), gain=strength * gain)
                weights.norm(f"{block}.{name}_layer_norm", WIDTH)
            weights.layer(f"{block}.fc1", HIDDEN, WIDTH)
            weights.layer(f"{block}.fc2", WIDTH, HIDDEN, gain=gain)
            weights.norm(f"{block}.final_layer_norm", WIDTH)
    _ignore_padding(weights)
    weights.grammar(
        prefix,
        spoken,
        eos,
        embedding=embedding,
        scale=1.0,
        output=embedding,
        writers=weights.named("model.decoder.", "out_proj", "fc2"),
        mlp=(f"{block}.final_layer_norm", f"{block}.fc1", f"{block}.fc2"),
        final_norm="model.decoder.layer_norm",
    )
    return weights


def _ignore_padding(weights):
    """Most of the window is padding: unless cross-attention shuns it, every clip gets the same text."""
    # With steady input cancelled, a padded frame is little but this bias, and so is recognised by it.
    weights["model.encoder.conv1.weight"] -= weights["model.encoder.conv1.weight"].mean(dim=2, keepdim=True)
    weights["model.encoder.conv2.bias"][0] = 10
    each_head = slice(0, WIDTH, WIDTH // HEADS)
    for index in range(LAYERS):
        attention = f"model.decoder.layers.{index}.encoder_attn"
        weights[f"{attention}.k_proj.weight"][each_head, 0] = -1
        weights[f"{attention}.q_proj.bias"][each_head] = 12


def load(folder):
    return Oracle(Path(folder))


class Oracle:
    """transformers' model in float32, on one clip of samples in -1..1, padded to the full 30 s window."""

    def __init__(self, folder):
        transformers = pytest.importorskip("transformers")
        self.model, report = transformers.WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32, local_files_only=True, output_loading_info=True
        )
        assert not any(report.values()), report
        self.extractor = transformers.WhisperFeatureExtractor(self.model.config.num_mel_bins)

    def features(self, samples):
        """(3000, bands)."""
        return self.extractor(samples, sampling_rate=16000, return_tensors="pt").input_features[0].T

    @torch.no_grad()
    def encode(self, samples):
        return self.model.model.encoder(self.features(samples).T[None]).last_hidden_state[0]

    @torch.no_grad()
    def decoder_log_probs(self, samples, tokens):
        """Row i is the distribution of the token after tokens[: i + 1], with nothing suppressed."""
        output = self.model(self.features(samples).T[None], decoder_input_ids=torch.tensor([tokens]))
        return output.logits[0].log_softmax(-1)

    @torch.no_grad()
    def search(self, samples, method="beam", *, language="zh"):
        """Text token ids from `generate`, without timestamps. `method` is "beam" (5 wide) or "greedy"."""
        tokens = self.model.generate(
            self.features(samples).T[None],
            language=language,
            task="transcribe",
            num_beams={"beam": 5, "greedy": 1}[method],
        )
        return [token for token in tokens[0].tolist() if token < self.model.generation_config.eos_token_id]
