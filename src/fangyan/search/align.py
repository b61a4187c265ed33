"""Forced alignment: when each token was spoken, by CTC or by the decoder's cross-attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder
from fangyan.search.ctc import BLANK
from fangyan.search.hypothesis import log_probabilities

Floats = NDArray[np.float64]

_FLOOR = -100.0  # Keeps running sums finite where a token was suppressed.
_PAUSE_SCORE = 3.0  # In standard deviations of attention: about what a token scores on its own frames.
# Of leaving or rejoining the speech anywhere but in a pause. A decoder that skips, skips whole phrases.
_JUMP_COST = 12.0


@dataclass(frozen=True, slots=True)
class TokenTime:
    start: float  # The aligners count in encoder frames.
    end: float
    probability: float


def align_ctc(log_probs: Sequence[Tensor], texts: Sequence[Sequence[int]]) -> list[list[TokenTime]]:
    """The likeliest CTC path through each clip's tokens. A token's probability is its peak on that path."""
    # One copy to the device and one back, however many clips there are.
    tokens = torch.tensor([token for text in texts for token in (BLANK, *text)], device=log_probs[0].device)
    columns = tokens.split([1 + len(text) for text in texts])
    chosen = [each.index_select(1, own).flatten() for each, own in zip(log_probs, columns, strict=True)]
    scores = torch.cat(chosen).cpu().clamp_min(_FLOOR).double().split(list(map(len, chosen)))
    return [
        _ctc_times(each.view(-1, 1 + len(text)).T.numpy(), text)
        for each, text in zip(scores, texts, strict=True)
    ]


def _ctc_times(scores: Floats, tokens: Sequence[int]) -> list[TokenTime]:
    """`scores` has a row for the blank, and then one for each token."""
    repeated = [index > 0 and tokens[index - 1] == token for index, token in enumerate(tokens)]
    return [
        TokenTime(start, end, float(np.exp(row[int(start) : int(np.ceil(end))].max())))
        for row, (start, end) in zip(scores[1:], _best_path(scores[1:], scores[0], repeated), strict=True)
    ]


def align_attention(
    decoder: Decoder,
    cache: KVCache,
    prefix: Sequence[int],
    tokens: Sequence[int],
    heads: Sequence[tuple[int, int]],
    pauses: NDArray[np.bool_],
) -> list[TokenTime]:
    """Follow the (layer, head) pairs that track the speech, for a cache of one clip.

    `pauses` has an entry for each encoder frame that holds audio. Attention always rests somewhere, so it
    cannot tell a pause by itself.
    """
    queries: list[Tensor] = []
    cache.length = 0
    hidden = decoder(torch.tensor([[*prefix, *tokens]], device=cache.device), cache, queries=queries)[0]
    first = len(prefix) - 1  # The row that predicts a token is the one that listens to it.
    log_probs = log_probabilities(decoder.output(hidden[first:-1]))
    probabilities = log_probs[range(len(tokens)), list(tokens)].exp().tolist()

    layers = cache.memories[0].layers
    query = torch.stack([queries[layer][0, head] for layer, head in heads]).float()
    key = torch.stack([layers[layer][0, 0, head, : len(pauses)] for layer, head in heads]).float()
    weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1)
    # Compare tokens within each frame, so that frames which draw every token's attention count for none.
    spread, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
    scores = ((weights - mean) / spread.clamp_min(1e-9)).mean(0)[first:-1].double().cpu().numpy()
    scores[:, pauses] = scores[:, pauses].clip(max=0)
    at_pause = np.convolve(np.pad(pauses, 2, constant_values=True), np.ones(4), "valid") > 0
    jumps = np.where(at_pause, 0.0, _JUMP_COST)
    spans = _best_path(scores, np.where(pauses, _PAUSE_SCORE, 0.0), [False] * len(tokens), jumps)
    return [TokenTime(*span, probability) for span, probability in zip(spans, probabilities, strict=True)]


def _best_path(
    tokens: Floats, gap: Floats, gap_before: Sequence[bool], jumps: Floats | None = None
) -> list[tuple[float, float]]:
    """The frames of each token on the best path that visits them in order, with gaps allowed between.

    `tokens` (tokens, frames) and `gap` (frames) are scores; `gap_before` says where a gap is required.
    `jumps` (frames + 1) is the cost of starting or ending a gap at each boundary between frames.
    """
    count, frames = tokens.shape
    # A decoder can write more tokens than there are frames; these then share frames.
    parts = -(-(count + sum(gap_before)) // frames)
    tokens, gap = tokens.repeat(parts, axis=1), gap.repeat(parts)
    costs = None if jumps is None else jumps.repeat(parts)[: len(gap) + 1]

    def add_gap(before: Floats, is_needed: bool) -> tuple[Floats, NDArray[np.intp]]:
        if costs is None:
            return _extend(before, gap, may_be_empty=not is_needed)
        after, starts = _extend(before - costs, gap, may_be_empty=False)
        is_taken = after - costs > before
        return np.where(is_taken, after - costs, before), np.where(is_taken, starts, np.arange(len(before)))

    # Each array holds, for each frame boundary, the best score of having finished that state there.
    after_token = np.concatenate([[0.0], np.full(len(gap), -np.inf)])
    steps = []
    for scores, needs_gap in zip(tokens, gap_before, strict=True):
        after_gap, gap_starts = add_gap(after_token, needs_gap)
        after_token, token_starts = _extend(after_gap, scores, may_be_empty=False)
        steps.append((gap_starts, token_starts))

    spans = []
    end = add_gap(after_token, is_needed=False)[1][-1]
    for gap_starts, token_starts in reversed(steps):
        start = token_starts[end]
        spans.append((int(start) / parts, int(end) / parts))
        end = gap_starts[start]
    return spans[::-1]


def _extend(before: Floats, scores: Floats, may_be_empty: bool) -> tuple[Floats, NDArray[np.intp]]:
    """Add one state that lasts any number of frames; also says where it starts for each end."""
    total = np.concatenate([[0.0], scores.cumsum()])
    gain = before - total
    best = np.maximum.accumulate(gain)
    starts = np.maximum.accumulate(np.where(gain == best, np.arange(len(gain)), 0))
    if not may_be_empty:
        best, starts = np.concatenate([[-np.inf], best[:-1]]), np.concatenate([[0], starts[:-1]])
    return best + total, starts
