"""Trying listed phrases in the places where a finished hypothesis sounds like them.

A beam often drops a rare phrase before it is whole, above all where a character takes several tokens.
Here each one is put in place, and the decoder judges them all in one pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from fangyan.hotwords.compiled import CompiledHotwords
from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder
from fangyan.search.hypothesis import OTHERS, Hypothesis
from fangyan.search.rescore import token_scores
from fangyan.text.script import to_script

_LOOKAHEAD = 3  # Tokens after a phrase that must still fit it.
_MOST_TRIES = 6  # For each 32 tokens of a hypothesis.


class _Try(NamedTuple):
    first: int
    last: int  # The tokens from first up to last give way to these.
    tokens: tuple[int, ...]
    bonus: float  # Beyond what the hypothesis had.


def respell(
    hypothesis: Hypothesis,
    hotwords: CompiledHotwords,
    decoder: Decoder,
    cache: KVCache,
    prefix: Sequence[int],
    end: int,
) -> Hypothesis:
    """`cache` is for this clip alone."""
    tokens = hypothesis.tokens
    if hypothesis.stuck:
        return hypothesis
    tries = list(dict.fromkeys(_tries(hypothesis, hotwords)))[: _MOST_TRIES * (1 + len(tokens) // 32)]
    if not tries:
        return hypothesis
    ended = (*tokens, end)
    texts = [(*tokens[: each.first], *each.tokens, *ended[each.last :][:_LOOKAHEAD]) for each in tries]
    reach = max(each.last for each in tries) + _LOOKAHEAD
    [(before, *scores)] = token_scores(decoder, cache, [prefix], [[ended[:reach], *texts]])
    changes = [
        float(new.sum() - before[: each.last + _LOOKAHEAD].sum())
        for each, new in zip(tries, scores, strict=True)
    ]
    taken: dict[_Try, float] = {}
    for each, change in sorted(zip(tries, changes, strict=True), key=lambda pair: -pair[0].bonus - pair[1]):
        if change + each.bonus > 0 and all(
            each.last <= other.first or other.last <= each.first for other in taken
        ):
            taken[each] = change
    for each in sorted(taken, reverse=True):
        tokens = (*tokens[: each.first], *each.tokens, *tokens[each.last :])
    return replace(hypothesis, tokens=tokens, score=hypothesis.score + sum(taken.values()), steps=())


def _tries(hypothesis: Hypothesis, hotwords: CompiledHotwords) -> Iterator[_Try]:
    """The closest in sound come first."""
    tokens, vocabulary, graph = hypothesis.tokens, hotwords.vocabulary, hotwords.whole_graph
    pieces = [vocabulary.spell(token) for token in tokens]
    spelt = b"".join(pieces)
    text = spelt.decode(errors="surrogateescape")
    offsets = [0, *accumulate(len(each.encode(errors="surrogateescape")) for each in text)]
    # Where a token and a character begin together: the token's number, by the character's.
    characters = {offset: index for index, offset in enumerate(offsets)}
    joints = {
        characters[offset]: index
        for index, offset in enumerate([0, *accumulate(map(len, pieces))])
        if offset in characters
    }
    spoken = [index for index, each in enumerate(text) if each.isalnum()]
    heard = "".join(text[index] for index in spoken)
    earned, simplified = graph.read(tokens).earned, to_script(heard, "simplified")
    for phrase, start in hotwords.sounding_like(heard, traditional=simplified != heard):
        if to_script(phrase, "simplified") == simplified[start : start + len(phrase)]:
            continue
        left, right = spoken[start], spoken[start + len(phrase) - 1] + 1
        outer = max(each for each in joints if each <= left), min(each for each in joints if each >= right)
        written = text[outer[0] : left] + phrase + text[right : outer[1]]
        if not written.isprintable() or vocabulary.missing([written]):
            continue
        first, last, new = joints[outer[0]], joints[outer[1]], tuple(vocabulary.encode(written))
        while not pieces[last - 1]:  # Time tokens that follow the phrase stay.
            last -= 1
        bonus = graph.read((*tokens[:first], *new, *tokens[last:])).earned - earned
        if bonus > 0 and _most_gained(hypothesis, first, last, new) + bonus > 0:
            yield _Try(first, last, new, bonus)


def _most_gained(hypothesis: Hypothesis, first: int, last: int, new: Sequence[int]) -> float:
    """The search saw how likely the new token is where the texts part. At best, the rest is certain."""
    while first < last - 1 and len(new) > 1 and new[0] == hypothesis.tokens[first]:
        first, new = first + 1, new[1:]
    steps, old = hypothesis.steps[first:], hypothesis.tokens[first : last + _LOOKAHEAD]
    lost = sum(step[token] for step, token in zip(steps, old, strict=False))
    return steps[0].get(new[0], steps[0][OTHERS]) - lost
