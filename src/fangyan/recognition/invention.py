"""Telling text that a model made up, or read from its prompt, from text that it heard."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from fangyan.audio.activity import FRAME_SECONDS, Activity
from fangyan.models.interface import Decoded
from fangyan.text.normalise import normalise, tokenise

# What models write for sound without words: a hum, or the credits of the subtitles that they learnt from.
_FILLERS = re.compile(r"([嗯呃啊哦唔哼呜啦]|[hu]?m|uh|oh|ah|you|so|bye|thank you|谢谢(大家)?| )+")
_CREDITS = re.compile(
    r"^(音乐|music)$|字幕|作词|作曲|订阅|点赞|独播|观看|收看"
    r"|for watching|subtitle|subscribe|amara|zither harp"
)
# The model's confidence, for sound that is less and less like speech.
_LOST, _UNSURE, SURE, _CERTAIN = 0.25, 0.45, 0.55, 0.85
_LONGEST_CLEAR_CREDIT = 5  # Characters. Clear speech may well be about such things.
_LONGEST_CREDIT = 80  # Bytes. A longer text that holds such a word is somebody talking about it.
_MURKY, _CROWDED = 4.7, 6.0  # In decibels of modulation.
_FAINT = 0.78  # In the detector's probability.
_BLIP_SECONDS = 0.5  # The start of any sound may pass for speech this long.
_LEAST_ECHO = 4  # Characters or words in a row.
_LEAST_STYLE_ECHO = 7  # A style prompt is made of phrases that people really say.


def is_invented(decoded: Decoded, activity: Activity, is_detected: bool) -> bool:
    """The less the sound is like one clear voice, the surer the model must be.

    Neither sign is enough alone: models are unsure of dialects, and noise makes true speech unclear.
    `is_detected` says that the speech detector chose this sound, and not the user.
    """
    confidence = decoded.hypothesis.confidence
    if confidence < _LOST and activity.modulation < _CROWDED:
        return True
    if activity.is_clear and confidence >= SURE:
        return False
    text = normalise(decoded.text)
    is_credit = len(text.encode()) <= _LONGEST_CREDIT and bool(_CREDITS.search(text))
    if activity.is_clear:
        return is_credit and len(text) <= _LONGEST_CLEAR_CREDIT
    if is_credit or _FILLERS.fullmatch(text):
        confidence = 0
    if activity.clarity >= _FAINT:
        return confidence < _UNSURE and activity.modulation < _MURKY
    is_blip = is_detected and activity.speech.sum() * FRAME_SECONDS < _BLIP_SECONDS
    return confidence < (_CERTAIN if is_blip else SURE) or activity.is_steady


def may_echo(decoded: Decoded) -> bool:
    """Whether the text shares so much with its prompt that it may have been copied from there."""
    return bool(decoded.prompt or decoded.style_prompt) and bool(_copied(decoded))


def echoes(prompted: Decoded, plain: Decoded) -> bool:
    """Whether some text from the prompt sounds like nothing that the model writes without it."""
    from pypinyin import lazy_pinyin

    text, heard = tokenise([prompted.text, plain.text])
    written, sounds = (lazy_pinyin(list(each)) for each in (text, heard))
    blocks = SequenceMatcher(None, written, sounds, autojunk=False).get_matching_blocks()
    agreed = {place for first, _, size in blocks for place in range(first, first + size)}
    return any(2 * len(agreed.intersection(run)) < len(run) for run in _copied(prompted))


def _copied(decoded: Decoded) -> list[range]:
    """The runs of the text that stand in a prompt too."""
    text, prompt, style = tokenise([decoded.text, decoded.prompt, decoded.style_prompt])
    least = max(1, min(_LEAST_ECHO, len(text), len(prompt)))
    return [*_shared_runs(text, prompt, least), *_shared_runs(text, style, _LEAST_STYLE_ECHO)]


def _shared_runs(text: Sequence[str], prompt: Sequence[str], least: int) -> Iterator[range]:
    shown = {tuple(prompt[start : start + least]) for start in range(len(prompt))}
    run = range(0)
    for start in range(len(text) - least + 1):
        if tuple(text[start : start + least]) in shown:
            if run and start > run.stop:
                yield run
                run = range(0)
            run = range(run.start if run else start, start + least)
    if run:
        yield run
