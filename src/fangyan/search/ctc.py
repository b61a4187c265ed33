"""Searches over the CTC log-probabilities (frames, vocabulary) of one clip."""

import heapq
import math

from torch import Tensor

from fangyan.search.hypothesis import Hypothesis

BLANK = 0

# For each prefix, the probability of its paths that end in a blank, and of those that end in its last token.
Beam = dict[tuple[int, ...], tuple[float, float]]


def ctc_greedy(log_probs: Tensor) -> Hypothesis:
    scores, path = log_probs.max(-1)
    tokens = path.unique_consecutive()
    return Hypothesis(tuple(tokens[tokens != BLANK].tolist()), float(scores.sum()))


def ctc_prefix_beam(log_probs: Tensor, width: int) -> list[Hypothesis]:
    """The `width` likeliest label sequences, best first."""
    top = log_probs.topk(min(width, log_probs.shape[-1]))
    beam: Beam = {(): (1.0, 0.0)}
    log_scale = 0.0
    for tokens, probabilities in zip(top.indices.tolist(), top.values.double().exp().tolist(), strict=True):
        grown = _advance(beam, dict(zip(tokens, probabilities, strict=True)), width)
        kept = heapq.nlargest(width, grown.items(), key=lambda item: sum(item[1]))
        # Plain probabilities, rescaled at each frame, are much cheaper to add than logarithms.
        best = sum(kept[0][1])
        log_scale += math.log(best)
        beam = {prefix: (blank / best, last / best) for prefix, (blank, last) in kept if blank + last > 0}
    return [Hypothesis(prefix, log_scale + math.log(sum(paths))) for prefix, paths in beam.items()]


def _advance(beam: Beam, frame: dict[int, float], width: int) -> Beam:
    """Extend the beam by one frame, whose likeliest tokens come first."""

    def reaching(prefix: tuple[int, ...], token: int) -> float:
        blank, last = beam[prefix]
        return blank if prefix and prefix[-1] == token else blank + last

    blank_probability = frame.pop(BLANK, 0.0)
    grown: Beam = {}
    for prefix, (blank, last) in beam.items():
        again = frame.get(prefix[-1], 0.0) if prefix else 0.0
        from_parent = reaching(prefix[:-1], prefix[-1]) if again and prefix[:-1] in beam else 0.0
        grown[prefix] = ((blank + last) * blank_probability, (last + from_parent) * again)

    # A new prefix has one parent, so one that cannot beat the weakest old prefix is skipped at no loss.
    floor = min(map(sum, grown.values())) if len(grown) == width else 0.0
    for prefix, paths in beam.items():
        for token, probability in frame.items():
            if sum(paths) * probability <= floor:
                break
            grown.setdefault((*prefix, token), (0.0, reaching(prefix, token) * probability))
    return grown
