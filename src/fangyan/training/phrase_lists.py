"""The hotword lists that a model is shown in training: phrases of the clip, among distractors."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pypinyin import Style, lazy_pinyin

from fangyan.training.recipe import HotwordTraining

Marks = NDArray[np.bool_]  # One for each character.

_POOL = 20_000  # Texts from which distractors are cut, and in which pairs of characters are counted.
_RARE = 0.2  # The share of characters, in the least usual company, that are taken for parts of names.
_SPOKEN = 2  # Tries at a phrase of the clip.
_TONELESS = 0.3  # Of respellings.
# What the filter lets through mostly sounds like something in the clip. The rest come from other clips.
_TWINS, _NEAR_MISSES = 0.4, 0.2


class PhraseLists:
    """A listed spelling is right for a name, and wrong for a common word: a model must see both."""

    def __init__(self, settings: HotwordTraining, texts: Sequence[str]) -> None:
        self._settings = settings
        self._pool = list(texts[:: 1 + len(texts) // _POOL])
        self._pairs = Counter(pair for text in self._pool for pair in pairwise(text))
        self._most_rare = np.quantile(np.concatenate(list(map(self._familiarity, self._pool))), _RARE)
        self._characters = sorted(set().union(*texts))
        self._homophones = _grouped(self._characters, lambda each: lazy_pinyin(each, Style.TONE3)[0])
        self._near_homophones = _grouped(self._characters, lambda each: lazy_pinyin(each)[0])

    def draw(self, text: str, rng: np.random.Generator) -> tuple[str, list[str]]:
        """The text to be written, and its list. A phrase may be respelt in both, to teach copying."""
        settings, phrases, written = self._settings, [], list(text)
        if rng.random() < settings.empty:
            return text, []
        rare, taken = self._is_rare(text), np.zeros(len(text), bool)
        for _ in range(_SPOKEN if rng.random() < settings.spoken else 0):
            if taken[span := self._span(rare, rng)].any():
                continue
            taken[span] = True
            for place in span.start + np.flatnonzero(rare[span]):
                others = self._near_homophones if rng.random() < _TONELESS else self._homophones
                if rng.random() < settings.respell:
                    written[place] = _changed(text[place], others, rng)
            phrases.append("".join(written[span]))
        phrases += [self._distractor(text, rare, rng) for _ in range(rng.integers(settings.distractors + 1))]
        listed = [phrase for phrase in dict.fromkeys(map(str.strip, phrases)) if phrase]
        return "".join(written), [listed[index] for index in rng.permutation(len(listed))]

    def _distractor(self, text: str, rare: Marks, rng: np.random.Generator) -> str:
        if (kind := rng.random()) < _TWINS:
            return _changed(text[self._span(~rare, rng)], self._near_homophones, rng)
        if kind < _TWINS + _NEAR_MISSES:
            phrase = text[self._span(np.ones_like(rare), rng)]
            return _changed(phrase, dict.fromkeys(phrase, self._characters), rng)
        other = self._pool[rng.integers(len(self._pool))]
        return other[self._span(self._is_rare(other), rng)]

    def _familiarity(self, text: str) -> NDArray[np.int_]:
        """For each character, how often it stands beside one of these neighbours."""
        counts = np.array([0, *(self._pairs[pair] for pair in pairwise(text)), 0])
        return np.maximum(counts[1:], counts[:-1])

    def _is_rare(self, text: str) -> Marks:
        return self._familiarity(text) <= self._most_rare

    def _span(self, wanted: Marks, rng: np.random.Generator) -> slice:
        """Likelier the more wanted characters it holds."""
        length = min(len(wanted), int(rng.integers(self._settings.shortest, self._settings.longest + 1)))
        chances = np.convolve(wanted, np.ones(length), "valid") ** 3 + 1e-3
        start = int(rng.choice(len(chances), p=chances / chances.sum()))
        return slice(start, start + length)


def _grouped(characters: Iterable[str], sound: Callable[[str], str]) -> dict[str, list[str]]:
    """For each character, the others that have its sound."""
    groups = defaultdict(list)
    for character in (each for each in characters if each.isalpha() and not each.isascii()):
        groups[sound(character)].append(character)
    return {each: [other for other in group if other != each] for group in groups.values() for each in group}


def _changed(phrase: str, others: dict[str, list[str]], rng: np.random.Generator) -> str:
    if not (places := [index for index, each in enumerate(phrase) if others.get(each)]):
        return phrase
    place = places[rng.integers(len(places))]
    choices = others[phrase[place]]
    return phrase[:place] + choices[rng.integers(len(choices))] + phrase[place + 1 :]
