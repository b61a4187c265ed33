"""Asking Whisper the language of each segment of speech, and of each phrase in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from fangyan.audio import Samples
from fangyan.audio.pauses import pause_frames, phrases
from fangyan.languages import CHINESE, chinese_share, clear_language
from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder
from fangyan.search.hypothesis import log_probabilities

Spans = tuple[tuple[float, float], ...]

_FRAME_SECONDS = 0.02
_LEAST_PHRASE_FRAMES = 40  # Less speech tells too little.
_CLEARLY_CHINESE = 0.5


def detect_languages(
    decoder: Decoder, cache: KVCache, start: int, tokens: Mapping[str, int], speech: Sequence[Samples]
) -> list[tuple[str, Spans]]:
    """For each clip, the language to write it in, and the seconds that are clearly in another.

    Whisper writes one language at a time, and drops or translates the rest. So the start token is fed once
    for the whole clip and once for each phrase, with the other phrases hidden from it, all in one pass.
    """
    parts = [_phrases(samples) for samples in speech]
    count = 1 + max(map(len, parts))
    hidden_frames = torch.zeros(len(speech), 1, count, max(cache.memory_lengths), dtype=torch.bool)
    for clip, own in enumerate(parts):
        for row, (first, last) in enumerate(own, 1):
            hidden_frames[clip, 0, row, :first] = hidden_frames[clip, 0, row, last : own[-1][1]] = True
    shown = (~hidden_frames).to(cache.device).split([len(memory.lengths) for memory in cache.memories])
    memories = [
        replace(memory, mask=own[..., : max(memory.lengths)] & (True if memory.mask is None else memory.mask))
        for memory, own in zip(cache.memories, shown, strict=True)
    ]
    alone = torch.eye(count, dtype=torch.bool, device=cache.device)[None]
    states = decoder(torch.full((len(speech), count), start, device=cache.device), KVCache(memories), alone)
    rows = log_probabilities(decoder.output(states)[..., list(tokens.values())]).exp().tolist()
    return [
        _choose([dict(zip(tokens, row, strict=True)) for row in own_rows[: 1 + len(own)]], own)
        for own_rows, own in zip(rows, parts, strict=True)
    ]


def _phrases(samples: Samples) -> list[tuple[int, int]]:
    pauses = pause_frames(samples, _FRAME_SECONDS)
    found = phrases(pauses, 0, len(pauses), _LEAST_PHRASE_FRAMES, most=0)
    return found if len(found) > 1 else []


def _choose(rows: Sequence[Mapping[str, float]], parts: Sequence[tuple[int, int]]) -> tuple[str, Spans]:
    whole, *others = rows
    is_chinese = [chinese_share(row) >= _CLEARLY_CHINESE for row in others]
    language = CHINESE if any(is_chinese) else clear_language(whole)
    foreign = (
        (first * _FRAME_SECONDS, last * _FRAME_SECONDS)
        for (first, last), row in zip(parts, others, strict=True)
        if clear_language(row) not in (CHINESE, language)
    )
    return language, tuple(foreign)
