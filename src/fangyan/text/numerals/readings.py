"""The ways in which a plain number is said in Chinese."""

import re
from functools import lru_cache

DIGITS = "零一二三四五六七八九"
_NAMES = str.maketrans("0123456789.", f"{DIGITS}点")
_PLACES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_LONGEST_CARDINAL = 16  # Digits. 万亿 is the last place with a name in common use.

_USUAL = ((re.compile("^一十"), "十"), (re.compile("^二(?=[千万亿])"), "两"))
# Each of these may be applied or not, whatever is done with the others.
_VARIATIONS = [
    (re.compile(pattern), new)
    for pattern, new in (
        ("^十", "一十"),
        ("(?<=[百零])一十", "十"),
        ("^两", "二"),
        ("^二(?=百|$)", "两"),
        ("(?<=[万亿零])二(?=[千万])", "两"),
        ("(?<=[千零])二(?=百)", "两"),
        ("(?<=百.)十$|(?<=千.)百$|(?<=万.)千$", ""),  # 一百五 is 150.
        ("^一(?=[百千万][^万亿])", ""),  # In Cantonese, so is 百五.
        ("二十", "廿"),
        ("三十", "卅"),
    )
]


def digit_by_digit(number: str) -> str:
    """The reading of a year, a code or the digits after a point, such as 二零二六."""
    return number.translate(_NAMES)


@lru_cache(maxsize=4096)
def as_quantity(number: str) -> tuple[str, ...]:
    """The readings of an integer or a decimal, such as 两万五千 and 两万五. The first is the usual one."""
    whole, point, fraction = number.partition(".")
    if len(whole) > _LONGEST_CARDINAL:
        return (digit_by_digit(number),)
    usual = _cardinal(int(whole)) or "零"
    for pattern, new in _USUAL:
        usual = pattern.sub(new, usual)
    forms = [usual]
    for pattern, new in _VARIATIONS:
        forms += [pattern.sub(new, form) for form in forms if pattern.search(form)]
    return tuple(dict.fromkeys(form + digit_by_digit(point + fraction) for form in forms))


def _cardinal(value: int) -> str:
    for place, name in _PLACES:
        if value >= place:
            high, low = divmod(value, place)
            return _cardinal(high) + name + ("零" if 0 < low < place // 10 else "") + _cardinal(low)
    return DIGITS[value] if value else ""
