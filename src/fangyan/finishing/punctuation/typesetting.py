"""Where a mark may go, and how marks are written in Chinese text."""

import re
from collections.abc import Sequence

from fangyan.finishing.punctuation.tokens import Tokenised, is_han
from fangyan.text.breaks import TITLES

_FULL_WIDTH = str.maketrans(",.?!;:﹐﹒﹖﹗﹔﹕﹑｡､", "，。？！；：，。？！；：、。、")
_NARROW_MARK = re.compile(
    r"\.{2,}|\s*([,.?!;:﹐﹒﹖﹗﹔﹕﹑｡､])\s*"
)  # A row of dots is an ellipsis, and stays.
# A mark follows the signs that end a word or a quotation, and precedes those that open one.
_ROOM = re.compile(r"([%‰℃°+#”’》〉）」』】)\]>]*)\s*([“‘《〈（「『【(\[<¥￥$€£]*)")
_DOTTED_NAME = re.compile("NET|com|cn|org|net|txt|pdf|exe|mp[34]|py")  # Its dot is not a full stop.
_NUMERAL = "[0-9０-９零〇一二两兩三四五六七八九十廿卅百千万萬亿億幺]"
_NUMBER = re.compile(f"[第负負]?{_NUMERAL}+(?:(?:[点點]|分之){_NUMERAL}+)*")


def widen(text: Tokenised) -> Tokenised:
    """Set marks at full width, except between two alphabetic words or numbers."""
    after = list(text.after)
    gaps = zip(text.after, [*text.tokens[1:], ""], _foreign_gaps(text.tokens), strict=True)
    for index, (signs, following, is_foreign) in enumerate(gaps):
        is_dot = signs.endswith(".") and (_DOTTED_NAME.fullmatch(following) or _takes_dot(text, index))
        if signs and not is_foreign and not is_dot:
            after[index] = _NARROW_MARK.sub(
                lambda match: match[0].strip().translate(_FULL_WIDTH) if match[1] else match[0], signs
            )
    return Tokenised(text.opening, text.tokens, after)


def _takes_dot(text: Tokenised, index: int) -> bool:
    """Whether a token is an abbreviation, as in Mr.王 and U.S.那边, or numbers an item of a list."""
    token, before = text.tokens[index], text.after[index - 1] if index else " "
    if index == len(text.tokens) - 1 or is_han(token):
        return False
    if token.isdigit():
        return len(token) <= 2 and before != ""
    return token.lower() in TITLES or (token[-1].isupper() and (before + token)[-2:-1] == ".")


def phrase_spaces(text: Tokenised) -> list[bool]:
    """Whether each token is parted from the next by a space alone, both being Chinese characters."""
    inner = zip(text.tokens, text.tokens[1:], text.after, strict=False)
    return [*(signs.isspace() and is_han(left) and is_han(right) for left, right, signs in inner), False]


def room_for_marks(text: Tokenised) -> list[bool]:
    """Whether a mark may be added after each token: not inside a number, a foreign phrase or other signs."""
    room = [
        not is_foreign and _ROOM.fullmatch(signs) is not None
        for signs, is_foreign in zip(text.after, _foreign_gaps(text.tokens), strict=True)
    ]
    for number in _NUMBER.finditer("".join(token[0] for token in text.tokens)):
        for index in range(number.start(), number.end() - 1):
            room[index] = room[index] and bool(text.after[index])
    return room


def with_mark(signs: str, mark: str) -> str:
    """The signs after a token, with a mark put among them."""
    match = _ROOM.fullmatch(signs)
    return match[1] + mark + match[2] if match else signs.rstrip() + mark


def _foreign_gaps(tokens: Sequence[str]) -> list[bool]:
    chinese = [*map(is_han, tokens), True]
    return [not (chinese[index] or chinese[index + 1]) for index in range(len(tokens))]
