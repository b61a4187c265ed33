"""A list of hotwords in the terms of one model, worked out once and used for every clip."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fangyan.hotwords.filtering import PhraseFilter
from fangyan.hotwords.phrases import Hotwords
from fangyan.nn.context import NO_PHRASE, ContextModule
from fangyan.search.context import ContextGraph, Spellings, fold
from fangyan.text.normalise import tokenise
from fangyan.text.script import to_script
from fangyan.text.vocabulary import Vocabulary

# Bonuses are log-probabilities. A longer phrase is less likely to be heard by chance, and so earns more.
PER_CHARACTER = 3.0
MOST_CHARACTERS = 5
PER_WEIGHT = 2.0  # Times the weight's logarithm.
FILTER_SLACK = 3.0
MOST_SURVIVORS = 16

_NOT_SPOKEN = re.compile(r"[^\w\s'&+.-]")
_NAMED = 10


@dataclass(frozen=True, slots=True)
class Phrase:
    """One way to write a hotword."""

    text: str
    bonus: float


class CompiledHotwords:
    def __init__(self, hotwords: Hotwords, vocabulary: Vocabulary, spellings: Spellings) -> None:
        self._vocabulary, self._spellings = vocabulary, spellings
        self._vectors: dict[tuple[int, ...], Tensor] = {}
        bonuses = _bonuses(hotwords)
        missing = set(vocabulary.missing(bonuses))
        unwritten = dict.fromkeys(hotwords.phrases)
        self.phrases = []
        for text, (bonus, listed) in bonuses.items():
            if missing.isdisjoint(text.lower()):
                self.phrases.append(Phrase(text, bonus))
                for each in listed:
                    unwritten.pop(each, None)
        if unwritten:
            _report(list(unwritten), missing)

    @cached_property
    def whole_graph(self) -> ContextGraph:
        return self.graph(self.phrases)

    def graph(self, phrases: Sequence[Phrase]) -> ContextGraph:
        return ContextGraph({fold(each.text.encode()): each.bonus for each in phrases}, self._spellings)

    def shortlist(self, ctc_log_probs: Tensor) -> list[Phrase]:
        return [self.phrases[index] for index in self._filter.survivors(ctc_log_probs, MOST_SURVIVORS)]

    def tokens(self, phrase: Phrase) -> tuple[int, ...]:
        return tuple(self._vocabulary.encode(phrase.text))

    def vectors(self, module: ContextModule, phrases: Sequence[Phrase]) -> Tensor:
        """Each phrase is embedded when a clip first needs it, and alone, so that no other changes it."""
        listed = [NO_PHRASE, *map(self.tokens, phrases)]
        for tokens in listed:
            if tokens not in self._vectors:
                self._vectors[tokens] = module.embed([tokens])
        return torch.cat([self._vectors[tokens] for tokens in listed])

    @cached_property
    def _filter(self) -> PhraseFilter:
        floors = [-each.bonus - FILTER_SLACK for each in self.phrases]
        return PhraseFilter([self.tokens(each) for each in self.phrases], floors)


def _bonuses(hotwords: Hotwords) -> dict[str, tuple[float, list[str]]]:
    """For each spelling, as typed or in either script: its bonus, and the hotwords that it stands for."""
    typed = _NOT_SPOKEN.sub("", "\n".join(hotwords.phrases))
    scripts = [
        text.split("\n") for text in (typed, *(to_script(typed, s) for s in ("simplified", "traditional")))
    ]
    found: dict[str, tuple[float, list[str]]] = {}
    for phrase, weight, units, *texts in zip(
        hotwords.phrases, hotwords.weights, tokenise(hotwords.phrases), *scripts, strict=True
    ):
        # An alphabetic word counts as a character for every three letters.
        size = sum(math.ceil(len(unit) / 3) for unit in units)
        bonus = PER_CHARACTER * min(size, MOST_CHARACTERS) + PER_WEIGHT * math.log(weight)
        for text in dict.fromkeys(texts):
            best, listed = found.get(text, (0.01, []))
            found[text] = (max(best, bonus), [*listed, phrase])
    return found


def _report(phrases: Sequence[str], missing: set[str]) -> None:
    named = [
        f"{each} (no {''.join(sorted(missing.intersection(each.lower())))})" for each in phrases[:_NAMED]
    ]
    more = f" and {len(phrases) - _NAMED} more" if len(phrases) > _NAMED else ""
    logging.getLogger("fangyan").warning(
        "The model cannot write these hotwords, which are left out: %s%s.", ", ".join(named), more
    )
