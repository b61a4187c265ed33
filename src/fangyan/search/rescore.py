"""Attention rescoring: the decoder chooses among the CTC search's hypotheses."""

from collections.abc import Sequence
from dataclasses import replace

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
    sequences = [
        [[*prefix, *hypothesis.tokens] for hypothesis in hypotheses]
        for prefix, hypotheses in zip(prefixes, candidates, strict=True)
    ]
    hidden, _, paths = feed_trees(decoder, cache, sequences)
    winners = []
    for states, prefix, hypotheses, clip_paths in zip(hidden, prefixes, candidates, paths, strict=True):
        log_probs = log_probabilities(decoder.output(states))
        slots = [slot for path in clip_paths for slot in path[len(prefix) - 1 :]]
        targets = [token for hypothesis in hypotheses for token in (*hypothesis.tokens, end)]
        scores = log_probs[slots, targets].cpu().split([len(each.tokens) + 1 for each in hypotheses])
        scored = (replace(each, score=float(s.sum())) for each, s in zip(hypotheses, scores, strict=True))
        winners.append(max(scored, key=lambda hypothesis: hypothesis.total))
    return winners
