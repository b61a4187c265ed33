"""Simplified and traditional characters."""

import re
from functools import cache
from typing import Literal

import opencc

Script = Literal["simplified", "traditional", "hong-kong", "as-written"]

# Traditional means Taiwan's forms: OpenCC's own, such as 喫 and 羣, are not what readers expect.
_CONFIGS = {"simplified": "t2s", "traditional": "s2tw", "hong-kong": "s2hk"}
_EVERYDAY_HONG_KONG = str.maketrans("羣牀", "群床")
# Taiwan writes 著 for two words. Simplified script and Hong Kong keep it only for zhù, as in 著名 and 显著.
_ZHE = re.compile(
    "(?<![显顯土原名编編卓论論巨专專译譯遗遺拙昭撰新旧舊所])著"
    "(?!名(?![字单單片册冊牌额額])|作(?![业業品为為用])|[称稱述者录錄]|[书書]立)"
    "(?!(?<![^他她曾并並还還，。,. ].)有)"
)
# Cantonese has particles that look like simplified characters, and OpenCC does not know its 係.
_CANTONESE_PARTICLES = "吓晒"
_HAI = re.compile("(?<![體學派星直嫡語水文])系(?![統列數])")


@cache
def _converter(config: str) -> opencc.OpenCC:
    return opencc.OpenCC(config)


def to_script(text: str, script: Script) -> str:
    return text if script == "as-written" else _converter(_CONFIGS[script]).convert(text)


def for_readers(text: str, script: Script, is_cantonese: bool = False, is_mixed: bool = False) -> str:
    """The text, character for character, as readers of a script expect to see it.

    A text in simplified script is trusted to mean its 著, unless its writer `is_mixed` about scripts.
    """
    converted = to_script(text, script)
    if len(converted) != len(text):
        converted = "".join(to_script(character, script)[:1] for character in text)
    if script in ("simplified", "hong-kong") and (is_mixed or to_script(text, "simplified") != text):
        converted = _ZHE.sub("着", converted)
    if script == "hong-kong":
        converted = converted.translate(_EVERYDAY_HONG_KONG)
    if is_cantonese and script in ("traditional", "hong-kong"):
        pairs = zip(text, _HAI.sub("係", converted), strict=True)
        converted = "".join(old if old in _CANTONESE_PARTICLES else new for old, new in pairs)
    return converted


def in_every_script(text: str) -> list[str]:
    """As it is, simplified, and traditional in OpenCC's forms (爲, 裏) and in Taiwan's (為, 裡)."""
    return list(dict.fromkeys([text, *(_converter(each).convert(text) for each in ("t2s", "s2t", "s2tw"))]))
