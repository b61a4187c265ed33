"""How alike two words sound, however each is written."""

import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fangyan.hotwords.sounds import has_sounds, readings_of, syllable_table
from fangyan.text.numerals import to_characters
from fangyan.text.script import to_script
from fangyan.text.words import word_spans

UNKNOWN = ""  # Stands for a syllable of speech for which the model wrote nothing.

# Whisper writes the Mandarin word for a Cantonese one. The last two are other ways to say a digit.
_SAME_WORD = str.maketrans("系唔嘅佢喺冇咗哋睇啲嗰噉咁畀两幺", "是不的他在没了们看些那这这给二一", "'’")
_HOMOPHONE = 0.85  # Of the likeness of a character to itself.
_UNKNOWN_LIKENESS = 0.25


def spoken_units(text: str) -> list[list[str]]:
    """The units in which each word of a text is compared. A number has one for each Chinese syllable."""
    spans, written = word_spans(text), list(text)
    in_words = {place for span in spans for place in range(*span)}
    for start, end, reading in to_characters(text):
        # A sign stands outside the words, and a date or a fraction is several words with one reading.
        places = sorted(in_words.intersection(range(start, end)))
        for place, share in zip(places, np.array_split(list(reading), len(places)), strict=True):
            written[place] = "".join(share)
    return [_units("".join(written[start:end]) or text[start:end]) for start, end in spans]


def _units(word: str) -> list[str]:
    return [_folded(word[start:end]) for start, end in word_spans(word)] or [word]


@lru_cache(maxsize=1 << 16)
def _folded(unit: str) -> str:
    return to_script(unicodedata.normalize("NFKC", unit).casefold(), "simplified").translate(_SAME_WORD)


class Likeness:
    """Compares a script's units with those that were heard: characters by pinyin, and words by spelling."""

    def __init__(self, heard: Sequence[str]) -> None:
        self._numbers = {unit: number for number, unit in enumerate(dict.fromkeys([UNKNOWN, *heard]))}
        self._heard = np.array([self._numbers[unit] for unit in heard], np.intp)
        self._readings = np.array([readings_of(each if len(each) == 1 else " ") for each in self._numbers]).T
        self._spellings = np.array([_letter_pairs(each) for each in self._numbers], np.uint64)

    def of(self, unit: str, start: int, end: int) -> NDArray[np.float64]:
        """The unit's likeness, from 0 to 1, to each of a stretch of the heard units."""
        heard = self._heard[start:end]
        if len(unit) == 1 and has_sounds(unit):
            distances = syllable_table()[1][list(readings_of(unit))].min(0)[self._readings[:, heard]].min(0)
            likeness = _HOMOPHONE * (1 - distances.clip(max=1).astype(float))
        else:
            own, others = np.uint64(_letter_pairs(unit)), self._spellings[heard]
            sizes = np.bitwise_count(own) + np.bitwise_count(others)
            likeness = _HOMOPHONE * 2 * np.bitwise_count(own & others) / sizes
        likeness[heard == self._numbers.get(unit)] = 1
        likeness[heard == 0] = _UNKNOWN_LIKENESS
        return likeness


def _letter_pairs(word: str) -> int:
    """The set of a word's pairs of letters, hashed to the bits of one integer."""
    pairs = () if has_sounds(word) else pairwise(f" {word} ")
    return sum({1 << zlib.crc32("".join(pair).encode()) % 64 for pair in pairs})
