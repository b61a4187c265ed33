"""Simplified and traditional characters."""

from functools import cache
from typing import Literal

import opencc

Script = Literal["simplified", "traditional", "as-written"]


@cache
def _converter(config: str) -> opencc.OpenCC:
    return opencc.OpenCC(config)


def to_script(text: str, script: Script) -> str:
    if script == "as-written":
        return text
    # Taiwan's forms: OpenCC's own, such as 喫 and 羣, are not what readers expect.
    return _converter("t2s" if script == "simplified" else "s2tw").convert(text)


def in_every_script(text: str) -> list[str]:
    """As it is, simplified, and traditional in OpenCC's forms (爲, 裏) and in Taiwan's (為, 裡)."""
    return list(dict.fromkeys([text, *(_converter(each).convert(text) for each in ("t2s", "s2t", "s2tw"))]))
