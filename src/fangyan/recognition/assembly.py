"""From decoded tokens to segments, and from a clip's segments to its transcript."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fangyan.audio import SAMPLE_RATE
from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.decoded import Decoded, Named
from fangyan.recognition.options import Options
from fangyan.results import Gap, Segment, Transcript, Word
from fangyan.search.align import TokenTime
from fangyan.text.join import join_text
from fangyan.text.words import SpeltWord, spell_out

_SYLLABLE_SECONDS = 0.24  # Alignment marks an instant; a word lasts this long unless the next comes sooner.
_TICK = 0.001


@dataclass(frozen=True)
class Passage:
    """All that one stretch adds to a transcript. It depends on no other stretch."""

    segments: tuple[Segment, ...] = ()
    gaps: tuple[Gap, ...] = ()
    evidence: Mapping[str, float] = field(default_factory=dict)  # Dialect probabilities, times samples.


class Draft:
    """The transcript of one clip, while its stretches are still being decoded."""

    def __init__(self, clip: Clip, options: Options) -> None:
        self.clip, self._options = clip, options
        self.error: str | None = None
        self._segments: list[Segment] = []
        self._gaps: list[Gap] = []
        self._evidence: Counter[str] = Counter()

    def add(self, passage: Passage) -> None:
        self._segments += passage.segments
        self._gaps += passage.gaps
        self._evidence.update(passage.evidence)

    def passage(self, stretch: Stretch, result: Decoded | Named) -> Passage:
        probabilities = dict(result.dialect_probabilities or {})
        if self._options.challenge:
            probabilities = {
                label: value for label, value in probabilities.items() if label in CHALLENGE_LABELS
            }
        start = (self.clip.start or 0) + stretch.start / SAMPLE_RATE
        end = start + len(stretch.samples) / SAMPLE_RATE
        timed: tuple[Word, ...] = ()
        if isinstance(result, Named):
            text, confidence = "", max(probabilities.values(), default=None)
            is_heard = stretch.is_speech and bool(probabilities or result.region)
        else:
            text, words = spell_out(result.pieces if stretch.is_speech else [], self._options.script)
            confidence, is_heard = result.hypothesis.confidence if text else None, bool(text)
            if text and result.times:
                timed = _time_words(words, result.times, start, end)
        evidence = {label: value * len(stretch.samples) for label, value in probabilities.items()}
        if not is_heard:
            return Passage(evidence=evidence if self._options.challenge else {})
        mixed = self._options.channels == "mix"
        segment = Segment(
            start=round(start, 3),
            end=round(end, 3),
            channel=self.clip.channel if mixed or self.clip.channel is not None else stretch.channel,
            text=text,
            dialect=self._label(probabilities),
            region=result.region,
            confidence=confidence and round(confidence, 4),
            words=timed,
        )
        return Passage((segment,), evidence=evidence)

    def finish(self, model: str, samples: int, reading_error: str | None) -> Transcript:
        total = self._evidence.total() or 1
        probabilities = {label: round(value / total, 6) for label, value in self._evidence.most_common()}
        return Transcript(
            key=self.clip.key,
            audio=str(self.clip.audio) if self.clip.audio else None,
            model=model,
            duration=None if reading_error and not samples else round(samples / SAMPLE_RATE, 3),
            text=join_text(segment.text for segment in self._segments),
            dialect=self._label(probabilities),
            dialect_probabilities=probabilities or None,
            segments=tuple(self._segments),
            error=reading_error or self.error,
            gaps=tuple(self._gaps),
            start=self.clip.start,
            end=self.clip.end,
            channel=self.clip.channel,
            speaker=self.clip.speaker,
        )

    def _label(self, probabilities: Mapping[str, float]) -> str | None:
        if not probabilities:
            return None
        return self._options.dialect or max(probabilities, key=probabilities.__getitem__)


def _time_words(
    words: Sequence[SpeltWord], times: Sequence[TokenTime], start: float, end: float
) -> tuple[Word, ...]:
    def seconds(index: int, place: float) -> float:
        token = times[index]
        return start + token.start + (place - index) * (token.end - token.start)

    starts = [seconds(int(word.first), word.first) for word in words]
    timed: list[Word] = []
    for word, begin, following in zip(words, starts, [*starts[1:], end], strict=True):
        last = math.ceil(word.last) - 1
        finish = min(max(seconds(last, word.last), begin + _SYLLABLE_SECONDS), following)
        begin = max(round(begin, 3), timed[-1].end if timed else 0)
        probabilities = [token.probability for token in times[int(word.first) : last + 1]]
        confidence = round(sum(probabilities) / len(probabilities), 4)
        timed.append(Word(word.text, begin, round(max(finish, begin + _TICK), 3), confidence))
    return tuple(timed)
