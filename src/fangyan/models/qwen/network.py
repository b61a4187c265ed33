"""Building transformers' Qwen3-ASR network, and running its parts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Qwen3ASRConfig, Qwen3ASRForConditionalGeneration

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.features import log_mel
from fangyan.models.qwen.decoder import ATTENTION, LanguageDecoder

QwenNetwork = Qwen3ASRForConditionalGeneration

_BANDS = 128
_CHUNK_FRAMES, _CHUNK_TOKENS = 100, 13  # The encoder's convolutions take one second at a time.

# Only these are read: other settings can make transformers fetch and run code, such as attention kernels.
_AUDIO_SETTINGS = (
    *("d_model", "encoder_layers", "encoder_attention_heads", "encoder_ffn_dim", "output_dim"),
    *("downsample_hidden_size", "n_window_infer", "activation_function"),
)
_TEXT_SETTINGS = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps"),
)


def native_config(settings: Mapping[str, Any]) -> Qwen3ASRConfig:
    """From the config.json of either layout."""
    parts = settings.get("thinker_config", settings)
    audio, text = parts["audio_config"], parts["text_config"]
    # The original layout names a rotary embedding with three axes, which audio and text move along together.
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
    fixed = (audio["num_mel_bins"], 2 * audio["n_window"], rope.get("rope_type", "default"))
    if fixed != (_BANDS, _CHUNK_FRAMES, "default"):
        raise ValueError(f"config.json gives the bands, chunk and rotary type {fixed}, unlike any Qwen3-ASR")
    theta = rope.get("rope_theta") or text["rope_theta"]
    chosen = {
        "audio_config": {name: audio[name] for name in _AUDIO_SETTINGS},
        "text_config": {name: text[name] for name in _TEXT_SETTINGS}
        | {"rope_parameters": {"rope_type": "default", "rope_theta": theta}, "use_cache": False},
        "tie_word_embeddings": text.get("tie_word_embeddings") or parts.get("tie_word_embeddings", False),
    }
    attention = {"": "sdpa", "audio_config": "sdpa", "text_config": ATTENTION}
    return Qwen3ASRConfig.from_dict(chosen, attn_implementation=attention)


def empty_network(config: Qwen3ASRConfig) -> QwenNetwork:
    """A network whose weights take no memory, and are yet to be assigned."""
    with torch.device("meta"):
        network = QwenNetwork(config)
    # The two position tables are in no file.
    encoder, decoder = network.model.audio_tower, network.model.language_model
    table = encoder.positional_embedding
    encoder.positional_embedding = type(table)(table.length, table.channels)
    decoder.rotary_emb = type(decoder.rotary_emb)(decoder.config)
    return network


def features(samples: Samples) -> Tensor:
    """(frames, bands). The makers pad a clip to half a second."""
    return log_mel(np.pad(samples, (0, max(0, SAMPLE_RATE // 2 - len(samples)))), _BANDS)


def audio_tokens(frames: int) -> int:
    """Three convolutions each halve a chunk, rounding up."""
    return frames // _CHUNK_FRAMES * _CHUNK_TOKENS + (frames % _CHUNK_FRAMES + 7) // 8


def encode_audio(network: QwenNetwork, clips: Sequence[Tensor]) -> list[Tensor]:
    """From each clip's features, its audio tokens (tokens, width) as the language model takes them."""
    like, lengths = network.model.audio_tower.conv2d1.weight, [len(clip) for clip in clips]
    padded = F.pad(pad_sequence(list(clips), batch_first=True), (0, 0, 0, -max(lengths) % _CHUNK_FRAMES))
    mask = torch.arange(padded.shape[1]) < torch.tensor(lengths)[:, None]
    heard = network.model.get_audio_features(padded.to(like).mT.contiguous(), mask.to(like.device))
    return list(heard.pooler_output.split(list(map(audio_tokens, lengths))))


def embed(
    network: QwenNetwork, before: Sequence[int], audio: Sequence[Tensor], afters: Sequence[Sequence[int]]
) -> list[Tensor]:
    """For each clip, the language model's input (tokens, width): its audio between two texts."""
    table = network.model.language_model.embed_tokens
    start, *ends = (table(torch.tensor(each, device=table.weight.device)) for each in (before, *afters))
    return [torch.cat([start, each.to(start.dtype), end]) for each, end in zip(audio, ends, strict=True)]


def decoder_of(network: QwenNetwork) -> LanguageDecoder:
    return LanguageDecoder(network.model.language_model, network.lm_head)


def reply_logits(network: QwenNetwork, sequences: Sequence[Tensor], reply_lengths: Sequence[int]) -> Tensor:
    """The logits after each sequence's last few inputs, end to end: the others would take gigabytes."""
    states = decoder_of(network).read(pad_sequence(list(sequences), batch_first=True))
    rows = zip(states, map(len, sequences), reply_lengths, strict=True)
    return network.lm_head(torch.cat([row[end - length : end] for row, end, length in rows]))
