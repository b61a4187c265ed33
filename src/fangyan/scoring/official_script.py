"""Traditional to simplified characters, as the organisers' script converts them.

It uses opencc-python-reimplemented, whose tables and matching order both differ from today's OpenCC.
"""

import re
from pathlib import Path


def _table(name: str) -> dict[str, str]:
    lines = (Path(__file__).parent / "opencc_tables" / name).read_text(encoding="utf-8").splitlines()
    return {entry[0]: entry[1] for entry in map(str.split, lines)}


_CHARACTERS = str.maketrans(_table("TSCharacters.txt"))
_PHRASES = _table("TSPhrases.txt")
# Phrases can only matter in a text with a character that some phrase converts in its own way.
_DEPENDS_ON_PHRASE = re.compile(
    "|".join(
        {
            character
            for phrase, converted in _PHRASES.items()
            for character, wanted in zip(phrase, converted, strict=True)
            if character.translate(_CHARACTERS) != wanted
        }
    )
)


def simplify(text: str) -> str:
    """Longer phrases are placed first, wherever they stand; among equals, the leftmost."""
    by_character = text.translate(_CHARACTERS)
    if not _DEPENDS_ON_PHRASE.search(text):
        return by_character
    found = [
        (-len(phrase), match.start(), phrase)
        for phrase in filter(text.__contains__, _PHRASES)
        for match in re.finditer(f"(?={phrase})", text)
    ]
    converted = list(by_character)
    taken: set[int] = set()
    for _, start, phrase in sorted(found):
        span = range(start, start + len(phrase))
        if taken.isdisjoint(span):
            taken.update(span)
            converted[span.start : span.stop] = _PHRASES[phrase]
    return "".join(converted)
