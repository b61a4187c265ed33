"""From the bytes that tokens spell to text and its words."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

_WIDE = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han and kana: written without spaces.
_LETTER = rf"[^\W_{_WIDE}]"
_OPENING = "“‘（《「『【(\\["
_WORD = re.compile(
    rf"(?P<opening>(?:\W|_)*?)"
    rf"(?P<core>{_LETTER}+(?:(?:['’.-]|(?<=\d)[,:](?=\d)){_LETTER}+)*|[^\W_])"
    rf"(?P<closing>(?:[^\w\s{_OPENING}]|_)*)"
)
# Chinese keeps a space only between two of its own characters, where it marks the end of a phrase.
_SPARE_SPACE = re.compile(rf"(?<=[{_WIDE}]) (?![{_WIDE}])|(?<![{_WIDE}]) (?=[{_WIDE}])|(?<=[，。？！]) ")


@dataclass(frozen=True, slots=True)
class SpeltWord:
    text: str
    first: float  # In tokens; a token of several characters is shared out evenly among them.
    last: float


def spell_out(pieces: Sequence[bytes]) -> tuple[str, list[SpeltWord]]:
    """The text of the pieces, and its words. Text without a word counts as empty."""
    text, places = _decode(pieces)
    words = [
        SpeltWord("".join(match[0].split()), places[match.start("core")][0], places[match.end("core") - 1][1])
        for match in _WORD.finditer(text)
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
