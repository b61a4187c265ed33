"""The form in which transcripts are compared: what was said, without how it was typeset."""

import re
import unicodedata
from collections.abc import Sequence

from fangyan.text.script import Script, to_script

# Scripts written without spaces, where each character counts alone.
_CHARACTERS = (
    "\u3005-\u3007"  # 々〆〇
    "\u3041-\u3096\u30a1-\u30fa\u3105-\u312f\u31a0-\u31bf"  # Kana and Bopomofo.
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han.
    "\ue000-\uf8ff"  # Private use, where dialect corpora keep characters that Unicode lacks.
)
_CHARACTER_RUN = re.compile(f"([{_CHARACTERS}]+)")
_TAG = re.compile(r"<[a-z_/|*+-][a-z0-9_/|*+-]*>|\[[a-z_*+-]+\]")
_JOINER = re.compile(r"['’‐-](?<=[^\W\d].)(?=[^\W\d])")
# Letters and digits, with tone marks that have no composed form and with decimal points.
_WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f]|(?<=\d)\.(?=\d))*")


def normalise(text: str, script: Script = "simplified") -> str:
    """Fold width, case and script, and drop punctuation, symbols and tags such as <unk> and [noise].

    One space stays between two alphabetic words or numbers, and none elsewhere.
    """
    text = unicodedata.normalize("NFKC", text)
    if not _CHARACTER_RUN.fullmatch(text):
        parts = _CHARACTER_RUN.split(_TAG.sub(" ", text.lower()))
        parts[::2] = [part and " ".join(_WORD.findall(_JOINER.sub("", part))) for part in parts[::2]]
        text = "".join(parts)
    # Last, because conversion reads phrases, and spaces or punctuation must not change what it sees.
    return to_script(text, script)


def tokens(text: str) -> Sequence[str]:
    """The units of CER in the normalised text: each Chinese character, alphabetic word and number."""
    text = normalise(text)
    if _CHARACTER_RUN.fullmatch(text):
        return text  # Already a sequence of its tokens.
    found: list[str] = []
    for index, part in enumerate(_CHARACTER_RUN.split(text)):
        found += part if index % 2 else part.split()
    return found
