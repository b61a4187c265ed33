"""Speaker diarisation in the pipeline: what is kept of each speech segment, and who spoke it in the end.

A recording is read only once, and speakers are known only when all of it has been heard. So each segment
leaves its embeddings behind, with the dialect of each voice that can be told apart within it.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.segmenter import SpeechSegment
from fangyan.finishing.speakers import SpeakerModel, Turn, Voices, find_turns, split_at_turns
from fangyan.identification.ensemble import DialectClassifier
from fangyan.options import Options
from fangyan.results import Segment, Speaker

Heard = Mapping[str, Any]  # What is kept of one speech segment, in plain values that a journal can store.

_LEAST_SECONDS = 1.0  # Of one voice, to name its dialect.


@dataclass(frozen=True)
class Diarizer:
    """Without a `model`, each channel is a speaker."""

    options: Options
    model: SpeakerModel | None
    classifier: DialectClassifier

    def listen(self, speech: SpeechSegment, probabilities: Mapping[str, float] | None) -> Heard:
        """`probabilities` are those of the whole segment's dialect. Times count from the clip's start."""
        start, seconds = speech.start / SAMPLE_RATE, len(speech.samples) / SAMPLE_RATE
        dialects = [([(start, start + seconds)], probabilities)] if probabilities else []
        if self.model is None:
            return {"channel": speech.channel, "dialects": dialects}
        voices = self.model.embed(speech.samples, speech.probabilities, start)
        spans: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for turn in find_turns([voices], None) if dialects and not self.options.dialect else ():
            spans[turn.speaker].append((turn.start, turn.end))
        if len(spans) > 1:
            own = [
                each for each in spans.values() if sum(end - first for first, end in each) >= _LEAST_SECONDS
            ]
            sounds = [np.concatenate([_cut(speech, *span) for span in each]) for each in own]
            found = zip(own, self.classifier.classify_dialects(sounds, self.options), strict=True)
            dialects = [
                (each, told.dialect_probabilities) for each, told in found if told.dialect_probabilities
            ]
        return {"voices": voices.to_json(), "dialects": dialects}

    def assign(
        self, segments: Sequence[Segment], heard: Sequence[Heard], offset: float, first_channel: int = 0
    ) -> tuple[list[Segment], dict[str, Speaker]]:
        """The segments with one speaker each, and the speakers. The clip starts `offset` seconds in."""
        wanted = self.options.speakers
        names = wanted if isinstance(wanted, tuple) else ()
        evidence: dict[str, Counter[str]] = defaultdict(Counter)

        def name(number: int) -> str:
            return names[number] if number < len(names) else f"S{number + 1}"

        def credit(speaker: int, probabilities: Mapping[str, float], weight: float) -> None:
            labels = self.options.labels or probabilities
            evidence[name(speaker)].update({each: weight * probabilities.get(each, 0) for each in labels})

        if self.model is None:
            segments = [replace(each, speaker=name(each.channel or 0)) for each in segments]
            for each in heard:
                for [(start, end)], probabilities in each["dialects"]:
                    credit(first_channel + each["channel"], probabilities, end - start)
        else:
            count = wanted if isinstance(wanted, int) else len(names) or None
            turns = find_turns([Voices.from_json(each["voices"]) for each in heard], count)
            for spans, probabilities in (pair for each in heard for pair in each["dialects"]):
                shares = _overlaps(turns, spans)
                for speaker, seconds in shares.items():  # A mixture of voices says little about each.
                    credit(speaker, probabilities, seconds * (seconds / sum(shares.values())) ** 2)
            turns = [Turn(offset + each.start, offset + each.end, each.speaker) for each in turns]
            everyone = list(map(name, range(1 + max((each.speaker for each in turns), default=0))))
            segments = [
                replace(each, speaker=each.speaker or name(0))
                for each in split_at_turns(segments, turns, everyone)
            ]
        speakers = {each: self._speaker(own, evidence[each]) for each, own in _by_speaker(segments).items()}
        return [
            replace(each, dialect=speakers[each.speaker or ""].dialect or each.dialect)
            if each.dialect
            else each
            for each in segments
        ], speakers

    def _speaker(self, segments: Sequence[Segment], evidence: Counter[str]) -> Speaker:
        seconds = round(sum(each.end - each.start for each in segments), 3)
        if not any(each.dialect for each in segments):
            return Speaker(None, None, seconds)
        total = sum(evidence.values())
        probabilities = {label: round(value / total, 6) for label, value in evidence.most_common() if value}
        return Speaker(
            self.options.dialect or next(iter(probabilities), None), probabilities or None, seconds
        )


def _cut(speech: SpeechSegment, start: float, end: float) -> np.ndarray:
    first, last = (max(0, round(each * SAMPLE_RATE) - speech.start) for each in (start, end))
    return speech.samples[first:last]


def _overlaps(turns: Sequence[Turn], spans: Sequence[Sequence[float]]) -> dict[int, float]:
    """For how many seconds each speaker talks within the spans."""
    seconds: dict[int, float] = defaultdict(float)
    for start, end in spans:
        index = bisect_right(turns, start, key=lambda turn: turn.end)
        while index < len(turns) and (turn := turns[index]).start < end:
            seconds[turn.speaker] += min(end, turn.end) - max(start, turn.start)
            index += 1
    return seconds


def _by_speaker(segments: Sequence[Segment]) -> dict[str, list[Segment]]:
    grouped: dict[str, list[Segment]] = defaultdict(list)
    for each in segments:
        grouped[each.speaker or ""].append(each)
    return grouped
