"""Attention rescoring: the decoder chooses among the CTC search's hypotheses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import TokenDecoder
from fangyan.search.hypothesis import Hypothesis, log_probabilities
from fangyan.search.tree import feed_trees


def rescore(
    decoder: TokenDecoder,
    cache: KVCache,
    prefixes: Sequence[Sequence[int]],
    candidates: Sequence[Sequence[Hypothesis]],
    end: int,
    ctc_shares: Sequence[float] = (),
) -> list[Hypothesis]:
    """For each clip, the candidate whose tokens and ending the decoder finds likeliest, bonus included.

    `ctc_shares` gives each clip's CTC scores a say in that. A winner's score is the decoder's alone.
    """
    texts = [[(*each.tokens, end) for each in hypotheses] for hypotheses in candidates]
    winners = []
    all_scores, shares = token_scores(decoder, cache, prefixes, texts), ctc_shares or [0] * len(texts)
    for hypotheses, scores, share in zip(candidates, all_scores, shares, strict=True):
        pairs = [(each, float(s.sum())) for each, s in zip(hypotheses, scores, strict=True)]
        ranks = [share * each.score + (1 - share) * score + each.bonus for each, score in pairs]
        winner, score = pairs[ranks.index(max(ranks))]
        winners.append(replace(winner, score=score))
    return winners


def token_scores(
    decoder: TokenDecoder,
    cache: KVCache,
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
