"""From decoded tokens to segments, and from a clip's segments to its transcript."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.segmenter import Segmenter, SpeechSegment
from fangyan.corpus.clip import Clip
from fangyan.finishing.stages import Stage, run_stages
from fangyan.languages import is_chinese
from fangyan.models.interface import Decoded, DialectResult
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.recognition.coverage import CheckedSegment
from fangyan.recognition.speakers import Diarizer
from fangyan.recognition.word_times import time_words
from fangyan.results import Gap, Passage, Segment, Speaker, Word
from fangyan.text.join import join_text
from fangyan.text.words import spell_out


class TranscriptBuilder:
    """The transcript of one clip, while its speech segments are still being decoded."""

    def __init__(
        self, clip: Clip, options: Options, stages: Sequence[Stage] = (), diarizer: Diarizer | None = None
    ) -> None:
        self.clip, self._options, self._stages = clip, options, stages
        self._diarizer, self._waiting = diarizer, list[Passage]()
        self._speakers: dict[str, Speaker] | None = None
        self.error: str | None = None
        self._segments: list[Segment] = []
        self._gaps: list[Gap] = []
        self._evidence: Counter[str] = Counter()

    def add(self, passage: Passage) -> list[Segment]:
        """Take the next passage, and give the segments that are now finished."""
        self._gaps += passage.gaps
        self._evidence.update(passage.evidence)
        if self._diarizer:
            self._waiting.append(passage)
            return []
        return self._finished(passage.segments)

    def end(self) -> list[Segment]:
        """Give the segments that waited for the end, since speakers are known only then."""
        if self._diarizer is None:
            return []
        segments = [segment for each in self._waiting for segment in each.segments]
        heard, clip = [each.voices for each in self._waiting if each.voices], self.clip
        segments, self._speakers = self._diarizer.assign(segments, heard, clip.start or 0, clip.channel or 0)
        return self._finished(segments)

    def passage(self, speech: SpeechSegment, result: CheckedSegment | DialectResult) -> Passage:
        told = result if isinstance(result, DialectResult) else result.first
        probabilities = self._allowed(told)
        seconds = len(speech.samples) / SAMPLE_RATE
        segments, gaps = [], []
        if isinstance(result, CheckedSegment):
            # Where the language changes, one segment ends and the next begins midway between their words.
            edges = [0, *((one[1] + other[0]) / 2 for one, other in pairwise(result.texts)), seconds]
            for (*_, decoded), (start, end) in zip(result.texts, pairwise(edges), strict=False):
                segments += self._written(speech, start, end, decoded)
            gaps = [Gap(*self._place(speech, start, end), cause) for start, end, cause in result.gaps]
        elif speech.is_speech and (probabilities or result.region):
            confidence = round(max(probabilities.values()), 4) if probabilities else None
            label = self._label(probabilities)
            segments = [Segment(*self._place(speech, 0, seconds), "", label, result.region, confidence)]
        counts = self._options.labels or any(segment.dialect for segment in segments)
        evidence = {label: value * len(speech.samples) for label, value in probabilities.items() if counts}
        return Passage(
            tuple(segments),
            tuple(gaps),
            evidence,
            result.voices if isinstance(result, CheckedSegment) else None,
        )

    def passed_over(self, start: int, end: int, channel: int) -> Gap:
        """The gap for loud sound, between two samples, in which no speech was detected."""
        return Gap(self._time(start), self._time(end), self._channel(channel), "not-speech")

    def build(self, model: str, segmenter: Segmenter) -> Transcript:
        gaps = [*self._gaps, *(self.passed_over(*sound) for sound in segmenter.passed_over)]
        is_chinese_heard = any(segment.dialect for segment in self._segments)
        total, samples = self._evidence.total() or 1, segmenter.samples
        probabilities = {label: round(value / total, 6) for label, value in self._evidence.most_common()}
        return Transcript(
            key=self.clip.key,
            audio=str(self.clip.audio) if self.clip.audio else None,
            model=model,
            duration=None if segmenter.error and not samples else round(samples / SAMPLE_RATE, 3),
            text=join_text(segment.text for segment in self._segments),
            dialect=self._label(probabilities) or (self._options.dialect if is_chinese_heard else None),
            dialect_probabilities=probabilities or None,
            segments=tuple(self._segments),
            error=segmenter.error or self.error,
            gaps=tuple(sorted(gaps, key=lambda gap: gap.start)),
            start=self.clip.start,
            end=self.clip.end,
            channel=self.clip.channel,
            speaker=self.clip.speaker,
            track=self._options.track,
            speakers=self._speakers,
        )

    def _finished(self, segments: Sequence[Segment]) -> list[Segment]:
        self._segments += (finished := run_stages(self._stages, segments))
        return finished

    def _written(self, speech: SpeechSegment, start: float, end: float, decoded: Decoded) -> list[Segment]:
        text, words = spell_out(decoded.pieces)
        if not text:
            return []
        timed: tuple[Word, ...] = ()
        if decoded.times:
            offset = (self.clip.start or 0) + speech.start / SAMPLE_RATE
            timed = time_words(words, decoded.times, speech.samples, (start, end), offset)
        label = None
        if decoded.language is None or is_chinese(decoded.language):
            label = self._options.dialect or self._label(self._allowed(decoded))
        confidence = round(decoded.hypothesis.confidence, 4)
        place = self._place(speech, start, end)
        return [Segment(*place, text, label, decoded.region, confidence, timed, decoded.language)]

    def _place(self, speech: SpeechSegment, start: float, end: float) -> tuple[float, float, int | None]:
        """From seconds into a speech segment, to a start, an end and a channel in the recording."""
        first, last = (self._time(speech.start + each * SAMPLE_RATE) for each in (start, end))
        return first, last, self._channel(speech.channel)

    def _time(self, samples: float) -> float:
        return round((self.clip.start or 0) + samples / SAMPLE_RATE, 3)

    def _channel(self, row: int) -> int | None:
        is_mixed = self._options.channels == "mix" and self._options.track != "all"
        return self.clip.channel if is_mixed or self.clip.channel is not None else row

    def _allowed(self, result: Decoded | DialectResult) -> dict[str, float]:
        labels, probabilities = self._options.labels, result.dialect_probabilities or {}
        return {label: value for label, value in probabilities.items() if label in labels or not labels}

    def _label(self, probabilities: Mapping[str, float]) -> str | None:
        if not probabilities:
            return None
        return self._options.dialect or max(probabilities, key=probabilities.__getitem__)
