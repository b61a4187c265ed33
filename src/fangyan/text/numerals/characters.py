"""Finding the numbers that are written in digits, and saying them in Chinese characters."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from fangyan.text.numerals.readings import as_quantity, digit_by_digit
from fangyan.text.numerals.spans import CODE_CUE, UNIT, Replacement, fold, surroundings

HAS_DIGIT = re.compile(r"\d")

_CURRENCIES = {"¥": ["元", "块", "块钱"], "$": ["美元", "元", "块", "蚊"], "€": ["欧元"], "£": ["英镑"]}
_SHARES = {"%": "百分之", "‰": "千分之"}
_DEGREES = ["度", "摄氏度"]
_SYMBOLS = {
    "kg": ["公斤", "千克"],
    "km": ["公里", "千米"],
    "cm": ["厘米", "公分"],
    "mm": ["毫米"],
    "ml": ["毫升"],
    "°C": _DEGREES,
    "℃": _DEGREES,
    "°": _DEGREES,
}
_CLOCK_PARTS = {"00": ["", "整", "钟"], "15": ["一刻"], "30": ["半"], "45": ["三刻"]}
_TRADITIONAL = str.maketrans("万亿两点负欧镑", "萬億兩點負歐鎊")

_AMOUNT = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d++)(?:\.\d++)?"
_NUMBER = re.compile(
    rf"""
      (?P<date>[12]\d{{3}}(?P<mark>[-/.])(?:1[0-2]|0?[1-9])(?P=mark)(?:3[01]|[12]\d|0?[1-9])(?![\d日号]))
    | (?P<code>
        \d++(?:\.\d++){{2,}} | \d++(?:-\d++){{2,}}  # Versions, and telephone numbers in their usual groups.
        | (?:0\d{{2,3}}-\d++ | \d{{3,4}}-\d{{7,8}} | \d{{7,8}}-\d{{1,4}} | 1\d\d(?:[ ]\d{{4}}){{2}}) (?!\d)
      )
    | (?P<dash>[-~])?
      (?: (?P<clock>(?:2[0-4]|[01]?\d)(?::[0-5]\d){{1,2}}(?!\d)分?)
        | (?P<ratio>\d++:\d++)
        | (?P<fraction>[1-9]\d?/[1-9]\d{{0,5}}(?![\d/]))
        | (?P<currency>[{"".join(_CURRENCIES)}])? (?P<low>{_AMOUNT}) (?:%?[-~](?P<high>{_AMOUNT})(?![\d:]))?
          (?P<scale>(?(currency)[万亿]*))
          (?P<symbol>[{"".join(_SHARES)}] | (?:{"|".join(_SYMBOLS)})(?![A-Za-z\d]))?
      )
    """,
    re.VERBOSE | re.ASCII,
)
_LATIN_BEFORE = re.compile(r"[A-Za-z][-_./@\d]*$")
_LATIN_AFTER = re.compile(r"[-_.@]?[A-Za-z]")
_COUNTED = re.compile(f"(?![日号楼路级两]|年级|世纪)(?:{UNIT}|[百千])")
_QUANTITY_AFTER = re.compile(f"{UNIT}|[多余]")
_RANGE_BEFORE = re.compile(r"\d[^\W到至是为]{0,2}[%℃°]? ?$")
_SIGN_BEFORE = re.compile(r"(?:^|[^\w-]|[是为到至温低了从有约达于])$")
_CURRENCY_AFTER = re.compile("[美欧日港]?[元币]|[块蚊]|英镑")
_CODE_AFTER = re.compile("房|室|次列车|路")
_YEAR = re.compile(rf"[12]\d{{3}}年|(?:19|20)(?!00)\d\d(?!\d|{UNIT}|[多余])|\d0后|\d\d年\d\d?月")


class Number(NamedTuple):
    """A number in digits, with the ways to say it. The first reading is the likeliest in its context."""

    start: int
    end: int
    readings: Sequence[str]
    is_name: bool  # It is part of a Latin word, such as MP3.


def to_characters(text: str, traditional: bool = False) -> list[Replacement]:
    """The replacements that write a text's numbers in Chinese characters."""
    return [
        Replacement(start, end, readings[0].translate(_TRADITIONAL) if traditional else readings[0])
        for start, end, readings, is_name in find_numbers(text)
        if not is_name
    ]


def find_numbers(text: str) -> Iterator[Number]:
    """Each number that is written in digits, together with its sign and symbols."""
    if not HAS_DIGIT.search(text):
        return
    text = fold(text)
    floor = 0  # The letters of an earlier number's unit, as in 50kg-60kg, begin no name.
    for match in _NUMBER.finditer(text):
        before, after = surroundings(match)
        readings = _readings(match, before, after)
        if match["dash"]:
            readings = _join(_dash_readings(match, before, after), readings)
        start, end = match.span()
        latin_before = _LATIN_BEFORE.search(text, max(floor, start - len(before)), start)
        is_name = bool(latin_before or _LATIN_AFTER.match(after))
        floor = floor if is_name else end
        yield Number(start, end, readings, is_name)


def _readings(match: re.Match[str], before: str, after: str) -> Sequence[str]:
    if match["date"]:
        year, month, day = match["date"].split(match["mark"])
        return _join([digit_by_digit(year)], "年", as_quantity(month), "月", as_quantity(day), "日号")
    if match["code"]:
        return [digit_by_digit(re.sub("[- ]", "", match["code"]))]
    if match["clock"]:
        return _clock_readings(*match["clock"].removesuffix("分").split(":"))
    if match["ratio"]:
        left, right = match["ratio"].split(":")
        return _join(as_quantity(left), "比", as_quantity(right))
    if match["fraction"]:
        top, bottom = match["fraction"].split("/")
        fraction = _join(as_quantity(bottom), ["分之"], as_quantity(top))
        apart = _join(as_quantity(top), ["/", "月", "比"], as_quantity(bottom))
        return fraction + apart if int(top) < int(bottom) else apart + fraction
    return _amount_readings(match, before, after)


def _amount_readings(match: re.Match[str], before: str, after: str) -> Sequence[str]:
    symbol = match["symbol"] or ""
    currency = None if _CURRENCY_AFTER.match(after) else match["currency"]
    units = _join([match["scale"]], _SYMBOLS.get(symbol) or _CURRENCIES.get(currency or "", [""]))
    after = symbol if symbol in _SHARES else units[0] + after
    amounts = lows = _plain_readings(match["low"], before, after)
    highs = _plain_readings(match["high"], before, after) if match["high"] else []
    if highs:
        # A pair that does not rise is no range, but perhaps a score or a house number.
        rises = float(match["low"].replace(",", "")) < float(match["high"].replace(",", ""))
        amounts = _join(lows, ["到" if rises else "-", "到", "至", "", "比"], highs)
    if not (share := _SHARES.get(symbol)):
        return _join(amounts, units)
    shares = _join([share], [*amounts, "百"] if match["low"] == "100" else amounts)
    shares += _join([share], lows, [f"到{share}"], highs)
    return shares + amounts if before.endswith(("%到", "%至")) else shares


def _plain_readings(written: str, before: str, after: str) -> list[str]:
    number = written.replace(",", "")
    quantity, code = list(as_quantity(number)), [digit_by_digit(number)]
    if number == "2" and _COUNTED.match(after) and not before.endswith("第"):
        return quantity[::-1]
    if number.endswith(".00"):
        return [*as_quantity(number.removesuffix(".00")), *quantity]
    if not written.isdigit():
        return quantity
    if _is_code(number, before, after):
        return code + quantity
    # 三四个 means three or four, never 34.
    return quantity if number in "123456789" and len(number) == 2 and after[:1] != "年" else quantity + code


def _is_code(number: str, before: str, after: str) -> bool:
    """Whether an integer is more likely to be read digit by digit than as a quantity."""
    if number[0] == "0":
        return not (len(number) == 2 and after.startswith(("月", "日", "点")))
    if _YEAR.match(number + after) or (len(number) > 2 and _CODE_AFTER.match(after)):
        return True
    if len(number) < 3 or _QUANTITY_AFTER.match(after):
        return False
    return bool(CODE_CUE.search(before)) or (len(number) > 6 and not number.endswith("0000"))


def _clock_readings(hour: str, minute: str, second: str = "00") -> list[str]:
    hours = _plain_readings(str(int(hour)), "", "点")
    minutes = _join(_plain_readings(minute, "", "分"), ["分", ""])
    if second != "00":
        return _join(hours, "点", minutes, _plain_readings(second, "", "秒"), "秒")
    named = _CLOCK_PARTS.get(minute, [])
    score = _join(as_quantity(hour), "比", as_quantity(minute))
    return _join(hours, "点", named + minutes if minute == "00" else minutes + named) + score


def _dash_readings(match: re.Match[str], before: str, after: str) -> list[str]:
    if _RANGE_BEFORE.search(before):
        usual = "到"
    elif match["dash"] == "-" and _SIGN_BEFORE.search(before):
        is_temperature = after.startswith(tuple(_DEGREES)) or _SYMBOLS.get(match["symbol"]) is _DEGREES
        usual = "零下" if is_temperature else "负"
    else:
        usual = match["dash"]
    return list(dict.fromkeys([usual, "到", "至", "负", "零下", ""]))


def _join(*choices: Sequence[str]) -> list[str]:
    """Every way to take one of each choice in turn, with the first of each coming first."""
    return list(map("".join, product(*choices)))
