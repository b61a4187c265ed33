"""A list of hotwords in the terms of one model, worked out once and used for every clip."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fangyan.corpus.hotwords import Hotwords
from fangyan.hotwords.filtering import PhraseFilter
from fangyan.nn.context import NO_PHRASE, ContextModule
from fangyan.search.context import ContextGraph, Spellings
from fangyan.text.encoding import WIDE, WORD_START
from fangyan.text.normalise import tokenise
from fangyan.text.script import in_every_script, to_script
from fangyan.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fangyan.hotwords.sounds import SoundIndex

# Bonuses are log-probabilities. A longer phrase is less likely to be heard by chance, and so earns more.
# docs/accuracy.md says which clips these were chosen on.
BASE = 1.3
PER_LENGTH = 3.6  # Times the length's logarithm.
PER_WEIGHT = 2.0  # Times the weight's logarithm.
USUAL_LIST = 1000
PER_LIST = 0.6  # Times the logarithm of how much shorter a list is: each of its phrases is likelier.
MOST_FOR_LIST = 1.5
FILTER_SLACK = 3.0
MOST_SURVIVORS = 16

# Some marks make another word: C# is not C, nor 3.5 35. Joiners are tried both ways: Wi-Fi and WiFi.
_NOT_SPOKEN = re.compile(r"[^\w\s'&+#%.-](?:(?<!\d.)|(?!\d))")
_JOINER = re.compile(r"['._-](?:(?<!\d.)|(?!\d))")
_ALL_WIDE = re.compile(f"[{WIDE}]+")
_NAMED = 10
_DISTANCE_PER_CHARACTER = 0.27  # In syllables, for each character after the first.


@dataclass(frozen=True, slots=True)
class Phrase:
    """One way to write a hotword."""

    text: str
    bonus: float


class CompiledHotwords:
    def __init__(self, hotwords: Hotwords, vocabulary: Vocabulary, spellings: Spellings) -> None:
        self.vocabulary, self._spellings = vocabulary, spellings
        self._vectors: dict[tuple[int, ...], Tensor] = {}
        bonuses = _bonuses(hotwords)
        missing = set(vocabulary.missing(bonuses))
        unwritten = dict.fromkeys(hotwords.phrases)
        self.phrases = []
        for text, (bonus, listed) in bonuses.items():
            if self._is_writable(text, missing):
                self.phrases.append(Phrase(text, bonus))
                for each in listed:
                    unwritten.pop(each, None)
        self.unwritten = tuple(unwritten)
        if unwritten:
            _report(self.unwritten, vocabulary)

    def _is_writable(self, text: str, missing: set[str]) -> bool:
        """`missing` is for the whole list. It settles Chinese characters, but words are spelt in pieces."""
        if _ALL_WIDE.fullmatch(text):
            return missing.isdisjoint(text)
        return not self.vocabulary.missing([text])

    @cached_property
    def whole_graph(self) -> ContextGraph:
        return self.graph(self.phrases)

    def graph(self, phrases: Sequence[Phrase]) -> ContextGraph:
        bonuses: dict[bytes, float] = {}
        for each in phrases:
            for text in {each.text, each.text.lower()}:  # Bytes have a letter case only within ASCII.
                key = self._spellings.fold(text.encode())
                bonuses[key] = max(each.bonus, bonuses.get(key, 0.0))
        return ContextGraph(bonuses, self._spellings)

    def shortlist(self, ctc_log_probs: Tensor) -> list[Phrase]:
        return [self.phrases[index] for index in self._filter.survivors(ctc_log_probs, MOST_SURVIVORS)]

    def tokens(self, phrase: Phrase) -> tuple[int, ...]:
        return tuple(self.vocabulary.encode(phrase.text))

    def vectors(self, module: ContextModule, phrases: Sequence[Phrase]) -> Tensor:
        """Each phrase is embedded when a clip first needs it, and alone, so that no other changes it."""
        listed = [NO_PHRASE, *map(self.tokens, phrases)]
        for tokens in listed:
            if tokens not in self._vectors:
                self._vectors[tokens] = module.embed([tokens])
        return torch.cat([self._vectors[tokens] for tokens in listed])

    def sounding_like(self, text: str, traditional: bool) -> Iterator[tuple[str, int]]:
        """Phrases and where each would start in the text, the closest first, in the text's script."""
        index, phrases = self._sounds
        for found in sorted(index.find(text), key=lambda each: (each.distance, -len(phrases[each.phrase]))):
            phrase = phrases[found.phrase]
            other = to_script(phrase, "traditional") if traditional else phrase
            yield (
                other if len(other) == len(phrase) and not self.vocabulary.missing([other]) else phrase,
                found.start,
            )

    @cached_property
    def _sounds(self) -> tuple[SoundIndex, list[str]]:
        from fangyan.hotwords.sounds import SoundIndex, has_sounds

        spellings = to_script("\n".join(each.text for each in self.phrases), "simplified").split("\n")
        phrases = [each for each in dict.fromkeys(spellings) if len(each) > 1 and has_sounds(each)]
        return SoundIndex(phrases, [_DISTANCE_PER_CHARACTER * (len(each) - 1) for each in phrases]), phrases

    @cached_property
    def _filter(self) -> PhraseFilter:
        floors = [-each.bonus - FILTER_SLACK for each in self.phrases]
        return PhraseFilter([self.tokens(each) for each in self.phrases], floors)


def _bonuses(hotwords: Hotwords) -> dict[str, tuple[float, list[str]]]:
    """For each spelling, as typed or in either script: its bonus, and the hotwords that it stands for."""
    typed = _NOT_SPOKEN.sub("", "\n".join(hotwords.phrases))
    forms = dict.fromkeys(in_every_script(typed))
    scripts = [text.split("\n") for text in forms | dict.fromkeys(_JOINER.sub("", each) for each in forms)]
    base = BASE + min(MOST_FOR_LIST, PER_LIST * math.log(USUAL_LIST / len(hotwords)))
    found: dict[str, tuple[float, list[str]]] = {}
    for phrase, weight, units, *texts in zip(
        hotwords.phrases, hotwords.weights, tokenise(hotwords.phrases), *scripts, strict=True
    ):
        # An alphabetic word counts as a character for every three letters.
        size = sum(math.ceil(len(unit) / 3) for unit in units)
        bonus = base + PER_LENGTH * math.log(max(size, 1)) + PER_WEIGHT * math.log(weight)
        for text in dict.fromkeys(texts):
            best, listed = found.get(text, (0.01, []))
            listed.append(phrase)
            found[text] = (max(best, bonus), listed)
    return found


def _report(phrases: Sequence[str], vocabulary: Vocabulary) -> None:
    named = []
    for phrase in phrases[:_NAMED]:
        missing = "".join(vocabulary.missing([_NOT_SPOKEN.sub("", phrase)])).replace(WORD_START, "")
        named.append(f"{phrase} (no {missing or 'such word'})")
    more = f" and {len(phrases) - _NAMED} more" if len(phrases) > _NAMED else ""
    logging.getLogger("fangyan").warning(
        "The model cannot write these hotwords, which are left out: %s%s.", ", ".join(named), more
    )
