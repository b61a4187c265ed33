"""The stream object, and the step that serves many of them at once."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.pcm import PcmReader, Piece
from fangyan.audio.segmenter import LEAST_SAMPLES, SpeechSegment
from fangyan.audio.speech import Span, SpeechSegmenter
from fangyan.audio.vad import FRAME
from fangyan.corpus.clip import Clip
from fangyan.errors import ModelError, UsageError
from fangyan.finishing.script import convert_script
from fangyan.finishing.stages import Stage, run_stages
from fangyan.models.interface import DialectResult
from fangyan.options import Options
from fangyan.recognition.builder import TranscriptBuilder
from fangyan.recognition.coverage import CheckedSegment
from fangyan.results import Gap, Passage, Segment
from fangyan.streaming.model import LiveModel
from fangyan.streaming.timing import Timing
from fangyan.streaming.utterance import Utterance, samples_for

_STEP_SAMPLES = 5 * SAMPLE_RATE  # Of a backlog, per step: enough to be efficient, too few to hold others up.
_NAMING_FRAMES = 48  # Of a first utterance, before its dialect is guessed: about two seconds.
_CLIP = Clip("stream")


@dataclass(frozen=True, slots=True)
class Update(Segment):
    """An utterance so far, in place of any earlier update with the same `start`.

    Each utterance ends with a final update, and one more for each change of language in it. The text of a
    final update is empty if it withdraws what was shown, or only reports `gaps`.
    """

    final: bool = False
    gaps: tuple[Gap, ...] = ()


class Stream:
    """Recognises one channel of audio as it arrives. Make one with `Recognizer.stream`.

    Call `push` with each piece, and then `finish`. For many streams at once, call `feed` and `end`, which
    only queue, and let one thread call `advance` on them all.
    """

    def __init__(
        self, model: LiveModel, options: Options, pcm: PcmReader, timing: Timing, stages: Sequence[Stage]
    ) -> None:
        if options.channels == "split":
            raise UsageError("A stream has one channel: open a stream for each.")
        if options.labels or not options.detect_speech:
            raise UsageError("A stream always detects speech, so it has no challenge mode or list of labels.")
        self._model, self._options, self._pcm, self._timing = model, options, pcm, timing
        self._segmenter = SpeechSegmenter(model.abilities.max_seconds, timing.endpoint_ms / 1000, live=True)
        # It is never added to: a stream that kept its past would grow without end.
        self._builder, self._stages = TranscriptBuilder(_CLIP, options), stages
        self._inbox: deque[np.ndarray] = deque()
        # The feeding thread writes only the first two, and the advancing thread only the rest.
        self._fed, self._ended = 0, False
        self._heard, self._due, self._drained = 0, FRAME, False
        self._open: Utterance | None = None
        # Naming a dialect costs nearly as much as a chunk, so partial results carry the last one named.
        self._named = DialectResult({options.dialect: 1.0}) if options.dialect else None
        self.done = False  # The last update has been given, or `error` is set.
        self.error: ModelError | None = None

    def push(self, piece: Piece) -> list[Update]:
        """Take the next samples, as an array or raw bytes, and return what they bring."""
        self.feed(piece)
        return self._catch_up()

    def finish(self) -> list[Update]:
        """End the audio, and return the last updates."""
        self.end()
        return self._catch_up()

    def feed(self, piece: Piece) -> None:
        if self._ended:
            raise UsageError("This stream has ended. Open another.")
        self._queue(self._pcm.push(piece))

    def end(self) -> None:
        if not self._ended:
            self._queue(self._pcm.finish())
            self._ended = True

    @property
    def ready(self) -> bool:
        """Whether `advance` has anything to do for this stream."""
        return not self.done and (self._ended or self._fed >= self._due)

    @property
    def backlog(self) -> float:
        """Seconds that are queued. Up to `endpoint_ms` of them wait there for more."""
        return max(0, self._fed - self._heard) / SAMPLE_RATE

    def _queue(self, samples: np.ndarray) -> None:
        if not self.done:
            self._inbox.extend(samples[at : at + SAMPLE_RATE] for at in range(0, len(samples), SAMPLE_RATE))
            self._fed += len(samples)

    def _catch_up(self) -> list[Update]:
        updates = []
        while self.ready:
            updates += advance([self])[self]
        if self.error:
            raise self.error
        return updates

    def _listen(self) -> list[Utterance]:
        """Find the speech in queued samples: the utterances that have ended, then the one that has not."""
        ended = self._ended  # Read first: samples may arrive meanwhile.
        pieces, enough = [np.zeros(0, np.float32)], self._heard + _STEP_SAMPLES
        while self._inbox and self._heard < enough:
            pieces.append(self._inbox.popleft())
            self._heard += len(pieces[-1])
        spans = self._segmenter.push(np.concatenate(pieces))
        if ended and not self._inbox:
            self._drained = True
            spans += self._segmenter.finish()
        previous = self._open
        utterances = [self._grown(span, ended=True) for span in spans if len(span.samples) >= LEAST_SAMPLES]
        if previous and previous.span.start < self._segmenter.settled:
            self._open = None
            if not previous.ended:  # It proved to be a click or a hum: nothing is decoded.
                utterances.insert(0, Utterance(previous.span, None, shown=previous.shown))
        if self._model.abilities.streams and (span := self._segmenter.open_span()):
            self._open = self._grown(span, ended=False)
            utterances.append(self._open)
        return utterances

    def _grown(self, span: Span, ended: bool) -> Utterance:
        utterance = self._open
        if utterance is None or utterance.span.start != span.start:
            utterance = Utterance(span, self._model.new_cache(self._timing.chunk_frames))
        utterance.span, utterance.ended = span, ended
        return utterance

    def _report(self, utterances: Iterable[Utterance]) -> list[Update]:
        updates: list[Update] = []
        try:
            for utterance in utterances:
                if utterance.error:
                    raise utterance.error
                updates += self._partial(utterance) if utterance is self._open else self._final(utterance)
        except ModelError as error:
            self.error, self._open = error, None
        self.done, self._due = self._drained or self.error is not None, self._next_due()
        for sound in self._segmenter.take_passed_over():
            gap = self._builder.passed_over(*sound, 0)
            updates.append(Update(gap.start, gap.end, None, "", final=True, gaps=(gap,)))
        return sorted(updates, key=lambda update: update.start)

    def _partial(self, utterance: Utterance) -> list[Update]:
        guess = self._model.guess(utterance)
        if not guess.pieces:
            return []
        if self._named is None and utterance.encoded >= _NAMING_FRAMES:
            self._named = self._model.classify(utterance, self._options)
        if named := self._named:
            guess = replace(guess, region=named.region, dialect_probabilities=named.dialect_probabilities)
        span = utterance.span
        heard = SpeechSegment(
            span.start, 0, span.samples[: samples_for(utterance.encoded)], span.probabilities
        )
        segments: Sequence[Segment] = self._builder.passage(
            heard, CheckedSegment(guess, [(0, 0, guess)])
        ).segments
        segments = convert_script(segments, self._options.script)
        if not segments or segments[0].text == utterance.shown:
            return []
        utterance.shown = segments[0].text
        return [_update(segments[0], final=False)]

    def _final(self, utterance: Utterance) -> list[Update]:
        span, result = utterance.span, utterance.result
        passage = self._builder.passage(SpeechSegment.of(span), result) if result else Passage()
        if result and passage.segments:
            self._named = DialectResult(result.first.dialect_probabilities, result.first.region)
        elif not (utterance.shown or passage.gaps):
            return []
        start, end = (round(sample / SAMPLE_RATE, 3) for sample in (span.start, span.end))
        *earlier, last = [
            _update(each, final=True)
            for each in run_stages(self._stages, passage.segments) or [Segment(start, end, None, "")]
        ]
        return [*earlier, replace(last, gaps=passage.gaps)]

    def _next_due(self) -> int:
        """Speech detection costs by the call, so it waits until a chunk or an utterance could be complete."""
        due = self._segmenter.earliest_end
        if self._model.abilities.streams:
            frames = self._timing.chunk_frames + (self._open.encoded if self._open else 0)
            chunk_end = self._segmenter.settled + samples_for(frames)
            # A chunk that is overdue lies in a pause, and waits to see whether the speech goes on.
            due = min(due, chunk_end if chunk_end > self._heard else self._heard + 4 * FRAME)
        return math.ceil(due / FRAME) * FRAME


def _update(segment: Segment, final: bool) -> Update:
    return Update(**{field.name: getattr(segment, field.name) for field in fields(segment)}, final=final)


@torch.inference_mode()
def advance(streams: Iterable[Stream]) -> dict[Stream, list[Update]]:
    """One step, in shared batches, for each stream that is `ready`; gives those streams' updates.

    A step takes about five seconds of a stream's queue at most. A stream on which the model fails gets
    its `error`, and the others go on.
    """
    heard = {stream: stream._listen() for stream in dict.fromkeys(streams) if stream.ready}
    growing: dict[LiveModel, list[Utterance]] = defaultdict(list)
    ended: dict[tuple[LiveModel, Options], list[Utterance]] = defaultdict(list)
    for stream, utterances in heard.items():
        growing[stream._model] += utterances
        ended[stream._model, stream._options] += [each for each in utterances if each.ended]
    for model, utterances in growing.items():
        model.encode(utterances)
    for (model, options), utterances in ended.items():
        model.finish(utterances, options)
    return {stream: stream._report(utterances) for stream, utterances in heard.items()}
