"""The stage that writes Chinese in simplified or traditional characters."""

from collections.abc import Sequence
from dataclasses import replace

from fangyan.languages import CANTONESE
from fangyan.results import Segment
from fangyan.text.script import Script, for_readers


def convert_script(segments: Sequence[Segment], script: Script, is_mixed: bool = False) -> list[Segment]:
    # Conversion would change the Chinese characters in Japanese.
    return [
        each if each.language in ("ja", "ko") else _converted(each, script, is_mixed) for each in segments
    ]


def _converted(segment: Segment, script: Script, is_mixed: bool) -> Segment:
    text = for_readers(segment.text, script, segment.language == CANTONESE, is_mixed)
    if text == segment.text:
        return segment
    old, new, words, end = segment.text.replace(" ", ""), text.replace(" ", ""), [], 0
    for word in segment.words:
        end = old.index(word.text, end) + len(word.text)
        words.append(replace(word, text=new[end - len(word.text) : end]))
    return replace(segment, text=text, words=tuple(words))
