"""The coverage check: speech that got no text is decoded again by itself, or else reported as a gap.

A decoder may jump over a turn, stop early, or drop another language, and still be confident. The text's
alignment shows that, since it leaves detected speech with no word on it. Every family is checked alike.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fangyan.audio.activity import FRAME_SECONDS, Activity
from fangyan.audio.loud import LOUD_LEVEL
from fangyan.audio.pauses import phrases, runs
from fangyan.audio.segmenter import SpeechSegment
from fangyan.dialects import CANTONESE_LABEL
from fangyan.identification.ensemble import Ensemble
from fangyan.languages import AUTO, CANTONESE, is_chinese
from fangyan.models.interface import Decoded, SpeechModel
from fangyan.options import Options
from fangyan.recognition.decoding import decode
from fangyan.recognition.invention import SURE, echoes, is_invented, may_echo
from fangyan.recognition.timeline import Unit, gather, lay_out, splice
from fangyan.results import GapCause

Frames = tuple[int, int]

_ROUNDS = 3
# Seconds. A syllable is taken to last this long at the least and at the most, whatever alignment says.
_SHORTEST_SYLLABLE, _LONGEST_SYLLABLE = 0.24, 0.45
_SLACK = 0.1  # On each side of a word.
_LEAST_HOLE = 0.35  # Of speech with no word on it.
_REACH = 1.0  # How far a hole may grow, over words, to begin and end in a pause.
_LEAST_CONFIDENCE = 0.5  # Of a second try, relative to the first. A scrap of sound invites a guess.
_LONGEST_LULL = 0.5  # Within one gap.
_LONGEST_SCRAP, _SCRAP_CLARITY = 1.0, 0.85
_LEAST_PHRASE = 0.4
_LONGEST_TRY = 8.0  # A longer hole may hold several turns, and lose one again.
_LEAST_FOR_LANGUAGE = 1.0  # Of speech. Less is taken to be in the language around it.
_SLOWEST = 2.0  # Syllables in a second of speech: the only test for a text that has no times.


@dataclass(frozen=True)
class CheckedSegment:
    """The result for one speech segment after the coverage check. Times are seconds from its start."""

    first: Decoded  # Of the whole segment, which names its dialect.
    texts: Sequence[tuple[float, float, Decoded]]  # A start, an end and a text, for each change of language.
    gaps: Sequence[tuple[float, float, GapCause]] = ()
    voices: Mapping[str, Any] | None = None  # Added for speaker diarisation.


def decode_and_check(
    model: SpeechModel,
    segments: Sequence[SpeechSegment],
    options: Options,
    ensemble: Ensemble | None = None,
    encoded: Sequence[Tensor] | None = None,
) -> list[CheckedSegment]:
    """Decode the segments as `decode` does, and then whatever of their speech that left without text."""
    options = replace(options, words=True)  # The check needs times, even if the caller does not.
    results = decode(model, [each.samples for each in segments], options, ensemble, encoded)
    spoken = {each: result for each, result in zip(segments, results, strict=True) if each.is_speech}
    activities = [Activity(each.samples, each.probabilities) for each in spoken]
    firsts = _without_echoes(model, activities, [*spoken.values()], [options] * len(spoken))
    covers = [_Cover(activity, first, options) for activity, first in zip(activities, firsts, strict=True)]
    for _ in range(_ROUNDS):
        holes = [(cover, parts) for cover in covers for parts in cover.untried_holes()]
        if not holes:
            break
        tries = [(cover, cover.activity.part(*part)) for cover, parts in holes for part in parts]
        sounds = [activity for _, activity in tries]
        settings = [cover.options_for(activity) for cover, activity in tries]
        found = _without_echoes(model, sounds, _decode_each(model, sounds, settings), settings)
        heard = iter(zip(found, sounds, strict=True))
        for cover, parts in holes:
            cover.offer([(part, *next(heard)) for part in parts])
    checked = (cover.checked() for cover in covers)
    return [
        next(checked) if segment.is_speech else CheckedSegment(result, [])
        for segment, result in zip(segments, results, strict=True)
    ]


def _decode_each(
    model: SpeechModel, sounds: Sequence[Activity], settings: Sequence[Options]
) -> list[Decoded]:
    groups: dict[Options, list[int]] = defaultdict(list)
    for index, options in enumerate(settings):
        groups[options].append(index)
    results: dict[int, Decoded] = {}
    for options, indices in groups.items():
        results |= zip(
            indices, decode(model, [sounds[index].samples for index in indices], options), strict=True
        )
    return [results[index] for index in range(len(sounds))]


def _without_echoes(
    model: SpeechModel, sounds: Sequence[Activity], results: Sequence[Decoded], settings: Sequence[Options]
) -> list[Decoded]:
    """A text that repeats its prompt stands only if the model hears much the same without one."""
    results = list(results)
    suspects = [index for index, result in enumerate(results) if may_echo(result)]
    bare = [replace(settings[index].in_language(results[index].language), prompt="") for index in suspects]
    for index, plain in zip(
        suspects, _decode_each(model, [sounds[index] for index in suspects], bare), strict=True
    ):
        if echoes(results[index], plain):
            results[index] = replace(plain, dialect_probabilities=results[index].dialect_probabilities)
    return results


def _frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


@dataclass(eq=False)
class _Cover:
    """One segment's words so far, against its speech."""

    activity: Activity
    first: Decoded
    options: Options

    def __post_init__(self) -> None:
        self._length = len(self.activity.speech)
        self._tried = {(0, self._length)}
        self._units = self._units_of(self.first, (0, self._length), self.activity)
        self._is_detected = self.options.detect_speech
        self._least_confidence = _LEAST_CONFIDENCE * self.first.hypothesis.confidence if self._units else 0
        self._is_noise = False
        if self._units and is_invented(self.first, self.activity, self._is_detected):
            # Every further try on a crowd would be another chance to invent.
            self._units, self._is_noise, self._least_confidence = [], not self.activity.is_clear, SURE

    def untried_holes(self) -> Iterator[list[Frames]]:
        """For each hole, the frames to decode: all of it at first, and then phrase by phrase."""
        if self._is_noise:
            return
        for hole in self._widened(self._holes([unit for unit in self._units if not unit.is_doubted])):
            most = _frames(_LONGEST_TRY)
            if any(_overlap(hole, tried) > 0.8 * (tried[1] - tried[0]) for tried in self._tried):
                most = min(most, (hole[1] - hole[0]) // 2)
            parts = phrases(self.activity.pauses, *hole, _frames(_LEAST_PHRASE), most)
            if parts := [part for part in parts if self._is_new(part) and not self._is_scrap(part)]:
                self._tried.update(parts)
                yield parts

    def options_for(self, part: Activity) -> Options:
        options, language = self.options, self.first.language
        if language == CANTONESE and options.language != CANTONESE:  # An identifier may have said so.
            options = replace(options, dialect=options.dialect or CANTONESE_LABEL)
        is_brief = part.speech.sum() < _frames(_LEAST_FOR_LANGUAGE)
        if options.language == AUTO and (is_brief or not is_chinese(language)):
            return options.in_language(language)
        return options

    def offer(self, tries: Sequence[tuple[Frames, Decoded, Activity]]) -> None:
        """Put the new texts of one hole in place of the old words there, where they say more."""
        found = []
        for part, decoded, activity in tries:
            is_guess = decoded.hypothesis.confidence < self._least_confidence or is_invented(
                decoded, activity, self._is_detected
            )
            found.append((part, [] if is_guess else self._units_of(decoded, part, activity)))
        if self._units and not self._units[0].source.times:  # Such a text can only be replaced whole.
            found = [((found[0][0][0], found[-1][0][1]), [unit for _, units in found for unit in units])]
        for (first, last), new in found:
            self._units = splice(self._units, new, first * FRAME_SECONDS, last * FRAME_SECONDS)

    def checked(self) -> CheckedSegment:
        speech = self.activity.speech
        gaps: list[tuple[float, float, GapCause]] = []
        # A segment that has no text at all is reported however little speech it holds.
        for first, last in self._holes(self._units) if self._units else [(0, self._length)]:
            if len(spoken := first + np.flatnonzero(speech[first:last])):
                for run in np.split(spoken, 1 + np.flatnonzero(np.diff(spoken) > _frames(_LONGEST_LULL))):
                    gaps.append((int(run[0]) * FRAME_SECONDS, int(run[-1] + 1) * FRAME_SECONDS, "no-text"))
            elif self.activity.samples.std() > LOUD_LEVEL:
                gaps.append((0, self._length * FRAME_SECONDS, "not-speech"))
        return CheckedSegment(self.first, list(gather(self._units, self.first)), gaps)

    def _units_of(self, decoded: Decoded, part: Frames, activity: Activity) -> list[Unit]:
        units = lay_out(decoded, part[0] * FRAME_SECONDS, (part[1] - part[0]) * FRAME_SECONDS)
        if (
            units
            and not decoded.times
            and units[0].syllables < _SLOWEST * FRAME_SECONDS * activity.speech.sum()
        ):
            return [replace(units[0], is_doubted=True)]
        return units

    def _covered(self, units: Sequence[Unit]) -> NDArray[np.bool_]:
        covered = np.zeros(self._length, bool)
        for unit in units:
            seconds = unit.end - unit.start
            if unit.source.times:
                syllables = unit.syllables
                seconds = min(max(seconds, _SHORTEST_SYLLABLE * syllables), _LONGEST_SYLLABLE * syllables)
            covered[max(0, _frames(unit.start - _SLACK)) : _frames(unit.start + seconds + _SLACK)] = True
        return covered

    def _holes(self, units: Sequence[Unit]) -> list[Frames]:
        least, speech = _frames(_LEAST_HOLE), self.activity.speech
        return [
            (first, last) for first, last in runs(~self._covered(units)) if speech[first:last].sum() >= least
        ]

    def _widened(self, holes: Sequence[Frames]) -> list[Frames]:
        """The holes, grown to the nearest pauses so that no word is cut, and joined where they then meet."""
        middles = [(first + last) // 2 for first, last in runs(self.activity.pauses)]
        cuts, reach, slack = np.array([0, *middles, self._length]), _frames(_REACH), _frames(_SLACK)
        widened: list[Frames] = []
        for first, last in holes:
            spoken = first + np.flatnonzero(self.activity.speech[first:last])
            # The words on either side claim a little of the hole's speech, or leave it a little of theirs.
            before = int(cuts[cuts <= spoken[0] + slack].max())
            after = int(cuts[cuts > spoken[-1] - slack].min())
            # A word whose alignment stretches far into the hole may not have been said there at all.
            into = [
                _frames(each.start)
                for each in self._units
                if _frames(each.start) < first < _frames(each.end) - reach // 2
            ]
            first = before if first - before <= reach else min([first - slack, *into])
            last = after if after - last <= reach else last + slack
            if widened and first < widened[-1][1]:
                first = widened.pop()[0]
            widened.append((first, last))
        return widened

    def _is_scrap(self, part: Frames) -> bool:
        """Whether it is brief and unclear, like a laugh. Decoded by itself, that gives only a guess."""
        activity = self.activity.part(*part)
        return int(activity.speech.sum()) < _frames(_LONGEST_SCRAP) and activity.clarity < _SCRAP_CLARITY

    def _is_new(self, part: Frames) -> bool:
        """Whether it has speech, and has not been decoded with nearly these bounds."""
        speech = self.activity.speech
        own = int(speech[part[0] : part[1]].sum())
        return own >= _frames(_LEAST_HOLE) and not any(
            own + speech[first:last].sum() - 2 * speech[max(first, part[0]) : min(last, part[1])].sum()
            < _frames(_LEAST_HOLE)
            for first, last in self._tried
        )


def _overlap(one: Frames, other: Frames) -> int:
    return min(one[1], other[1]) - max(one[0], other[0])
