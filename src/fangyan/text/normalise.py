"""The form in which transcripts are compared: what was said, without how it was typeset."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fangyan.text.script import Script, to_script

# Scripts written without spaces, where each character counts alone.
_CHARACTERS = (
    "\u25a1"  # □, which dialectologists write for a syllable that has no character.
    "\u3005-\u3007"  # 々〆〇
    "\u3041-\u3096\u30a1-\u30fa\u3105-\u312f\u31a0-\u31bf"  # Kana and Bopomofo.
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han.
    "\ue000-\uf8ff"  # Private use, where dialect corpora keep characters that Unicode lacks.
)
_CHARACTER_RUN = re.compile(f"([{_CHARACTERS}]+)")
TAG = re.compile(r"<[a-z_/|*+-][a-z0-9_/|*+-]*>|\[[a-z_*+-]+\]")
_JOINER = re.compile(r"['’‐-](?<=[^\W\d].)(?=[^\W\d])")
# Letters and digits, with tone marks that have no composed form, IPA's tone letters and decimal points.
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u02e5-\u02e9\u0300-\u036f]|(?<=\d)\.(?=\d))*")


def normalise(text: str, script: Script = "simplified") -> str:
    """Fold width, case and script, and drop punctuation, symbols and tags such as <unk> and [noise].

    One space stays between two alphabetic words or numbers, and none elsewhere.
    """
    # Conversion comes last: it reads phrases, and spaces or punctuation must not change what it sees.
    return to_script(_bare(text), script)


def tokenise(texts: Iterable[str]) -> list[Sequence[str]]:
    """The units of CER in each normalised text: Chinese characters, alphabetic words and numbers."""
    lines = to_script("".join([f"{_bare(text)}\n" for text in texts]), "simplified")  # One call is faster.
    lines = lines.replace("著", "着")  # One character in Taiwan's script, and two in the others.
    # A run of characters is already a sequence of its tokens.
    return [line if _CHARACTER_RUN.fullmatch(line) else _split(line) for line in lines.split("\n")[:-1]]


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    if _CHARACTER_RUN.fullmatch(text):
        return text
    parts = _CHARACTER_RUN.split(TAG.sub(" ", text.lower()))
    parts[::2] = [part and " ".join(_WORD.findall(_JOINER.sub("", part))) for part in parts[::2]]
    return "".join(parts)


def _split(text: str) -> list[str]:
    tokens: list[str] = []
    for index, part in enumerate(_CHARACTER_RUN.split(text)):
        tokens += part if index % 2 else part.split()
    return tokens
