"""The hotword lists that a model is shown in training: phrases of the clip, among distractors."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from pypinyin import Style, lazy_pinyin

from fangyan.training.recipe import HotwordTraining

_POOL = 20_000  # Texts from which distractors are cut.


class PhraseLists:
    def __init__(self, settings: HotwordTraining, texts: Sequence[str]) -> None:
        self._settings = settings
        self._pool = list(texts[:: 1 + len(texts) // _POOL])
        self._counts = Counter(character for text in texts for character in text)
        self._homophones = _grouped(self._counts, lambda each: lazy_pinyin(each, Style.TONE3)[0])
        self._near_homophones = _grouped(self._counts, lambda each: lazy_pinyin(each)[0])

    def draw(self, text: str, rng: np.random.Generator) -> tuple[str, list[str]]:
        """The text to be written, and its list. A phrase may be respelt in both, to teach copying."""
        settings, phrases = self._settings, []
        if rng.random() < settings.empty:
            return text, []
        if rng.random() < settings.spoken:
            start, end = self._span(text, rng, rare=True)
            if rng.random() < settings.respell:
                text = text[:start] + _changed(text[start:end], self._homophones, rng) + text[end:]
            phrases.append(text[start:end])
        for _ in range(rng.integers(settings.distractors + 1)):
            # What the filter lets through mostly sounds like something in the clip.
            is_near = rng.random() < 0.3
            source = text if is_near else self._pool[rng.integers(len(self._pool))]
            phrase = source[slice(*self._span(source, rng, rare=not is_near))]
            phrases.append(_changed(phrase, self._near_homophones, rng) if is_near else phrase)
        listed = [phrase for phrase in dict.fromkeys(map(str.strip, phrases)) if phrase]
        return text, [listed[index] for index in rng.permutation(len(listed))]

    def _span(self, text: str, rng: np.random.Generator, rare: bool) -> tuple[int, int]:
        """Users list what is rare, so a `rare` span is drawn by the rarity of its characters."""
        length = min(len(text), int(rng.integers(self._settings.shortest, self._settings.longest + 1)))
        rarity = np.array([1 / (1 + self._counts[each]) if rare else 1.0 for each in text])
        chances = np.convolve(rarity, np.ones(length), "valid") ** 2
        start = int(rng.choice(len(chances), p=chances / chances.sum()))
        return start, start + length


def _grouped(characters: Iterable[str], sound: Callable[[str], str]) -> dict[str, list[str]]:
    """For each character, the others that have its sound."""
    groups = defaultdict(list)
    for character in sorted(each for each in characters if each.isalpha() and not each.isascii()):
        groups[sound(character)].append(character)
    return {each: [other for other in group if other != each] for group in groups.values() for each in group}


def _changed(phrase: str, others: dict[str, list[str]], rng: np.random.Generator) -> str:
    if not (places := [index for index, each in enumerate(phrase) if others.get(each)]):
        return phrase
    place = places[rng.integers(len(places))]
    choices = others[phrase[place]]
    return phrase[:place] + choices[rng.integers(len(choices))] + phrase[place + 1 :]
