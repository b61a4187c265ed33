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
    return _converter("t2s" if script == "simplified" else "s2t").convert(text)
