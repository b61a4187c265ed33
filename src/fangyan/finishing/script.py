"""The stage that writes Chinese in simplified or traditional characters."""

from collections.abc import Sequence
from dataclasses import replace

from fangyan.languages import CANTONESE
from fangyan.results import Segment
from fangyan.text.script import Script, for_readers
from fangyan.text.words import word_spans


def convert_script(segments: Sequence[Segment], script: Script, is_mixed: bool = False) -> list[Segment]:
    # Conversion would change the Chinese characters in Japanese.
    return [
        each if each.language in ("ja", "ko") else _converted(each, script, is_mixed) for each in segments
    ]


def _converted(segment: Segment, script: Script, is_mixed: bool) -> Segment:
    text = for_readers(segment.text, script, segment.language == CANTONESE, is_mixed)
    if text == segment.text:
        return segment
    spans = zip(segment.words, word_spans(segment.text), strict=False)
    return replace(
        segment, text=text, words=tuple(replace(word, text=text[slice(*span)]) for word, span in spans)
    )
