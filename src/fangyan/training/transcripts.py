"""One spelling for transcripts that come from different corpora."""

import re
import unicodedata

from fangyan.text.encoding import WIDE
from fangyan.text.normalise import TAG, normalise
from fangyan.text.script import to_script
from fangyan.training.recipe import Text

_ANY_CASE_TAG = re.compile(TAG.pattern, re.IGNORECASE)
_NEEDLESS_SPACE = re.compile(rf"(?<=[{WIDE}]) (?=[{WIDE}])")
_ASCII_MARK = re.compile(rf"(?<=[{WIDE}]) ?([,.?!:;])(?!\.) ?")
_WIDE_MARKS = dict(zip(",.?!:;", "，。？！：；", strict=True))


def clean_transcript(text: str, settings: Text, punctuation: bool) -> str:
    """Tags such as [noise] go, and widths are folded. Without `punctuation`, marks and capitals go too."""
    if settings.replace:
        longest_first = "|".join(map(re.escape, sorted(settings.replace, key=len, reverse=True)))
        text = re.sub(longest_first, lambda match: settings.replace[match[0]], text)
    bare = normalise(text, settings.script)
    if not punctuation or not bare:
        return bare
    text = "".join(unicodedata.normalize("NFKC", each) if each.isalnum() else each for each in text)
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    text = " ".join(_ANY_CASE_TAG.sub(" ", text).split())
    text = _ASCII_MARK.sub(lambda match: _WIDE_MARKS[match[1]], text)
    return to_script(_NEEDLESS_SPACE.sub("", text), settings.script)
