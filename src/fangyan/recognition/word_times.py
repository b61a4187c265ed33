"""From the times of tokens to those of words, which begin and end with the sound."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from fangyan.audio import Samples
from fangyan.audio.pauses import pause_frames, runs
from fangyan.results import Word
from fangyan.search.align import TokenTime
from fangyan.text.words import SpeltWord

_FRAME_SECONDS = 0.02
_SYLLABLE_SECONDS = 0.24  # Alignment marks an instant; a word lasts this long unless the next comes sooner.
_SLIGHT_SECONDS = 0.06  # A word that starts only this far into a pause is a faint end of the phrase before.
_TICK = 0.001


def time_words(
    words: Sequence[SpeltWord],
    times: Sequence[TokenTime],
    samples: Samples,
    span: tuple[float, float],
    offset: float,
) -> tuple[Word, ...]:
    """`times` and `span`, the segment's, count from the first sample, which is at `offset` seconds."""

    def seconds(index: int, place: float) -> float:
        token = times[index]
        return token.start + (place - index) * (token.end - token.start)

    pauses = [
        (first * _FRAME_SECONDS, last * _FRAME_SECONDS)
        for first, last in runs(pause_frames(samples, _FRAME_SECONDS))
    ]
    starts = [seconds(int(word.first), word.first) for word in words]
    start, end = span
    starts = [
        max(start, min(each, end - (len(words) - index) * _TICK))
        for index, each in enumerate(_with_the_sound(starts, pauses, end))
    ]
    timed: list[Word] = []
    for word, begin, following in zip(words, starts, [*starts[1:], end], strict=True):
        last = math.ceil(word.last) - 1
        finish = min(max(seconds(last, word.last), begin + _SYLLABLE_SECONDS), following)
        begin = max(round(offset + begin, 3), timed[-1].end if timed else 0)
        probabilities = [token.probability for token in times[int(word.first) : last + 1]]
        confidence = round(sum(probabilities) / len(probabilities), 4)
        timed.append(Word(word.text, begin, round(max(offset + finish, begin + _TICK), 3), confidence))
    return tuple(timed)


def _with_the_sound(starts: list[float], pauses: Sequence[tuple[float, float]], end: float) -> list[float]:
    """Move a start that lies in a pause, or just after one, to where the sound resumes."""
    starts = list(starts)
    for first, last in pauses:
        index = bisect_left(starts, first + _SLIGHT_SECONDS if first else 0)
        if (
            last < end - _SYLLABLE_SECONDS
            and index < len(starts)
            and starts[index] < last + _SYLLABLE_SECONDS
        ):
            # Words that share a pause come out of it in order, a frame apart.
            for step, place in enumerate(range(index, max(index + 1, bisect_left(starts, last)))):
                starts[place] = last + step * _FRAME_SECONDS
    return list(accumulate(starts, max))
