"""What each token id spells, and which tokens spell a text."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fangyan.errors import ModelError
from fangyan.text.encoding import WORD_START, PieceEncoder

_SPECIAL = re.compile(r"<[^<>]+>")


class Vocabulary:
    """Characters and word pieces, as in Dolphin and FireRed. Names in angle brackets spell nothing."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: token for token, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def id(self, name: str) -> int:
        if name not in self.ids:
            raise ModelError(f"The model's vocabulary lacks the token {name}.")
        return self.ids[name]

    def specials(self) -> list[int]:
        return [token for token, name in enumerate(self.names) if _SPECIAL.fullmatch(name)]

    def spell(self, token: int) -> bytes:
        """UTF-8, since a token may hold part of a character."""
        name = self.names[token]
        return b"" if _SPECIAL.fullmatch(name) else name.replace(WORD_START, " ").encode()

    def missing(self, texts: Iterable[str]) -> list[str]:
        """The characters that would have to be added to spell the texts."""
        return self._pieces.missing(texts)

    def encode(self, text: str) -> list[int]:
        """The tokens that spell the text. There is no unknown token: a missing character is an error."""
        try:
            return self._pieces.encode(text)
        except KeyError as error:
            raise ModelError(f"The model's vocabulary lacks {error}.") from None

    @cached_property
    def _pieces(self) -> PieceEncoder:
        return PieceEncoder({name: token for name, token in self.ids.items() if not _SPECIAL.fullmatch(name)})


def _byte_alphabet() -> dict[int, int]:
    """Byte-level BPE writes printable bytes as themselves, and the others from U+0100 upward."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    return {0x100 + index: byte for index, byte in enumerate(hidden)}


class ByteVocabulary(Vocabulary):
    """Whisper's byte-level pieces. Everything from the end token on is special."""

    END = "<|endoftext|>"
    _ALPHABET = _byte_alphabet()

    def __init__(self, path: Path, size: int) -> None:
        """`path` is a tokenizer.json, and `size` the number of rows in the model's table."""
        super().__init__(read_tokenizer(path, size))
        self.path = path

    def missing(self, texts: Iterable[str]) -> list[str]:
        return []

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        # Without its added tokens, text that looks like one of them stays text.
        return Tokenizer.from_str(json.dumps(json.loads(self.path.read_bytes()) | {"added_tokens": []}))

    def specials(self) -> list[int]:
        return list(range(self.id(self.END), len(self)))

    def spell(self, token: int) -> bytes:
        if token >= self.id(self.END):
            return b""
        return self.names[token].translate(self._ALPHABET).encode("latin-1")


def _in_order(names: dict[int, str], size: int, path: Path) -> list[str]:
    if not names or not 0 <= min(names) <= max(names) < size:
        raise ModelError(f"{path} does not fit the model, whose token ids run from 0 to {size - 1}.")
    return [names.get(token, f"<unused {token}>") for token in range(size)]


def read_units(path: Path, size: int) -> list[str]:
    """Names by id from a file of `token id` lines."""
    names = {}
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if line.strip():
            if not (match := re.fullmatch(r"(.*?)[ \t]+(\d+)\s*", line)):
                raise ModelError(f"{path}, line {number}: expected a token and its id.")
            names[int(match[2])] = match[1]
    if len(names) < size:
        raise ModelError(f"{path} lists {len(names)} tokens, but the model has {size}.")
    return _in_order(names, size, path)


def read_tokenizer(path: Path, size: int) -> list[str]:
    """Names by id from a tokenizer.json."""
    tokenizer = json.loads(path.read_bytes())
    names = {token: name for name, token in tokenizer["model"]["vocab"].items()}
    names |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    # Time tokens may be listed beyond the rows of an older model; they are never decoded here.
    return _in_order({token: name for token, name in names.items() if token < size}, size, path)
