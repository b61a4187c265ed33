"""What each token id spells, and which tokens spell a text."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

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

    def extended(self, names: Sequence[str]) -> Self:
        """A vocabulary with further tokens after its own."""
        return type(self)([*self.names, *names]) if names else self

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
    """Byte-level BPE pieces, from a tokenizer.json or else from vocab.json and merges.txt.

    Everything from the end token on is special. `size` is the number of rows in the model's table.
    """

    END = "<|endoftext|>"
    _ALPHABET = _byte_alphabet()

    def __init__(self, folder: Path, size: int) -> None:
        self.files, self._pieces_by_name, self._merges = _read_bpe(folder)
        # Time tokens may be listed beyond the rows of an older model; they are never decoded here.
        names = {token: name for name, token in self._pieces_by_name.items() if token < size}
        super().__init__(_in_order(names, size, self.files[0]))

    def missing(self, texts: Iterable[str]) -> list[str]:
        return []

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer, models, pre_tokenizers

        pairs = [tuple(each.split() if isinstance(each, str) else each) for each in self._merges]
        try:  # It has no added tokens, so text that looks like one of them stays text.
            tokenizer = Tokenizer(models.BPE(self._pieces_by_name, pairs))  # type: ignore[arg-type]
        except Exception as error:  # The library raises nothing narrower.
            raise ModelError(f"{self.files[0]} is damaged: its merges do not fit ({error}).") from error
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        return tokenizer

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


def read_added_tokens(folder: Path) -> tuple[list[Path], dict[str, int]]:
    """The tokens that transformers lists apart from a vocab.json, and the files that list them."""
    files = [
        path for name in ("added_tokens.json", "tokenizer_config.json") if (path := folder / name).is_file()
    ]
    added: dict[str, int] = {}
    for path in files:
        content = json.loads(path.read_bytes())
        listed = content.get("added_tokens_decoder", {}).items()
        added |= (
            content if path.stem == "added_tokens" else {each["content"]: int(key) for key, each in listed}
        )
    return files, added


def _read_bpe(folder: Path) -> tuple[list[Path], dict[str, int], list[Any]]:
    """The files, each piece's id and the merges."""
    path, pieces, merges = (folder / name for name in ("tokenizer.json", "vocab.json", "merges.txt"))
    if path.is_file() or not (pieces.is_file() or merges.is_file()):
        whole = json.loads(path.read_bytes())
        added = {token["content"]: token["id"] for token in whole["added_tokens"]}
        return [path], whole["model"]["vocab"] | added, whole["model"]["merges"]
    others, added = read_added_tokens(folder)
    others = others or [folder / "tokenizer_config.json"]
    others[0].stat()  # The special tokens are listed there.
    lines = [
        line for line in merges.read_text("utf-8").split("\n") if line and not line.startswith("#version")
    ]
    return [pieces, merges, *others], json.loads(pieces.read_bytes()) | added, lines
