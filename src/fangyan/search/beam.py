"""Attention beam search, for a batch of clips."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import TokenDecoder
from fangyan.search.context import ContextGraph, Match
from fangyan.search.hypothesis import OTHERS, Hypothesis, log_probabilities
from fangyan.search.loops import is_looping, starts_looping
from fangyan.search.time_tokens import TimeTokens
from fangyan.search.tree import feed_trees

_ARCS = 3  # Hotword tokens offered to a hypothesis at each step, for a new phrase and for the one under way.
_HOPELESS = -8.0  # A token's log-probability with its bonus.


@dataclass(frozen=True)
class BeamRules:
    """The points on which the families' searches differ."""

    width: int
    end: int
    suppressed: tuple[int, ...] = ()
    suppressed_first: tuple[int, ...] = ()  # Besides, at the first step.
    temperature: float = 1.0
    spare_candidates: int = 1  # Beyond the width, since one may be the end token or begin a loop.
    other_end: int | None = None  # A second token that ends a text.
    length_penalty: Callable[[int], float] | None = None  # From a length, the divisor of a final score.
    refill: bool = False  # An ended hypothesis gives its place in the beam to a live one.
    early_stopping: bool = False  # An ending in the lead wins at once, even with a length penalty.
    # From a clip's token limit, the length below which an ending must outrank the live leader to win.
    min_length: Callable[[int], float] | None = None
    time_tokens: TimeTokens | None = None

    def text_of(self, tokens: Sequence[int]) -> Sequence[int]:
        return self.time_tokens.text_of(tokens) if self.time_tokens else tokens


class FixedStep(Protocol):
    """Stands in for the decoder. Changing its shape costs many steps."""

    def has_room(self, slots: int) -> bool:
        """While it has, the cache must keep its clips."""

    def __call__(self, tokens: Tensor, cache: KVCache, visible: Tensor) -> Tensor: ...


class _Candidate(NamedTuple):
    score: float
    row: int  # Of the live hypothesis that it continues, or the complement of an ended one's index.
    token: int
    match: Match


class _Beam:
    """The hypotheses of one clip."""

    def __init__(self, rules: BeamRules, limit: int, break_loops: bool, graph: ContextGraph | None) -> None:
        self.rules, self.limit, self.break_loops, self.graph = rules, limit, break_loops, graph
        self.matches = [Match()]
        self.live = [Hypothesis((), 0.0)]
        self.ended: list[Hypothesis] = []
        self.parents = [0]  # For each live hypothesis, the row that it continued.
        self.result: Hypothesis | None = None

    def advance(self, scores: list[list[float]], tokens: list[list[int]], every: np.ndarray | None) -> None:
        """Takes each row's likeliest tokens and, if there are hotwords, `every` token's log-probability."""
        rules = self.rules
        offers = [dict(zip(tokens[row], scores[row], strict=True)) for row in range(len(self.live))]
        candidates = []
        for row, (hypothesis, match, offer) in enumerate(zip(self.live, self.matches, offers, strict=True)):
            if self.graph and every is not None:
                offer |= _hotword_offers(self.graph, match, every[row])
            candidates += [
                _Candidate(hypothesis.score + score, row, token, self._follow(match, token))
                for token, score in offer.items()
                if score > -math.inf
            ]
            offer[OTHERS] = scores[row][-1]
        previous, ended = self.live, self.ended
        if not rules.refill:
            candidates += [
                _Candidate(each.score, ~index, rules.end, Match(earned=each.bonus))
                for index, each in enumerate(ended)
            ]
            self.ended = []
        self.live, self.parents, self.matches = [], [], []
        for score, row, token, match in self._in_order(candidates):
            steps = (*previous[row].steps, offers[row]) if row >= 0 else ()
            if token in (rules.end, rules.other_end):
                self.ended.append(
                    ended[~row] if row < 0 else replace(previous[row], score=score, steps=steps)
                )
            else:
                longer = (*previous[row].tokens, token)
                token_is_text = bool(rules.text_of([token]))
                if self.break_loops and token_is_text and starts_looping(rules.text_of(longer)):
                    continue
                self.live.append(Hypothesis(longer, score, bonus=match.earned, steps=steps))
                self.matches.append(match)
                self.parents.append(row)
            if len(self.live) + (0 if rules.refill else len(self.ended)) == rules.width:
                break
        self.result = self._conclude(previous[0])

    def _follow(self, match: Match, token: int) -> Match:
        if self.graph is None:
            return match
        return (
            Match(earned=match.earned)
            if token == self.rules.end
            else self.graph.follow(match, token, once=True)
        )

    def _in_order(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Half the beam ignores unfinished phrases, so that false starts never crowd out what was said."""
        candidates.sort(key=lambda each: -each.score - each.match.earned)
        sure = (self.rules.width + 1) // 2
        return candidates[:sure] + sorted(candidates[sure:], key=lambda each: -each.score - each.match.held)

    def _conclude(self, last_leader: Hypothesis) -> Hypothesis | None:
        best = max(self.ended, key=self._rank, default=None)
        if not self.live:
            return best or replace(last_leader, stuck=True)
        rules, leader = self.rules, self.live[0]
        # Without a length penalty scores only fall, so an ending in the lead has won. With one, the search
        # waits for a full set of endings, but unlikely ones never cut short a better hypothesis.
        enough = rules.length_penalty is None or rules.early_stopping or len(self.ended) >= rules.width
        if best and enough and best.total >= leader.total:
            is_short = rules.min_length and len(best.tokens) < rules.min_length(self.limit)
            if not is_short or self._rank(best) >= self._rank(leader):
                return best
        if len(leader.tokens) < self.limit and not is_looping(rules.text_of(leader.tokens)):
            return None
        if best and (self.break_loops or self._rank(best) >= self._rank(leader)):
            return best
        return replace(leader, stuck=True)

    def _rank(self, hypothesis: Hypothesis) -> float:
        divisor = self.rules.length_penalty
        return hypothesis.total / divisor(len(hypothesis.tokens)) if divisor else hypothesis.total


def _hotword_offers(graph: ContextGraph, match: Match, log_probs: np.ndarray) -> dict[int, float]:
    """The best ways to start or go on with a phrase, however unlikely alone."""
    offers: dict[int, float] = {}
    for node in dict.fromkeys([b"", match.node]):
        arcs, bonuses = graph.arcs(node)
        values = log_probs[arcs] + bonuses
        hopeful = np.flatnonzero(values > _HOPELESS)
        best = arcs[hopeful[np.argsort(-values[hopeful])[:_ARCS]]]
        offers |= zip(best.tolist(), log_probs[best].tolist(), strict=True)
    return offers


def attention_beam(
    decoder: TokenDecoder,
    cache: KVCache,
    prefixes: Sequence[Sequence[int]],
    limits: Sequence[int],
    rules: BeamRules,
    break_loops: bool = False,
    graphs: Sequence[ContextGraph | None] = (),
    fixed_step: FixedStep | None = None,
    timed_frames: Sequence[int | None] = (),
) -> list[Hypothesis]:
    """The best continuation of each clip's prefix, of at most its limit in tokens.

    A clip whose decoder loops is stopped and comes back marked as stuck. With `break_loops`, tokens that
    would repeat a phrase are passed over instead. With `fixed_step`, finished clips stay in the batch until
    it has to change its shape anyway. `timed_frames` has the length of each clip that writes time tokens,
    which stay in its result.
    """
    device = cache.device
    graphs = graphs or [None] * len(limits)
    beams = active = [
        _Beam(rules, limit, break_loops, graph) for limit, graph in zip(limits, graphs, strict=True)
    ]
    frames_of = dict(zip(beams, timed_frames, strict=False))
    for beam, frames in frames_of.items():
        if frames:  # Time tokens keep a text from being said twice, so waiting does no harm.
            beam.rules = replace(rules, early_stopping=False)
    time_tokens = rules.time_tokens if any(timed_frames) else None
    hidden, visible, _ = feed_trees(decoder, cache, [[prefix] for prefix in prefixes])
    last = (range(len(prefixes)), [len(prefix) - 1 for prefix in prefixes])
    hidden, visible = hidden[last][:, None], visible[last][:, None]
    barred = time_tokens.text_of(rules.suppressed) if time_tokens else rules.suppressed
    suppressed = torch.tensor([*barred, *rules.suppressed_first], dtype=torch.long, device=device)
    own_slots = torch.eye(rules.width, dtype=torch.bool, device=device)
    while True:
        log_probs = allowed_log_probs(decoder.output(hidden), suppressed, rules)
        if time_tokens:
            texts = [_filled([each.tokens for each in beam.live] or [()], hidden.shape[1]) for beam in active]
            time_tokens.restrict(log_probs, texts, [frames_of[beam] for beam in active])
        top = log_probs.topk(min(rules.width + rules.spare_candidates, log_probs.shape[-1]))
        every = log_probs.cpu().numpy() if any(graphs) else None
        suppressed = suppressed[: len(barred)]
        for index, (scores, tokens) in enumerate(zip(top[0].tolist(), top[1].tolist(), strict=True)):
            beam = active[index]
            if beam.result is None:
                beam.advance(scores, tokens, None if every is None else every[index])
        kept = [index for index, beam in enumerate(active) if beam.result is None]
        if not kept:
            return [beam.result for beam in beams if beam.result]
        if len(kept) < len(active) and not (fixed_step and fixed_step.has_room(cache.length + rules.width)):
            active, cache, visible = [active[index] for index in kept], cache.select(kept), visible[kept]
        rows = [
            [(parent, each.tokens[-1]) for parent, each in zip(beam.parents, beam.live, strict=True)]
            or [(0, rules.end)]
            for beam in active
        ]
        padded = [_filled(row, rules.width) for row in rows]
        parents, new_tokens = torch.tensor(padded, device=device).unbind(-1)
        inherited = visible.take_along_dim(parents[..., None], dim=1)
        visible = torch.cat([inherited, own_slots.expand(len(active), -1, -1)], dim=-1)
        hidden = (fixed_step or decoder)(new_tokens, cache, visible)


def _filled[Row](rows: list[Row], width: int) -> list[Row]:
    """Rows that a beam does not need repeat its first: shapes then never depend on the other clips."""
    return rows + rows[:1] * (width - len(rows))


def allowed_log_probs(logits: Tensor, suppressed: Tensor, rules: BeamRules) -> Tensor:
    log_probs = log_probabilities(logits if rules.temperature == 1 else logits.float() / rules.temperature)
    return log_probs.index_fill_(-1, suppressed, -math.inf)
