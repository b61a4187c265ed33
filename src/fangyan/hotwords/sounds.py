"""Finding where a transcript sounds like a listed phrase. Most errors in Chinese names are homophones."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pypinyin.constants import PINYIN_DICT
from pypinyin.contrib.tone_convert import to_normal

_SYLLABLE = re.compile(r"([zcs]h|[bpmfdtnlgkhjqxrzcs]?)(.*)")
# Sounds that accents merge, and that models mistake for each other.
_NEAR_INITIALS = ("zh z j", "ch c q", "sh s x", "zh ch z c", "j q x", "n l r", "f h", "b p", "d t", "g k")
_NEAR, _FAR = 0.2, 0.5  # What a near and any other initial or final add to a syllable's distance.
_BLOCK = 2048  # Phrases compared with a text at a time, which bounds the memory.
_READINGS = 2  # The commonest of a character.


class Likeness(NamedTuple):
    phrase: int
    start: int  # In the text.
    distance: float  # In syllables.


def has_sounds(text: str) -> bool:
    return all(ord(character) in PINYIN_DICT for character in text)


class SoundIndex:
    def __init__(self, phrases: Sequence[str], limits: Sequence[float]) -> None:
        """A phrase is found where the text's distance from it is below its limit."""
        rows = {character: row for row, character in enumerate(dict.fromkeys("".join(phrases)))}
        self._readings = np.array([readings_of(character) for character in rows]).T
        lengths, bounds = np.array([len(phrase) for phrase in phrases]), np.array(limits, np.float32)
        self._groups = []
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for members in np.split(alike, range(_BLOCK, len(alike), _BLOCK)):
                characters = np.array([[rows[each] for each in phrases[index]] for index in members.tolist()])
                self._groups.append((members, characters.T, bounds[members, None]))

    def find(self, text: str) -> list[Likeness]:
        if not text or not self._groups:
            return []
        table = syllable_table()[1]
        from_syllables = table[:, [readings_of(character) for character in text]].min(2)
        from_characters = from_syllables[self._readings].min(0)  # (the phrases' characters, the text's)
        found: list[Likeness] = []
        for members, columns, limits in self._groups:
            if (places := len(text) - len(columns) + 1) > 0:
                distances = np.zeros((len(members), places), np.float32)
                for shift, each in enumerate(columns):
                    distances += from_characters[each, shift : shift + places]
                rows, starts = np.nonzero(distances < limits)
                found += map(
                    Likeness,
                    members[rows].tolist(),
                    starts.tolist(),
                    distances[rows, starts].tolist(),
                    strict=True,
                )
        return found


@cache
def readings_of(character: str) -> tuple[int, ...]:
    """Syllable numbers. The last row of the table stands for anything that is not a Chinese character."""
    numbers = syllable_table()[0]
    own = [numbers.get(each, -1) for each in PINYIN_DICT.get(ord(character), "").split(",")]
    return tuple((own * _READINGS)[:_READINGS])


@cache
def syllable_table() -> tuple[dict[str, int], NDArray[np.float32]]:
    """A number for each pinyin syllable, whatever its tone, and the distance between every two."""
    plain = {each: to_normal(each) for each in set(",".join(PINYIN_DICT.values()).split(","))}
    names = sorted(set(plain.values()))
    initials, spelt = zip(*(_SYLLABLE.findall(name)[0] for name in names), strict=True)
    finals = np.array([re.sub("^yi?", "i", re.sub("^wu?", "u", each)).replace("v", "u") for each in spelt])
    in_group = np.array([np.isin(initials, group.split()) for group in _NEAR_INITIALS])
    rhymes = np.array([re.sub(r"^[iu](?=[aeo])|g$", "", each) for each in finals])
    distances = np.where(_alike(np.array(initials)), 0, np.where(in_group.T @ in_group, _NEAR, _FAR))
    distances += np.where(_alike(finals), 0, np.where(_alike(rhymes), _NEAR, _FAR))
    table = np.pad(distances, (0, 1), constant_values=np.inf).astype(np.float32)
    return {toned: names.index(name) for toned, name in plain.items()}, table


def _alike(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    return values[:, None] == values
