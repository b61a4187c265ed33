"""Searches over the CTC log-probabilities (frames, vocabulary) of one clip."""

import heapq
import math
from collections.abc import Iterator

from torch import Tensor

from fangyan.search.context import ContextGraph, Match
from fangyan.search.hypothesis import Hypothesis

BLANK = 0

# For each prefix, the probability of its paths that end in a blank, and of those that end in its last token.
Beam = dict[tuple[int, ...], tuple[float, float]]
Frame = dict[int, float]  # Probabilities by token.


def ctc_greedy(log_probs: Tensor) -> Hypothesis:
    scores, path = log_probs.max(-1)
    tokens = path.unique_consecutive()
    return Hypothesis(tuple(tokens[tokens != BLANK].tolist()), float(scores.sum()))


class _Boosts:
    """A context graph's bonuses, as factors on the probabilities of paths."""

    def __init__(self, graph: ContextGraph) -> None:
        self._graph, self.is_by_letter = graph, graph.is_by_letter
        self.matches: dict[tuple[int, ...], Match] = {(): Match()}

    def __call__(self, prefix: tuple[int, ...], token: int) -> float:
        before, longer = self.matches[prefix], (*prefix, token)
        if longer not in self.matches:
            self.matches[longer] = self._graph.follow(before, token)
        return math.exp(self.matches[longer].held - before.held)

    def without_advance(self, item: tuple[tuple[int, ...], tuple[float, float]]) -> float:
        """A prefix's probability with only the bonuses that it has earned."""
        return sum(item[1]) * math.exp(-self.matches[item[0]].advanced)

    def hypothesis(self, prefix: tuple[int, ...], boosted_score: float) -> Hypothesis:
        match = self.matches[prefix]
        return Hypothesis(prefix, boosted_score - match.held, bonus=match.earned)


def ctc_prefix_beam(log_probs: Tensor, width: int, graph: ContextGraph | None = None) -> list[Hypothesis]:
    """The `width` likeliest label sequences, best first."""
    boosts = _Boosts(graph) if graph else None
    beam: Beam = {(): (1.0, 0.0)}
    log_scale = 0.0
    for frame, ceilings in _frames(log_probs, width, graph):
        grown = _advance(beam, frame, ceilings, width, boosts)
        kept = heapq.nlargest(width, grown.items(), key=lambda item: sum(item[1]))
        if boosts and boosts.is_by_letter:
            # Most words then begin like some phrase, and false starts must not crowd out what was said.
            kept += heapq.nlargest(width, grown.items(), key=boosts.without_advance)
        # Plain probabilities, rescaled at each frame, are much cheaper to add than logarithms.
        best = sum(kept[0][1])
        log_scale += math.log(best)
        beam = {prefix: (blank / best, last / best) for prefix, (blank, last) in kept if blank + last > 0}
    finish = boosts.hypothesis if boosts else Hypothesis
    found = (finish(prefix, log_scale + math.log(sum(paths))) for prefix, paths in beam.items())
    return sorted(found, key=lambda hypothesis: -hypothesis.total)


def _frames(log_probs: Tensor, width: int, graph: ContextGraph | None) -> Iterator[tuple[Frame, list[float]]]:
    """Each frame's likeliest tokens, and the most that each can be worth with a bonus, in falling order."""
    ceilings = log_probs
    if graph:
        ceilings = log_probs.clone()
        if gains := graph.largest_gains():
            ceilings[:, list(gains)] += log_probs.new_tensor(list(gains.values()))
        # However many phrases there are, the blank and the likeliest token keep their places.
        ceilings[:, BLANK] = math.inf
        ceilings.scatter_(1, log_probs.argmax(1, keepdim=True), math.inf)
    top = ceilings.topk(min(2 * width if graph else width, log_probs.shape[-1]))
    probabilities = log_probs.gather(1, top.indices).double().exp().tolist()
    for row in zip(top.indices.tolist(), probabilities, top.values.double().exp().tolist(), strict=True):
        yield dict(zip(row[0], row[1], strict=True)), row[2]


def _advance(beam: Beam, frame: Frame, ceilings: list[float], width: int, boosts: _Boosts | None) -> Beam:
    """Extend the beam by one frame."""

    def reaching(prefix: tuple[int, ...], token: int) -> float:
        blank, last = beam[prefix]
        paths = blank if prefix and prefix[-1] == token else blank + last
        return paths * boosts(prefix, token) if boosts else paths

    blank_probability = frame.get(BLANK, 0.0)
    grown: Beam = {}
    for prefix, (blank, last) in beam.items():
        again = frame.get(prefix[-1], 0.0) if prefix else 0.0
        from_parent = reaching(prefix[:-1], prefix[-1]) if again and prefix[:-1] in beam else 0.0
        grown[prefix] = ((blank + last) * blank_probability, (last + from_parent) * again)

    # A new prefix has one parent, so one that cannot beat the weakest old prefix is skipped at no loss.
    ranks = (
        map(boosts.without_advance, grown.items())
        if boosts and boosts.is_by_letter
        else map(sum, grown.values())
    )
    floor = min(ranks) if len(grown) >= width else 0.0
    for prefix, paths in beam.items():
        for (token, probability), ceiling in zip(frame.items(), ceilings, strict=True):
            if sum(paths) * ceiling <= floor:
                break
            if token != BLANK:
                grown.setdefault((*prefix, token), (0.0, reaching(prefix, token) * probability))
    return grown
