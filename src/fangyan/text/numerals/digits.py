"""Writing numbers in digits.

The context decides whether a stretch of numerals is a number, and wetext reads it. Only the numerals change:
年, 点, 块 and 公斤 stay as they were said. Whatever is in doubt is left alone.
"""

import re
from functools import cache, lru_cache
from typing import Any

from fangyan.text.numerals.patterns import DIGIT, HOUR, NUMERAL, PHRASE_END, RUN, scanner
from fangyan.text.numerals.readings import DIGITS, as_quantity
from fangyan.text.numerals.spans import CODE_CUE, UNIT, Replacement, fold, surroundings

_ARABIC = str.maketrans(f"{DIGITS}〇幺两", "0123456789012")
_TENS = str.maketrans({"廿": "二十", "卅": "三十"})
# The shape of an integer below 亿. Checking it saves calls to wetext, and bounds their length.
_CARDINAL = re.compile("(?![百千万零])(?:零?[^十百千万零]?[十百千万]){1,7}零?[^十百千万零]?")
_LARGE_UNIT = re.compile("(万?亿零?|万$)")
_PART = re.compile(f"(?![一三]刻|零下){RUN}")
_CODE = re.compile(f"{DIGIT}{{2,}}")
_ROUGH = re.compile(f"(?<!米)[{DIGITS[1:]}]{DIGIT}")  # 三月七八号, but not the height 一米七五.
_STAMMER = re.compile(r"(.)\1{2,}|(.)\2(.)\3|一一")
_QUANTITY_AFTER = re.compile(f"{UNIT}|[多余]|[到至]{NUMERAL}")
_DECIMAL_AFTER = re.compile(f"{UNIT}|[分折]|{PHRASE_END}")
_CANTONESE_CLOCK = re.compile(f"{HOUR}点{DIGIT}(?!{DIGIT})(?:个字|(?!{UNIT}))")


def to_digits(text: str, is_cantonese: bool = False) -> list[Replacement]:
    """The replacements that write a text's numbers in digits."""
    text = fold(text)
    found: list[Replacement] = []
    for match in scanner().finditer(text):
        for start, end, digits in _replacements(match, is_cantonese):
            # Digits that touched other digits would read as one number.
            neighbours = text[start - 1 : start] + text[end : end + 1]
            if not any(map(str.isdigit, neighbours)) and not (found and found[-1].end == start):
                found.append(Replacement(start, end, digits))
    return found


def _replacements(match: re.Match[str], is_cantonese: bool) -> list[Replacement]:
    start, end = match.span()
    match match.lastgroup:
        case "percent" if low := _amount(match["low"]):
            first = Replacement(start, match.end("low"), f"{low}%")
            if not match["high"]:
                return [first]
            if high := _amount(match["high"]):
                return [first, Replacement(*match.span("high"), f"{high}%")]
        case "fraction" if (top := _cardinal(match["top"])) and (bottom := _cardinal(match["bottom"])):
            return [Replacement(start, end, f"{top}/{bottom}")] if 0 < int(top) < int(bottom) else []
        case "compound":
            return _parts(match)
        case "decimal" if _is_decimal(match):
            # In Cantonese 三點三 is also a quarter past three, and 3點3 can be read either way.
            if is_cantonese and _CANTONESE_CLOCK.match(match.string, start):
                return _parts(match)
            if amount := _amount(match[0]):
                return [Replacement(start, end, amount)]
        case "run" if _is_number(match[0], *surroundings(match)):
            return _whole_number(match[0], start)
    return []


def _is_decimal(match: re.Match[str]) -> bool:
    """一点 also means "a little", and a 一 after the point often begins another word."""
    if match.string.endswith("第", 0, match.start()):  # 第二点 is "the second point".
        return False
    is_doubtful = "一" in (match["whole"], match["decimals"]) and len(match["decimals"]) == 1
    return not is_doubtful or bool(_DECIMAL_AFTER.match(match.string, match.end()))


def _is_number(run: str, before: str, after: str) -> bool:
    """Whether a run of numerals in no special context should be written in digits."""
    if run in ("十", "十一", "一十"):  # 十分 means "very", and 十一 is a holiday.
        return before.endswith("第") or bool(_QUANTITY_AFTER.match(after))
    if not _CODE.fullmatch(run):
        return len(run) > 1 or run in "廿卅"
    if len(run) > 2 and ("幺" in run or CODE_CUE.search(before)):
        return True
    # Digits in order are a rough number, as in 三四年, or someone counting.
    if run in DIGITS[1:] or run in ("三五", "三二一", "五四三二一") or _STAMMER.fullmatch(run):
        return False
    return len(run) > 2 or after.startswith("年") or (run[1] in "零〇五" and after.startswith("后"))


def _parts(match: re.Match[str]) -> list[Replacement]:
    """Every run of numerals in the match as digits, or none if one of them is no number."""
    if _ROUGH.search(match[0]):
        return []
    parts = [_whole_number(run[0], run.start()) for run in _PART.finditer(match.string, *match.span())]
    return [replacement for part in parts for replacement in part] if all(parts) else []


def _whole_number(run: str, start: int) -> list[Replacement]:
    """A code or an integer. 亿 and a final 万 stay, as in 3亿5000万."""
    if _CODE.fullmatch(run):
        return [Replacement(start, start + len(run), run.translate(_ARABIC))]
    replacements = []
    for index, part in enumerate(_LARGE_UNIT.split(run)):
        if index % 2 == 0 and (part or not index):
            if not (digits := _cardinal(part)):
                return []
            replacements.append(Replacement(start, start + len(part), digits))
        start += len(part)
    return replacements


def _amount(spoken: str) -> str:
    """An integer or a decimal in digits, or the empty string if it is neither."""
    whole, point, decimals = spoken.partition("点")
    digits = _cardinal(whole)
    return f"{digits}.{decimals.translate(_ARABIC)}" if digits and point else digits


def _cardinal(spoken: str) -> str:
    """An integer below 亿 in digits, or the empty string if the numerals are not exactly one integer."""
    if len(spoken) == 1 and (digit := spoken.translate(_ARABIC)).isdigit():
        return digit
    spoken = spoken.translate(_TENS)
    return _read(spoken) if _CARDINAL.fullmatch(spoken) else ""


@lru_cache(maxsize=4096)
def _read(spoken: str) -> str:
    spans = _normalizer().normalize_with_mapping(spoken).mappings
    if len(spans) != 1 or not (found := re.fullmatch(r"(?:(\d+)万)?(\d*)", spans[0].output_text)):
        return ""
    digits = str(int(found[1] or 0) * 10_000 + int(found[2] or 0))
    # wetext reads some runs that are no number, so its answer counts only if it can be said that way.
    return digits if spoken in as_quantity(digits) else ""


@cache
def _normalizer() -> Any:
    from wetext import Normalizer  # Its grammars take time to load, and many texts never need them.

    return Normalizer(lang="zh", operator="itn", enable_0_to_9=True)
