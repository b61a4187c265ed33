"""Cutting a segment into subtitle cues."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fangyan.results import Segment
from fangyan.text.join import join_text
from fangyan.text.words import word_pieces, word_spans

MAX_CHARACTERS = 32
MAX_MILLISECONDS = 7000
PAUSE_MILLISECONDS = 600
# A shorter cue is held this long, if its segment has room.
READABLE_MILLISECONDS = 1000

_UNTIMED_WORD = re.compile(r"(?:[!-~À-ɏ]+|\S)[^\w\s]*")


@dataclass(frozen=True, order=True, slots=True)
class Cue:
    start: int  # Milliseconds.
    end: int
    text: str


def cut_cues(segment: Segment, label: str = "") -> list[Cue]:
    """The segment's cues in time order, each beginning with `label`."""
    width = MAX_CHARACTERS - len(label)
    words = [piece for word in _timed_words(segment) for piece in _fit_word(word, width)]
    groups = [group for run in _between_pauses(words) for group in _fit_run(run, width)]
    cues: list[Cue] = []
    for index, group in enumerate(groups):
        room = groups[index + 1][0].start if index + 1 < len(groups) else _milliseconds(segment.end)
        start = max(group[0].start, cues[-1].end if cues else 0)
        end = max(group[-1].end, min(start + READABLE_MILLISECONDS, room), start + 1)
        cues.append(Cue(start, min(end, start + MAX_MILLISECONDS), label + _text(group)))
    return cues


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _text(words: Sequence[Cue]) -> str:
    return join_text(word.text for word in words)


def _timed_words(segment: Segment) -> list[Cue]:
    if not segment.words:
        whole = Cue(_milliseconds(segment.start), _milliseconds(segment.end), segment.text)
        return _share_time(whole, _UNTIMED_WORD.findall(segment.text))
    pieces = [each.strip() for each in word_pieces(segment.text)]
    if [segment.text[start:end] for start, end in word_spans(segment.text)] != [
        each.text for each in segment.words
    ]:
        pieces = [word.text for word in segment.words]
    timed = zip(segment.words, pieces, strict=True)
    return [Cue(_milliseconds(word.start), _milliseconds(word.end), text) for word, text in timed]


def _share_time(whole: Cue, pieces: Sequence[str]) -> list[Cue]:
    step = (whole.end - whole.start) / max(len(pieces), 1)
    return [
        Cue(whole.start + round(index * step), whole.start + round((index + 1) * step), piece)
        for index, piece in enumerate(pieces)
    ]


def _fit_word(word: Cue, width: int) -> list[Cue]:
    return _share_time(word, [word.text[at : at + width] for at in range(0, len(word.text), width)])


def _between_pauses(words: Sequence[Cue]) -> list[list[Cue]]:
    runs: list[list[Cue]] = []
    for word in words:
        if not runs or word.start - runs[-1][-1].end >= PAUSE_MILLISECONDS:
            runs.append([])
        runs[-1].append(word)
    return runs


def _fit_run(words: Sequence[Cue], width: int) -> Iterator[Sequence[Cue]]:
    """Split until the parts fit: at punctuation, else at the longest gap, else in the middle."""
    count = len(words)
    if count == 1 or (words[-1].end - words[0].start <= MAX_MILLISECONDS and len(_text(words)) <= width):
        yield words
        return

    def merit(cut: int) -> tuple[bool, int, float]:
        before, after = words[cut - 1], words[cut]
        punctuated = unicodedata.category(before.text[-1]).startswith("P")
        return punctuated, max(after.start - before.end, 0) // 100, -abs(cut - count / 2)

    margin = max(count // 4, 1)  # Neither part is left with a stray word or two.
    best = max(range(margin, count - margin + 1), key=merit)
    yield from _fit_run(words[:best], width)
    yield from _fit_run(words[best:], width)
