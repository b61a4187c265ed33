"""From text to tokens, for vocabularies of characters and word pieces, and building one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

WORD_START = "\u2581"
WIDE = "\u2e80-\u9fff\ue000-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff"  # Take no spaces.
_NARROW = rf"[^\s{WIDE}]"
_UNIT = re.compile(rf"[{WIDE}]|{_NARROW}+")
_SPACED = re.compile(rf"{_NARROW}\s+$")
_LONGEST_PIECE = 32


def units(text: str) -> list[str]:
    """Wide characters one by one, and the runs between them, marked where a word starts."""
    found = []
    previous = 0
    for match in _UNIT.finditer(text):
        unit = match[0]
        if re.match(_NARROW, unit) and (unit[0].isalpha() or _SPACED.match(text, previous, match.start())):
            unit = WORD_START + unit
        found.append(unit)
        previous = match.end() - 1
    return found


class PieceEncoder:
    """Spells each unit in the fewest pieces. Letter case is ignored: these vocabularies have only one."""

    def __init__(self, pieces: Mapping[str, int]) -> None:
        self._ids = {piece.lower(): token for piece, token in pieces.items()}

    def encode(self, text: str) -> list[int]:
        return [self._ids[piece] for unit in units(text) for piece in _split(self, unit)]

    def missing(self, texts: Iterable[str]) -> list[str]:
        """The characters without which some text cannot be spelt."""
        seen = {unit for text in texts for unit in units(text)}
        return sorted({piece for unit in seen for piece in _split(self, unit) if piece not in self})

    def __contains__(self, piece: str) -> bool:
        return piece in self._ids


@lru_cache(maxsize=1 << 16)
def _split(known: PieceEncoder, unit: str) -> tuple[str, ...]:
    """A character that no piece covers stands alone."""
    unit = unit.lower()
    best = [(0, 0, 0)]  # For each prefix: its unknown characters, its pieces, and where the last one starts.
    for end in range(1, len(unit) + 1):
        best.append(
            min(
                (best[start][0] + (unit[start:end] not in known), best[start][1] + 1, start)
                for start in range(max(0, end - _LONGEST_PIECE), end)
                if start == end - 1 or unit[start:end] in known
            )
        )
    pieces, end = [], len(unit)
    while end:
        pieces.append(unit[best[end][2] : end])
        end = best[end][2]
    return tuple(reversed(pieces))


def learn_pieces(texts: Iterable[str], most: int) -> list[str]:
    """Every character of the texts, then up to `most` pieces of alphabetic words, found by BPE."""
    from tokenizers import Tokenizer, models, trainers

    counts = Counter(unit.lower() for text in texts for unit in units(text))
    words = {unit: count for unit, count in counts.items() if unit[1:].isalpha()}
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=len(set("".join(words))) + most, min_frequency=2, show_progress=False
    )
    tokenizer.train_from_iterator(([word] * count for word, count in words.items()), trainer)
    pieces = tokenizer.get_vocab()
    return [*sorted(set("".join(counts))), *sorted((p for p in pieces if len(p) > 1), key=pieces.__getitem__)]
