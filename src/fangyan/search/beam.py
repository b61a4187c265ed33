"""Attention beam search, for a batch of clips."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fangyan.nn.cache import DecoderCache
from fangyan.nn.decoder import Decoder
from fangyan.search.hypothesis import Hypothesis, log_probabilities
from fangyan.search.loops import is_looping, starts_looping
from fangyan.search.tree import feed_trees


@dataclass(frozen=True)
class BeamRules:
    """The points on which the families' searches differ."""

    width: int
    end: int
    suppressed: tuple[int, ...] = ()
    suppressed_first: tuple[int, ...] = ()  # Besides, at the first step.
    temperature: float = 1.0
    length_divisor: Callable[[int], float] | None = None  # Final scores are divided by this of the length.
    refill: bool = False  # An ended hypothesis gives its place in the beam to a live one.


class _Beam:
    """The hypotheses of one clip."""

    def __init__(self, rules: BeamRules, limit: int, break_loops: bool) -> None:
        self.rules, self.limit, self.break_loops = rules, limit, break_loops
        self.live = [Hypothesis((), 0.0)]
        self.ended: list[Hypothesis] = []
        self.parents = [0]  # For each live hypothesis, the row that it continued.
        self.result: Hypothesis | None = None

    def advance(self, scores: list[list[float]], tokens: list[list[int]]) -> None:
        rules = self.rules
        candidates = [
            (hypothesis.score + score, row, token)
            for row, hypothesis in enumerate(self.live)
            for score, token in zip(scores[row], tokens[row], strict=True)
            if score > -math.inf
        ]
        previous, ended = self.live, self.ended
        if not rules.refill:
            candidates += [(hypothesis.score, ~index, rules.end) for index, hypothesis in enumerate(ended)]
            self.ended = []
        self.live, self.parents = [], []
        for score, row, token in sorted(candidates, key=lambda candidate: -candidate[0]):
            if token == rules.end:
                self.ended.append(ended[~row] if row < 0 else Hypothesis(previous[row].tokens, score))
            else:
                longer = (*previous[row].tokens, token)
                if self.break_loops and starts_looping(longer):
                    continue
                self.live.append(Hypothesis(longer, score))
                self.parents.append(row)
            if len(self.live) + (0 if rules.refill else len(self.ended)) == rules.width:
                break
        self.result = self._conclude(previous[0])

    def _conclude(self, last_leader: Hypothesis) -> Hypothesis | None:
        best = max(self.ended, key=self._rank, default=None)
        if not self.live:
            return best or Hypothesis(last_leader.tokens, last_leader.score, stuck=True)
        leader = self.live[0]
        # Without a length divisor scores only fall, so an ending in the lead has won. With one, the search
        # waits for a full set of endings, but unlikely ones never cut short a better hypothesis.
        enough = self.rules.length_divisor is None or len(self.ended) >= self.rules.width
        if best and enough and best.score >= leader.score:
            return best
        if len(leader.tokens) < self.limit and not is_looping(leader.tokens):
            return None
        if best and (self.break_loops or self._rank(best) >= self._rank(leader)):
            return best
        return Hypothesis(leader.tokens, leader.score, stuck=True)

    def _rank(self, hypothesis: Hypothesis) -> float:
        divisor = self.rules.length_divisor
        return hypothesis.score / divisor(len(hypothesis.tokens)) if divisor else hypothesis.score


def attention_beam(
    decoder: Decoder,
    cache: DecoderCache,
    prefixes: Sequence[Sequence[int]],
    limits: Sequence[int],
    rules: BeamRules,
    break_loops: bool = False,
) -> list[Hypothesis]:
    """The best continuation of each clip's prefix, of at most its limit in tokens.

    A clip whose decoder loops is stopped and comes back marked as stuck. With `break_loops`, tokens that
    would repeat a phrase are passed over instead.
    """
    device = cache.device
    beams = active = [_Beam(rules, limit, break_loops) for limit in limits]
    hidden, visible, _ = feed_trees(decoder, cache, [[prefix] for prefix in prefixes])
    last = (range(len(prefixes)), [len(prefix) - 1 for prefix in prefixes])
    hidden, visible = hidden[last][:, None], visible[last][:, None]
    suppressed = torch.tensor(rules.suppressed + rules.suppressed_first, dtype=torch.long, device=device)
    own_slots = torch.eye(rules.width, dtype=torch.bool, device=device)
    while True:
        top = _likeliest(decoder.output(hidden), suppressed, rules)
        suppressed = suppressed[: len(rules.suppressed)]
        for beam, scores, tokens in zip(active, top[0].tolist(), top[1].tolist(), strict=True):
            beam.advance(scores, tokens)
        kept = [index for index, beam in enumerate(active) if beam.result is None]
        if not kept:
            return [beam.result for beam in beams if beam.result]
        if len(kept) < len(active):
            active, cache, visible = [active[index] for index in kept], cache.select(kept), visible[kept]
        # Rows that a beam does not need repeat its first: shapes then never depend on the other clips.
        rows = [
            [(parent, each.tokens[-1]) for parent, each in zip(beam.parents, beam.live, strict=True)]
            for beam in active
        ]
        padded = [row + row[:1] * (rules.width - len(row)) for row in rows]
        parents, new_tokens = torch.tensor(padded, device=device).unbind(-1)
        inherited = visible.take_along_dim(parents[..., None], dim=1)
        visible = torch.cat([inherited, own_slots.expand(len(active), -1, -1)], dim=-1)
        hidden = decoder(new_tokens, cache, visible)


def _likeliest(logits: Tensor, suppressed: Tensor, rules: BeamRules) -> tuple[Tensor, Tensor]:
    log_probs = log_probabilities(logits if rules.temperature == 1 else logits.float() / rules.temperature)
    # One more than the width, since one of them may be the end token or begin a loop.
    return log_probs.index_fill_(-1, suppressed, -math.inf).topk(min(rules.width + 1, logits.shape[-1]))
