"""From the bytes that tokens spell to text and its words."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

_WIDE = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han and kana: written without spaces.
_SIGNS = "\u02e5-\u02e9\u0300-\u036f\u0900-\u0963\u0981-\u0e4e"  # Tones, and Indic vowels.
_LETTER = rf"(?:[^\W_{_WIDE}]|[{_SIGNS}])"
_WORD = re.compile(rf"{_LETTER}+(?:(?:['’.-]|(?<=\d)[,:/](?=\d)){_LETTER}+)*%?|[^\W_]")
_OPENING = "“‘（《「『【(["
# Chinese keeps a space only between two of its own characters, where it marks the end of a phrase.
_SPARE_SPACE = re.compile(rf"(?<=[{_WIDE}]) (?![{_WIDE}])|(?<![{_WIDE}]) (?=[{_WIDE}])|(?<=[，。？！]) ")


@dataclass(frozen=True, slots=True)
class SpeltWord:
    text: str
    first: float  # In tokens; a token of several characters is shared out evenly among them.
    last: float


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word starts and ends in a text. A segment's `words` are these, in this order."""
    return [match.span() for match in _WORD.finditer(text)]


def word_pieces(text: str) -> list[str]:
    """The text cut into one piece for each word, with the marks and spaces that belong to that word."""
    spans, cuts = word_spans(text), [0]
    for (_, end), (start, _) in pairwise(spans):
        between = enumerate(text[end:start], end)
        cuts.append(next((place for place, each in between if each.isspace() or each in _OPENING), start))
    return [text[first:last] for first, last in pairwise([*cuts, len(text)])] if spans else []


def spell_out(pieces: Sequence[bytes]) -> tuple[str, list[SpeltWord]]:
    """The text of the pieces, and its words. Text without a word counts as empty."""
    text, places = _decode(pieces)
    words = [
        SpeltWord(text[start:end], places[start][0], places[end - 1][1]) for start, end in word_spans(text)
    ]
    return _SPARE_SPACE.sub("", " ".join(text.split())) if words else "", words


def _decode(pieces: Sequence[bytes]) -> tuple[str, list[tuple[float, float]]]:
    """The characters, and the stretch of tokens that each came from. Broken characters are dropped."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    characters, places = [], []
    start = 0.0
    for index, piece in enumerate(pieces):
        for offset in range(len(piece)):
            character = decoder.decode(piece[offset : offset + 1])
            end = index + (offset + 1) / len(piece)
            if character and (character.isprintable() or character.isspace()):
                characters.append(character)
                places.append((start, end))
            # A space takes no time, so the word after it starts where its token does.
            if character and not (character.isspace() and offset + 1 < len(piece)):
                start = end
        start = start if piece else index + 1.0
    return "".join(characters), places
