"""The contexts that tell numbers from other uses of numerals, as regular expressions over simplified text."""

import re
from functools import cache
from importlib.resources import files

from fangyan.text.numerals.readings import DIGITS
from fangyan.text.numerals.spans import UNIT

DIGIT = f"[{DIGITS}〇幺]"
NUMERAL = f"[{DIGITS}〇幺两十廿卅百千万亿]"
PHRASE_END = r"(?:(?!\w)|[的了吧吗呢啊呀啦就是和到至多]|左右|以[上下内])"
_ONE_TO_NINE = f"[{DIGITS[1:]}]"
_LONE = f"[{DIGITS[1:]}两]"


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


# Numerals that begin the next word, and so are no part of the number before them.
_NEXT_WORD = _any(
    "一[共直样定般些切律旦边齐]|千[克瓦卡赫]|千万[别不要]|百分[点比百]|百[货姓科]|零[食件钱售花用]",
    f"(?<=[百千万])一(?![万亿元块蚊])(?:{UNIT}|[下会])",  # 三百一晚 is 300 a night.
    f"(?<=[十百千万]{_ONE_TO_NINE})一(?!{NUMERAL})",  # 二十五一箱
    f"(?<=[十百千万])两(?![百千]|{UNIT})",  # 五十两 is a weight.
)
RUN = f"{NUMERAL}(?:(?!{_NEXT_WORD}){NUMERAL})*+"
_RUN_END = f"(?:(?!{NUMERAL})|(?={_NEXT_WORD}))"
_DECIMALS = f"{DIGIT}(?:(?!{_NEXT_WORD}){DIGIT})*+"
_AMOUNT = f"{RUN}(?:点{_DECIMALS})?+"
HOUR = f"(?:二十[一二三四]?|十{_ONE_TO_NINE}?|{_LONE}|零)"
_MINUTE = f"(?:[二三四五]?十|[廿卅]){_ONE_TO_NINE}?{_RUN_END}"
_MONTH = f"(?:十[一二]?|{_ONE_TO_NINE})月"
_WEEK = "(?:星期|礼拜|周)"
_TIME_OF_DAY = (
    "(?:[上中下]午|[早晚]上|[早凌清]晨|[傍今明昨每夜]晚|[今明]早|[半深]夜|夜[里间]|[上下晏]昼|[听今]朝|朝早)"
)

_KEPT = _any(
    "《[^《》]{1,40}》",
    # The lunar calendar is written in characters.
    f"[农阴旧]历的?(?:{RUN}年)?闰?{RUN}月(?:{RUN})?|[正腊]月{RUN}|{_MONTH}初{RUN}(?![号日])",
    f"(?<![今去明那当前后每旧上下出])(?<!{NUMERAL}|\\d)年(?:三十|[廿卅]{_ONE_TO_NINE}?){_RUN_END}(?!{UNIT})",
    # Words that end in a numeral, before a number or more days of the week.
    f"{_WEEK}[一二三四五六](?={HOUR}[点号]|千万)|{_WEEK}[一二三四五六]++(?![十百千万点])",
    f"(?<![个每一两]){_WEEK}[一二三四五六](?=十){RUN}",
    f"万一(?![百千万])|[统唯]一(?={_LONE}[十百千万]|十)",
    # Rough numbers: 几万五, 数十万, 十几二十, 十来个, Cantonese 卅呀七, and 三到五百, whose 三 means 300.
    f"几{RUN}|数十[万亿]*{_RUN_END}|{RUN}(?:好?几(?!乎)(?:{RUN})?|[来呀]{UNIT}|呀{_ONE_TO_NINE})",
    f"{_LONE}[到至]{_LONE}[十百千万]{_RUN_END}",
    # These only look like times of day: 这一点十分重要, 便宜一点二十块.
    f"(?:[这那第]{_LONE}|一)点十分(?!{PHRASE_END}|钟)|一点(?={_MINUTE}(?!分){UNIT})",
)
# In these even a lone digit is written as one, to match the rest of its time, date, price or score.
_COMPOUND = _any(
    f"{_TIME_OF_DAY}(?!一时|一点(?:[儿点]|.{{0,3}}[都也不没])){HOUR}[点时]"
    f"(?:{_MINUTE}|零{DIGIT}|{_ONE_TO_NINE}(?=分|{PHRASE_END}))?",
    f"{HOUR}点(?:{_MINUTE}|零{DIGIT}(?=分)|[半钟]|整(?![理改体个齐合])|[一三]刻)",
    f"(?!一){HOUR}点(?=多|左右|[以之][前后]|[开关][门会始工])",
    f"{HOUR}点?[到至]{HOUR}点(?!{NUMERAL})",
    f"{_MONTH}{RUN}[日号](?:[到至]{RUN}[日号])?|(?<=月){RUN}[日号]",
    f"{_ONE_TO_NINE}[到至]{_MONTH}|(?:(?<=年)|(?!一月[^份底初中末到至])){_MONTH}",  # But not 一月一次.
    f"{RUN}[元块蚊]{RUN}[毛角](?:{_ONE_TO_NINE}(?=分|{PHRASE_END}))?",
    f"{RUN}[块毛米](?!一\\w){_ONE_TO_NINE}{{1,2}}?(?=一{UNIT}|钱|包邮|{PHRASE_END})",
    f"{RUN}分{RUN}秒|{RUN}小时{RUN}分|零下{RUN}(?!点)",
    f"{RUN}比{RUN}(?={PHRASE_END}|[战获击领落赢输胜])",
    f"{_LONE}[到至]十{_ONE_TO_NINE}?{_RUN_END}(?!几)",
)


@cache
def set_phrases() -> list[str]:
    """Idioms and names that look like numbers, the longest first."""
    lines = files(__package__).joinpath("set_phrases.txt").read_text("utf-8").splitlines()
    return sorted((each for line in lines for each in line.partition("#")[0].split()), key=len, reverse=True)


@cache
def scanner() -> re.Pattern[str]:
    """Matches every run of numerals. The first context that fits is taken, and `lastgroup` names it."""
    # 二百五 is no idiom in 二百五十, nor 三月三 a festival in 三月三号.
    phrase = f"{_any(*set_phrases())}(?:(?<!{NUMERAL})|{_RUN_END}(?![号日元块蚊]))"
    contexts = {
        "kept": _any(phrase, _KEPT),
        "percent": f"百分之(?P<low>{_AMOUNT})(?!几|分之)(?:[到至](?P<high>{_AMOUNT})(?!几|分之))?",
        "fraction": f"(?P<bottom>{RUN})分之(?P<top>{_AMOUNT})",
        "compound": _COMPOUND,
        "decimal": f"(?P<whole>{RUN})点(?P<decimals>{_DECIMALS})(?![十百点])",
        "run": RUN,
    }
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in contexts.items()))
