"""How the organisers' script turns a reference and a hypothesis into tokens."""

import re
import unicodedata

from fangyan.scoring.alignment import Pair, Tokens
from fangyan.scoring.loops import cut_loop
from fangyan.scoring.official_script import simplify

_NOT_WORD = re.compile(r"[^\w\s]|_")
_HAN_RUN = re.compile("[\u4e00-\u9fff]*")
_SKIPPED = frozenset(" !,?、。！，；？：「」︰『』《》")
_TOKEN = re.compile(r"<[\x00-\x1f!-=?-\x7f]*>?|.[\x00-\x1f!-\x7f]*")
_TAG = re.compile("<[^>]*>?")


def official_tokens(reference: str, hypothesis: str) -> Pair:
    reference = simplify(" ".join(reference.split()))
    hypothesis = simplify(hypothesis)
    if not hypothesis.isalnum():
        hypothesis = " ".join(_NOT_WORD.sub("", hypothesis).split())
    if len(hypothesis) > 2 * len(reference):
        hypothesis = cut_loop(hypothesis)
    return _split(reference), _split(hypothesis)


def _split(text: str) -> Tokens:
    if _HAN_RUN.fullmatch(text):
        return text  # Already a sequence of its tokens.
    tokens: list[str] = []
    position = 0
    while position < len(text):
        character = text[position]
        category = unicodedata.category(character)
        if category == "Lo":
            tokens.append(character)
        elif character not in _SKIPPED and category != "Cn" and (match := _TOKEN.match(text, position)):
            if token := _TAG.sub("", match[0].upper()):
                tokens.append(token)
            position = match.end() - 1
        position += 1
    return tokens
