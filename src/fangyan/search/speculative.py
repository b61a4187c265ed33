"""Speculative decoding: a greedy search that checks a draft many tokens at a time, and is only faster."""

from collections.abc import Sequence

import torch

from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder
from fangyan.search.beam import BeamRules, allowed_log_probs
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.loops import is_looping

_LATER_GUESSES = 12  # After a disagreement the draft is less trusted, and a long pass would often be wasted.
_ROUND_TO = 8  # Kernels are compiled for each new number of tokens.


class _Drafted:
    """One clip's text so far, and its place in the draft."""

    def __init__(self, prefix: Sequence[int], draft: Sequence[int], limit: int, end: int) -> None:
        self._draft, self._place, self._limit, self._end = draft, 0, limit, end
        self._tokens: list[int] = []
        self._score = 0.0
        self.known, self.guesses = list(prefix), list(draft[:limit])  # To be fed next, in this order.
        self.result: Hypothesis | None = None

    def accept(self, scores: Sequence[float], choices: Sequence[int]) -> int:
        """Take the decoder's choices as far as it was fed them. Returns how many fed tokens stand."""
        standing = len(self.known)
        for guess in (*self.guesses, None):
            token, self._score = choices[standing - 1], self._score + scores[standing - 1]
            if token == self._end:
                self.result = Hypothesis(tuple(self._tokens), self._score)
                break
            self._tokens.append(token)
            if len(self._tokens) >= self._limit or is_looping(self._tokens):
                self.result = Hypothesis(tuple(self._tokens), self._score, stuck=True)
                break
            if token != guess:
                self._rejoin(token)
                break
            standing, self._place = standing + 1, self._place + 1
        return standing

    def _rejoin(self, token: int) -> None:
        """Go on after the token if the draft has it nearby, and otherwise take it for a substitution."""
        nearby = (self._place + step for step in (0, 1, -1, 2))
        found = (place for place in nearby if 0 <= place < len(self._draft) and self._draft[place] == token)
        self._place = next(found, self._place) + 1
        room = min(_LATER_GUESSES, self._limit - len(self._tokens))
        self.known, self.guesses = [token], list(self._draft[self._place :][:room])


def speculative_greedy(
    decoder: Decoder,
    cache: KVCache,
    prefixes: Sequence[Sequence[int]],
    drafts: Sequence[Sequence[int]],
    limits: Sequence[int],
    rules: BeamRules,
) -> list[Hypothesis]:
    """What `attention_beam` gives at width 1, for rules that treat the first step like any other."""
    device = cache.device
    clips = active = [_Drafted(*each, rules.end) for each in zip(prefixes, drafts, limits, strict=True)]
    suppressed = torch.tensor(rules.suppressed, dtype=torch.long, device=device)
    standing = torch.zeros(len(clips), 0, dtype=torch.bool, device=device)  # The slots that were right.
    cache.length = 0
    while True:
        rows = [each.known + each.guesses for each in active]
        size = -(-max(map(len, rows)) // _ROUND_TO) * _ROUND_TO
        tokens = torch.tensor([row + [0] * (size - len(row)) for row in rows], device=device)
        causal = torch.ones(len(rows), size, size, dtype=torch.bool, device=device).tril()
        hidden = decoder(tokens, cache, torch.cat([standing[:, None].expand(-1, size, -1), causal], dim=-1))
        scores, choices = allowed_log_probs(decoder.output(hidden), suppressed, rules).max(-1)
        counts = list(map(_Drafted.accept, active, scores.tolist(), choices.tolist(), strict=True))
        if not (kept := [index for index, each in enumerate(active) if each.result is None]):
            return [each.result for each in clips if each.result]
        right = torch.arange(size, device=device) < torch.tensor(counts, device=device)[:, None]
        standing = torch.cat([standing, right], dim=1)
        if len(kept) < len(active):
            active, cache, standing = [active[index] for index in kept], cache.select(kept), standing[kept]
