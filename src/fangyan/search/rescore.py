"""Attention rescoring: the decoder chooses among the CTC search's hypotheses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from fangyan.nn.cache import DecoderCache
from fangyan.nn.decoder import Decoder
from fangyan.search.hypothesis import Hypothesis, log_probabilities
from fangyan.search.tree import feed_trees


def rescore(
    decoder: Decoder,
    cache: DecoderCache,
    prefixes: Sequence[Sequence[int]],
    candidates: Sequence[Sequence[Hypothesis]],
    end: int,
) -> list[Hypothesis]:
    """For each clip, the candidate whose tokens and ending the decoder finds likeliest."""
    texts = [[(*each.tokens, end) for each in hypotheses] for hypotheses in candidates]
    winners = []
    for hypotheses, scores in zip(candidates, token_scores(decoder, cache, prefixes, texts), strict=True):
        scored = (replace(each, score=float(s.sum())) for each, s in zip(hypotheses, scores, strict=True))
        winners.append(max(scored, key=lambda hypothesis: hypothesis.total))
    return winners


def token_scores(
    decoder: Decoder,
    cache: DecoderCache,
    prefixes: Sequence[Sequence[int]],
    texts: Sequence[Sequence[Sequence[int]]],
) -> Iterator[tuple[Tensor, ...]]:
    """For each clip and each of its texts, every token's log-probability, from one pass of the decoder."""
    sequences = [[[*prefix, *text[:-1]] for text in own] for prefix, own in zip(prefixes, texts, strict=True)]
    hidden, _, paths = feed_trees(decoder, cache, sequences)
    for states, prefix, own, clip_paths in zip(hidden, prefixes, texts, paths, strict=True):
        log_probs = log_probabilities(decoder.output(states))
        slots = [slot for path in clip_paths for slot in path[len(prefix) - 1 :]]
        targets = [token for text in own for token in text]
        yield log_probs[slots, targets].cpu().split([len(text) for text in own])
