"""New sentences from old, by exchanging content words for others of the same part of speech.

The sources cover few subjects. This shows the model the rest of the dictionary, where the marks are known.
"""

import random
from collections import defaultdict
from itertools import accumulate

# Nouns, kinds of name, verbs, adjectives and set phrases, by jieba's tags.
_CONTENT = {"n", "nr", "nrt", "nrfg", "ns", "nt", "nz", "v", "vn", "a", "b", "i", "l", "j", "s"}
_COMMON = 15_000  # A word with a higher count tends to carry grammar, as 认为 and 进行 do.
_LONGEST = 6
_CHANCE = 0.45


class Varier:
    def __init__(self, entries: list[tuple[str, int, str]]) -> None:
        self._entries = {word: (count, part) for word, count, part in entries}
        self._random = random.Random(0)
        self._words = defaultdict(list)
        for word in filter(self._is_content, self._entries):
            self._words[self._entries[word][1]].append(word)
        self._weights = {
            part: list(accumulate(self._entries[word][0] ** 0.8 for word in words))
            for part, words in self._words.items()
        }

    def vary(self, line: str) -> str:
        words, start = [], 0
        while start < len(line):
            candidates = (line[start : start + length] for length in range(_LONGEST, 1, -1))
            word = next((each for each in candidates if each in self._entries), line[start])
            start += len(word)
            if self._is_content(word) and self._random.random() < _CHANCE:
                part = self._entries[word][1]
                [word] = self._random.choices(self._words[part], cum_weights=self._weights[part])
            words.append(word)
        return "".join(words)

    def _is_content(self, word: str) -> bool:
        count, part = self._entries.get(word, (0, ""))
        return len(word) > 1 and part in _CONTENT and count < _COMMON
