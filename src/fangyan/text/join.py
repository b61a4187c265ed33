"""Joining words or segments: Chinese runs on, and alphabetic words keep a space between them."""

import unicodedata
from collections.abc import Iterable

_CLOSING_PUNCTUATION = frozenset(",.!?;:%)]}\"'")


def _is_spaced(character: str) -> bool:
    """Whether it is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and unicodedata.east_asian_width(character) not in "WF"


def separator(before: str, after: str) -> str:
    """What goes between two pieces of text: one space or nothing."""
    if not before or not after or not _is_spaced(after[0]):
        return ""
    return " " if _is_spaced(before[-1]) or before[-1] in _CLOSING_PUNCTUATION else ""


def join_text(pieces: Iterable[str]) -> str:
    parts = []
    previous = ""
    for piece in filter(None, map(str.strip, pieces)):
        parts.append(separator(previous, piece) + piece)
        previous = piece
    return "".join(parts)
