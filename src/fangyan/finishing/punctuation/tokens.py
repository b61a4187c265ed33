"""Text as a punctuation model sees it: tokens that no mark may split, and what stands between them."""

import re
from dataclasses import dataclass
from itertools import chain, pairwise

from fangyan.text.words import word_spans

# What a model chooses from after each token. Training labels and stored models depend on the order.
MARKS = ("", "，", "、", "。", "？", "！")
NONE, COMMA, LIST_COMMA, STOP, QUESTION, EXCLAMATION = range(len(MARKS))

_FORMS = (
    (QUESTION, "？?"),
    (EXCLAMATION, "！!"),
    (STOP, "。.…⋯"),
    (COMMA, ("——", *"，,；;：:")),
    (LIST_COMMA, "、"),
)
_HAN = re.compile("[\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")


@dataclass(frozen=True, slots=True)
class Tokenised:
    """A text is its `opening`, and then each token with the spaces and signs that come `after` it."""

    opening: str
    tokens: list[str]
    after: list[str]


def tokenise(text: str) -> Tokenised:
    """Split a text into a segment's words: Chinese characters, alphabetic words and numbers in digits."""
    cuts = [0, *chain.from_iterable(word_spans(text)), len(text)]
    parts = [text[start:end] for start, end in pairwise(cuts)]
    return Tokenised(parts[0], parts[1::2], parts[2::2])


def is_han(token: str) -> bool:
    return _HAN.match(token) is not None


def written_mark(signs: str) -> int:
    """The strongest mark among the signs after a token. Colons, semicolons and dashes count as commas."""
    for mark, forms in _FORMS:
        if any(form in signs for form in forms):
            return mark
    return NONE
