"""Replacing parts of a text, and the vocabulary that both directions use to find them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fangyan.text.script import for_readers

# Measure words and units, in simplified script. They show that what stands before them is a quantity.
UNIT = (
    "(?:[个位名人次遍趟倍岁年天日周秒点度元块蚊毛角斤两吨克升米里尺寸呎吋磅亩瓦万亿"
    "张本件条只台辆架艘页份家户套间座栋层楼级届期集章篇首部场站路号支枝瓶杯碗盒箱包袋双对种项颗粒片根棵枚晚]"
    "|公[斤里尺分升顷]|[厘毫微纳][米升克秒]|千[克米瓦卡]|[平立]方|平米|英[里尺寸镑]|[美欧日港澳][元币金]"
    "|小时|分钟|星期|礼拜|世纪|摄氏度)"
)
# What leads up to a number that is read digit by digit.
CODE_CUE = re.compile(r"(?:电话|手机|热线|邮编|[号码拨打]|致电)[是为系: ]{0,2}$")
_CONTEXT = 8  # Characters on either side that can decide a reading.
_UNCONVERTIBLE = re.compile("[\0\ud800-\udfff]")
# The Chinese comma keeps its width, because it never marks thousands.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"} | str.maketrans(
    "–〜￥", "-~¥"
)


class Replacement(NamedTuple):
    """New text for the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def splice(text: str, replacements: Iterable[Replacement]) -> str:
    """Apply replacements that are in order and do not overlap."""
    parts: list[str] = []
    position = 0
    for start, end, new in replacements:
        parts += text[position:start], new
        position = end
    return "".join(parts) + text[position:]


def surroundings(match: re.Match[str]) -> tuple[str, str]:
    """The few characters before a match, and the few after it."""
    start, end = match.span()
    return match.string[max(start - _CONTEXT, 0) : start], match.string[end : end + _CONTEXT]


def fold(text: str) -> str:
    """The text in simplified script at half width, and with every character in its old place."""
    return for_readers(_UNCONVERTIBLE.sub(" ", text), "simplified").translate(_FULL_WIDTH)
