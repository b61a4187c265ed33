"""From a recording's blocks of samples to its speech segments, in time order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.crosstalk import without_crosstalk
from fangyan.audio.speech import Span, SpeechSegmenter, speech_probabilities
from fangyan.errors import AudioError

LEAST_SAMPLES = SAMPLE_RATE // 10  # Too short to hold a syllable, or to fill an encoder's first frame.


@dataclass(frozen=True, eq=False)
class SpeechSegment:
    """What is decoded as one: at most a model's window of one channel, between two pauses."""

    start: int  # Samples from the start of the clip.
    channel: int  # The row of the blocks.
    samples: Samples
    probabilities: np.ndarray  # Of speech, in each of the detector's frames.

    @property
    def is_speech(self) -> bool:
        """False for a segment that is decoded only to give its clip a label."""
        return len(self.probabilities) > 0

    @classmethod
    def of(cls, span: Span, channel: int = 0) -> SpeechSegment:
        samples, offset = span.samples, span.samples.mean()
        # A large offset becomes a loud click where a model pads the samples with zeros.
        return cls(
            span.start,
            channel,
            samples - offset if abs(offset) > samples.std() / 4 else samples,
            span.probabilities,
        )

    @classmethod
    def whole(cls, samples: Samples, channel: int = 0) -> SpeechSegment:
        return cls.of(Span(0, samples, speech_probabilities(samples)), channel)


class Segmenter:
    """Iterating gives the segments. Afterwards the attributes say how the reading went.

    Without `detect_speech`, a recording that fits in one segment is kept whole. With `never_empty`, one that
    has no speech gives a segment all the same, from which to name its dialect.
    """

    def __init__(
        self,
        blocks: Iterable[np.ndarray],
        max_seconds: float,
        detect_speech: bool = True,
        never_empty: bool = False,
    ) -> None:
        self._blocks, self._max_seconds = blocks, max_seconds
        self._detect_speech, self._never_empty = detect_speech, never_empty
        self.samples = 0
        self.error: str | None = None
        self.passed_over: list[tuple[int, int, int]] = []  # The start, end and channel of other loud sound.

    def __iter__(self) -> Iterator[SpeechSegment]:
        return filter(None, self.paced())

    def paced(self) -> Iterator[SpeechSegment | None]:
        """The segments, and None after each block, so that a caller can turn away during a long silence."""
        blocks = without_crosstalk(self._read())
        window = int(self._max_seconds * SAMPLE_RATE)
        head = []
        if not self._detect_speech:
            for block in blocks:
                head.append(block)
                if self.samples > window:
                    break
        segments: Iterable[SpeechSegment | None]
        if head and self.samples <= window:
            whole = np.concatenate(head, axis=1) if self.samples >= LEAST_SAMPLES else ()
            segments = [SpeechSegment.whole(row, channel) for channel, row in enumerate(whole)]
        else:
            segments = self._detect(block for source in (head, blocks) for block in source)
        found = False
        for segment in segments:
            found = found or segment is not None
            yield segment
        if self._never_empty and not found and not self.error:
            start = head[0][0, :window] if head else np.zeros(0, np.float32)
            yield SpeechSegment(0, 0, np.pad(start, (0, LEAST_SAMPLES))[:window], np.zeros(0, np.float32))

    def _read(self) -> Iterator[np.ndarray]:
        """The blocks up to any failure, so that what was readable is still transcribed."""
        try:
            for block in self._blocks:
                self.samples += block.shape[1]
                yield block
        except AudioError as error:
            self.error = str(error)

    def _detect(self, blocks: Iterable[np.ndarray]) -> Iterator[SpeechSegment | None]:
        segmenters: list[SpeechSegmenter] = []
        waiting: list[SpeechSegment] = []

        def release(before: float) -> Iterator[SpeechSegment]:
            waiting.sort(key=lambda segment: (segment.start, segment.channel))
            while waiting and waiting[0].start < before:
                if len((segment := waiting.pop(0)).samples) >= LEAST_SAMPLES:
                    yield segment

        for block in blocks:
            segmenters = segmenters or [SpeechSegmenter(self._max_seconds) for _ in block]
            for channel, (segmenter, row) in enumerate(zip(segmenters, block, strict=True)):
                waiting += [SpeechSegment.of(span, channel) for span in segmenter.push(row)]
            # Another channel may yet bring speech that started earlier.
            yield from release(min(segmenter.settled for segmenter in segmenters))
            yield None
        for channel, segmenter in enumerate(segmenters):
            waiting += [SpeechSegment.of(span, channel) for span in segmenter.finish()]
            self.passed_over += [(*sound, channel) for sound in segmenter.take_passed_over()]
        yield from release(np.inf)
