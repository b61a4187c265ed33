"""How good a place for a line break each gap between two words of a text is."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from itertools import accumulate, pairwise

from fangyan.text.script import to_script
from fangyan.text.words import word_spans


class Break(IntEnum):
    """What ends at a place in a text. The value is the cost of breaking a line there."""

    SENTENCE = 0
    CLAUSE = 1
    LIST_ITEM = 8
    PHRASE = 17  # A conjunction or a preposition follows, or a particle has closed a phrase.
    WORD = 20
    SHORT_WORD = 24  # Two lone characters may be a word that the dictionary lacks.
    BOUND_WORD = 34  # Such as an article and its noun, or a verb and its particle.
    LIKELY_NOTHING = 100  # Inside what seems to be a name or a new word.
    NOTHING = 1000  # Inside a word, or between a number and its unit.


HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")

# Every table is in simplified characters, since the text is converted before it is searched.
_UNITS = (
    "公斤 公里 公顷 公分 公尺 公升 千克 千米 千瓦 毫米 毫升 毫克 毫秒 厘米 平方公里 平方米 立方米 平米 英里 "
    "英尺 英寸 英镑 海里 小时 分钟 秒钟 点钟 星期 礼拜 季度 世纪 年代 年级 周年 周岁 个月 个小时 个钟 "
    "个星期 个百分点 摄氏度 美元 美金 欧元 日元 港元 港币 台币 人民币 块钱 毛钱"
)
_CLASSIFIERS = (
    "年月日号天周岁点时分秒刻元块角毛蚊米里尺寸斤两克吨升磅亩度倍成折个位名人口户家只头匹条张本册页篇章句字"
    "件套双对台部辆架艘座栋间层楼所棵朵颗粒片根支把杯瓶碗盒箱包份次遍趟回场届期轮集季批种类项级班路站"
)
_NUMBER = r"(?:\d+(?:[.,:]\d+)*|[零〇一二两三四五六七八九十百千万亿廿卅幺几半])"
_UNIT = "|".join([*sorted(_UNITS.split(), key=len, reverse=True), f"[{_CLASSIFIERS}]", "[A-Za-z]+"])
_QUANTITY = re.compile(rf"(?:第|零下|负)?(?:{_NUMBER}(?: ?(?:分之|[多余来]?(?:{_UNIT})|[多余]))?)+")
# jieba's dictionary is of Mandarin. These are never broken, wherever it thinks that words end.
_CANTONESE = (
    "而家 依家 宜家 今日 听日 寻日 琴日 今朝 听朝 寻晚 琴晚 晏昼 下昼 上昼 朝早 头先 啱啱 旧年 出年 阵间 "
    "一阵 嗰阵时 嗰阵 嗰时 几时 几多 点解 点样 点知 点算 乜嘢 咩嘢 做乜 边个 边度 边啲 呢个 呢度 呢啲 呢边 "
    "嗰个 嗰度 嗰啲 嗰边 咁样 噉样 咁多 一啲 有啲 少少 唔系 唔好 唔使 唔该 唔知 唔会 唔同 唔通 唔得 唔到 "
    "系咪 有冇 冇错 但系 即系 就系 净系 定系 真系 梗系 都系 仲有 仲未 仲要 同埋 跟住 于是乎 不如 差唔多 "
    "钟意 中意 得闲 倾偈 返工 返学 返嚟 返去 放工 收工 出嚟 入嚟 过嚟 起嚟 落嚟 上嚟 落去 落雨 瞓觉 冲凉 "
    "食饭 饮茶 行街 睇下 睇到 睇见 谂住 搞掂 屋企 细路 细佬 老豆 老细 后生 靓仔 靓女 巴士 的士 一齐 成日 "
    "好耐 几耐 好彩 犀利 紧要 是但 求其 出边 入边 里边 喺度 多谢 早晨"
)
_CANTONESE_WORD = re.compile(f"(?=({'|'.join(_CANTONESE.split())}))")
# Words that belong with the one before them, and those of them that close a phrase.
_TRAILING = frozenset("的地得了着过们吗呢吧啊呀啦嘛哦么里中上下内后时性者化哋嘅咗紧晒埋啲喇嘞啰咯喎㗎吖嚟咩")
_CLOSING = frozenset("的了吗呢吧啊呀啦嘛中后时嘅喇啰喎㗎")
# Words that belong with the one after them, and words that open a phrase.
_LEADING = re.compile(
    "[不没很太最更把被在从对向给和与跟及或但而这那哪每各该第唔冇咁喺同嗰]"
    "|an?|the|of|to|in|on|at|for|with|by|from|and|or|but|my|your|his|her|its|our|their|i"
)
_OPENING = re.compile(
    "[但而并和与在从把被对喺]|但是|可是|不过|而且|并且|所以|因为|因此|如果|虽然|然后|或者|以及|还是|就是"
    "|and|but|or|because|so|if|when|while|which|who|that|where|to|in|on|at|for|with|from"
)
TITLES = ("mr", "mrs", "ms", "dr", "prof", "st", "vs")


def find_breaks(text: str) -> list[Break]:
    """One break for each pair of neighbours among the text's `word_spans`."""
    simplified = to_script(text.encode(errors="replace").decode(), "simplified")  # Without lone surrogates.
    plain = simplified if len(simplified) == len(text) else text
    spans = word_spans(text)
    known, guessed = _segmentations(plain)
    unbroken = _inside([*known, *(each.span() for each in _QUANTITY.finditer(plain))])
    unbroken |= _inside(each.span(1) for each in _CANTONESE_WORD.finditer(plain))
    ending = {end: plain[start:end].lower() for start, end in [*spans, *guessed]}
    starting = {start: plain[start:end].lower() for start, end in [*spans, *guessed]}
    likely = _inside(guessed)
    breaks = []
    for (first, end), (start, last) in pairwise(spans):
        found = _of_marks(text[first:end], text[end:start], text[start:last])
        if found is None and start in unbroken:
            found = Break.NOTHING
        elif found is None:
            found = Break.LIKELY_NOTHING if start in likely else _of_words(ending[end], starting[start])
        breaks.append(found)
    return breaks


type _Spans = list[tuple[int, int]]


def _segmentations(text: str) -> tuple[_Spans, _Spans]:
    """The Chinese words by the dictionary alone, and with jieba's guesses at those that it lacks."""
    if not HAN.search(text):
        return [], []
    import rjieba  # It builds its dictionary as it is imported, which only Chinese text should wait for.

    # Anything else is blanked, so that jieba has no say about alphabetic words and numbers.
    chinese = "".join(each if HAN.match(each) else " " for each in text)

    def words(guess: bool) -> _Spans:
        edges = pairwise(accumulate(map(len, rjieba.cut(chinese, guess)), initial=0))
        return [(start, end) for start, end in edges if chinese[start] != " "]

    return words(False), words(True)


def _inside(spans: Iterable[tuple[int, int]]) -> set[int]:
    return {place for start, end in spans for place in range(start + 1, end)}


def _of_marks(before: str, between: str, after: str) -> Break | None:
    """What the marks and spaces between two words say, if anything."""
    marks = set(between)
    if between and " " not in marks and _joins(between[-1], after):
        return Break.NOTHING
    if "." in marks and (before.lower() in TITLES or (len(before) == 1 and before.isupper())):
        return Break.BOUND_WORD
    if marks & set("。？！?!") or ("." in marks and not after[0].islower()):
        return Break.SENTENCE
    if marks & set("，,；;：:.…—") or (between == " " and HAN.match(before) and HAN.match(after)):
        return Break.CLAUSE
    return Break.LIST_ITEM if "、" in marks else None


def _joins(sign: str, after: str) -> bool:
    """Whether a sign belongs to the word after it, as in ¥30, 3~4 and 卡尔·马克思."""
    return sign in "-–/@#&_·～" or (after[0].isdigit() and unicodedata.category(sign) in ("Sc", "Sm"))


def _of_words(before: str, after: str) -> Break:
    if after in _TRAILING or _LEADING.fullmatch(before) or before[-1].isdigit():
        return Break.BOUND_WORD
    if _OPENING.fullmatch(after) or before in _CLOSING:
        return Break.PHRASE
    return Break.SHORT_WORD if len(before) == len(after) == 1 else Break.WORD
