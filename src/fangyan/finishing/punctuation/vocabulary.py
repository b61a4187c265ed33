"""The packaged model's token ids."""

from collections.abc import Sequence

from fangyan.finishing.punctuation.tokens import is_han
from fangyan.text.script import for_readers

# The tokens that are not characters. An edge stands before and after a passage.
EDGE, UNKNOWN, WORD, NUMBER, YEAR = range(5)
FIRST_CHARACTER = 5


def simplified(tokens: Sequence[str]) -> list[str]:
    """The tokens in one script, so that all scripts are punctuated alike."""
    characters = for_readers("".join(token[0] for token in tokens), "simplified", is_mixed=True)
    return [new if is_han(old) else old for old, new in zip(tokens, characters, strict=True)]


class Vocabulary:
    def __init__(self, characters: str) -> None:
        self.characters = characters
        self._ids = {character: index for index, character in enumerate(characters, FIRST_CHARACTER)}

    def __len__(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """The ids of tokens that are in simplified script."""
        return [self._ids.get(token) or _kind(token) for token in tokens]


def _kind(token: str) -> int:
    if token[0].isdigit():
        return YEAR if len(token) == 4 and token.startswith(("1", "20")) and token.isdigit() else NUMBER
    return UNKNOWN if is_han(token) else WORD
