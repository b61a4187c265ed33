"""From a script and the transcript of its recording, to the script with times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fangyan.alignment.path import Pair, Scores, Unit, best_path
from fangyan.alignment.script import Line
from fangyan.alignment.sounds import UNKNOWN, spoken_units
from fangyan.errors import UsageError
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.results import Gap, Segment, UnspokenLine, Word
from fangyan.text.join import join_text
from fangyan.text.words import word_spans

MISMATCH = "The script does not match the recording, so no line was timed. Check the files and the language."

_SYLLABLE_SECONDS = 0.22
_PAUSE_SECONDS = 0.25  # Between words, this much is a full pause.
_LONGEST_LULL = 1.0  # Within one gap.
_MISHEARD_UNITS = 2  # So few units beside a line's own words are taken for the model's mistake.
_CLEAR = 0.6  # The likeness of a unit that was recognised.
_CHANCE = 0.3  # Unrelated speech has a mean likeness of about 0.25.
_FEWEST_JUDGED = 5  # So short a line may be misheard entirely.
_LEAST_CLEAR_SHARE = 0.15  # Of the shorter text, if a script belongs to its recording.
_TICK = 0.001

type _Partners = Sequence[Sequence[Pair | None]]  # For each word of a line, those of its units.


class _Heard(NamedTuple):
    text: str
    start: float
    end: float
    segment: Segment | None = None


def require_word_times(model: str, times_words: bool) -> None:
    if not times_words:
        raise UsageError(f"{model} gives no word times, so it cannot align. Use Dolphin, FireRed or Whisper.")


def for_alignment(options: Options) -> Options:
    """The options with which to transcribe a recording whose script is to be aligned."""
    if options.channels == "split" or options.track == "all":
        raise UsageError("A script is aligned with one channel: mix the channels, and choose one track.")
    return replace(options, words=True, punctuation="off")


def align_script(lines: Sequence[Line], transcript: Transcript) -> Transcript:
    """Put the script's lines in place of a transcript's segments, which must have word times."""
    heard = _heard_units(transcript)
    lulls = np.array([np.inf, *(after.start - before.end for before, after in pairwise(heard)), np.inf])
    pauses = (lulls[: len(heard) + 1] / _PAUSE_SECONDS).clip(0, 1)
    words = [_word_units(line) for line in lines]
    units = [[unit for word in line for unit in word] for line in words]
    pairs = best_path(units, [each.text for each in heard], pauses)
    is_match = _is_match(pairs, len(heard))

    remaining = iter(pairs)
    found, unspoken = [], []
    for line, own in zip(lines, words, strict=True):
        partners = [list(islice(remaining, len(word))) for word in own]
        if is_match and _is_spoken(own, partners, heard):
            found.append(_without_label(line, partners))
        else:
            unspoken.append(UnspokenLine(line.number, line.text))
    is_claimed = np.zeros(len(heard), bool)
    is_claimed[[pair.heard for *_, line in found for word in line for pair in word if pair]] = True
    segments: list[Segment] = []
    for text, speaker, kept in found:
        span = _claim(kept, is_claimed, pauses)
        segments.append(_segment(text, speaker, kept, heard, span, segments[-1].end if segments else 0))
    gaps = [gap for gap in transcript.gaps if gap.cause != "no-text"]
    gaps += _unscripted(heard, is_claimed, transcript.channel)
    return replace(
        transcript,
        text=join_text(segment.text for segment in segments),
        segments=tuple(segments),
        gaps=tuple(sorted(gaps, key=lambda gap: gap.start)),
        unspoken=tuple(unspoken),
        error=transcript.error or (None if segments else MISMATCH),
    )


def _word_units(line: Line) -> list[list[Unit]]:
    words = zip(spoken_units(line.text), line.optional_words(), strict=True)
    return [[Unit(each, is_optional) for each in units] for units, is_optional in words]


def _heard_units(transcript: Transcript) -> list[_Heard]:
    """Speech that got no text is there too, so that the script can supply what the model left out."""
    spans: list[tuple[Sequence[str], Word | Gap, Segment | None]] = [
        (units, word, segment)
        for segment in transcript.segments
        for word, units in zip(segment.words, spoken_units(segment.text), strict=False)
    ]
    for gap in transcript.gaps:
        if gap.cause == "no-text":
            spans.append(([UNKNOWN] * max(1, round((gap.end - gap.start) / _SYLLABLE_SECONDS)), gap, None))
    return [
        _Heard(unit, *times, segment)
        for units, span, segment in sorted(spans, key=lambda each: each[1].start)
        for unit, times in zip(units, _shares(span.start, span.end, len(units)), strict=True)
    ]


def _shares(start: float, end: float, count: int) -> Iterator[tuple[float, float]]:
    return pairwise(start + (end - start) * index / count for index in range(count + 1))


def _is_match(pairs: Sequence[Pair | None], heard: int) -> bool:
    """Whether the script belongs to the recording. The more room a text has, the more it finds by chance."""
    shorter, longer = sorted([len(pairs), max(heard, 1)])
    clear = sum(pair.likeness >= _CLEAR for pair in pairs if pair)
    return clear > _LEAST_CLEAR_SHARE * shorter + math.log(longer / shorter)


def _is_spoken(words: Sequence[Sequence[Unit]], partners: _Partners, heard: Sequence[_Heard]) -> bool:
    """A line can stay in step with little speech of its own or with another's, since straying costs more."""
    needed = [
        pair
        for units, pairs in zip(words, partners, strict=True)
        for unit, pair in zip(units, pairs, strict=True)
        if not unit.is_optional
    ]
    judged = [pair.likeness if pair else 0 for pair in needed if not pair or heard[pair.heard].segment]
    is_chance = len(judged) > max(_FEWEST_JUDGED, len(needed) / 2) and fmean(judged) < _CHANCE
    return not is_chance and sum(1 + pair.likeness for pair in needed if pair) > len(needed) / 2


def _without_label(line: Line, partners: _Partners) -> tuple[str, str | None, _Partners]:
    """The text, the speaker and the partners. What looks like a label stays in the text if it was heard."""
    count = len(word_spans(line.label))
    heard = [pair.likeness if pair else 0 for word in partners[:count] for pair in word]
    if not heard or fmean(heard) >= _CHANCE or not any(map(any, partners[count:])):
        return line.text, None, partners
    return line.text[len(line.label) :], line.label.strip().strip(":：【】[] "), partners[count:]


def _claim(partners: _Partners, is_claimed: NDArray[np.bool_], pauses: Scores) -> tuple[int, int]:
    """The heard units that a line spans, with the few misheard ones between its pairs or up to a pause."""
    places = [pair.heard for word in partners for pair in word if pair]
    for before, after in pairwise(places):
        is_claimed[before:after] |= after - before <= _MISHEARD_UNITS + 1
    start, end, reach = places[0], places[-1] + 1, range(_MISHEARD_UNITS + 1)
    # Both ends of the recording count as pauses, so neither search can run past them.
    first = next((start - each for each in reach if pauses[start - each] > 0.5), start)
    last = next((end + each for each in reach if pauses[end + each] > 0.5), end)
    first = start if is_claimed[first:start].any() else first
    last = end if is_claimed[end:last].any() else last
    is_claimed[first:start] = is_claimed[end:last] = True
    return first, last


def _segment(
    text: str,
    speaker: str | None,
    partners: _Partners,
    heard: Sequence[_Heard],
    span: tuple[int, int],
    earliest: float,
) -> Segment:
    """A unit that has no partner shares the time of the one before it, or else of the line's first."""
    pairs = [pair for word in partners for pair in word]
    paired = [(index, heard[pair.heard]) for index, pair in enumerate(pairs) if pair]
    cuts = [0, *(index for index, _ in paired[1:]), len(pairs)]
    starts = [heard[span[0]].start, *(unit.start for _, unit in paired[1:])]
    ends = [*(unit.end for _, unit in paired[:-1]), heard[span[1] - 1].end]
    times = (
        share
        for (first, last), start, end in zip(pairwise(cuts), starts, ends, strict=True)
        for share in _shares(start, end, last - first)
    )
    words = []
    for (first, last), own in zip(word_spans(text), partners, strict=True):
        shares = list(islice(times, len(own)))
        start = max(round(shares[0][0], 3), earliest)
        earliest = round(max(shares[-1][1], start + _TICK), 3)
        confidence = round(fmean(pair.likeness if pair else 0 for pair in own), 4)
        words.append(Word(text[first:last], start, earliest, confidence))
    source = next((unit.segment for _, unit in paired if unit.segment), Segment(0, 0, None, ""))
    return replace(
        source,
        start=words[0].start,
        end=words[-1].end,
        text=text,
        words=tuple(words),
        confidence=round(fmean(word.confidence for word in words), 4),
        speaker=speaker or source.speaker,
    )


def _unscripted(heard: Sequence[_Heard], is_claimed: NDArray[np.bool_], channel: int | None) -> Iterator[Gap]:
    """Sound in which the model heard no word either keeps the cause that it had."""
    runs: list[list[_Heard]] = []
    for is_scripted, indices in groupby(range(len(heard)), is_claimed.__getitem__):
        for count, index in enumerate(() if is_scripted else indices):
            if not count or heard[index].start - heard[index - 1].end > _LONGEST_LULL:
                runs.append([])
            runs[-1].append(heard[index])
    for run in runs:
        has_words = any(each.segment for each in run)
        yield Gap(
            round(run[0].start, 3), round(run[-1].end, 3), channel, "unscripted" if has_words else "no-text"
        )
