"""Cutting one channel into segments of speech as its samples arrive."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.loud import LoudSounds
from fangyan.audio.vad import FRAME, STARTLED_FRAMES, VoiceActivityDetector
from fangyan.errors import UsageError

_ONSET = 0.5  # The probability at which speech starts,
_SUSTAIN = 0.25  # and down to which it goes on.
_MIN_ONSET_FRAMES = 2  # Fewer frames above the onset are a click.
_PAD_SECONDS = 0.45
_STEADY = 1.3  # The loudest frame of a hum, over its quietest.
_BREATH_SECONDS = 0.2  # Live, this much pause ends a span that is past half its room.
_LIVE_CUT_SECONDS = 1.5  # Live, how far back a full span may be cut.
_PIECE = 1024 * FRAME  # Bounds the memory that one huge push takes.


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """A segment of speech with a little of what surrounds it."""

    start: int  # Samples since the first push.
    samples: np.ndarray
    probabilities: np.ndarray  # Of speech, in each frame of 32 ms.

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


class SpeechSegmenter:
    """Turns 16 kHz mono samples, pushed in pieces of any size, into spans of at most `max_seconds`.

    A pause of `pause_seconds` ends a span. Spans come in order and never overlap.
    A `live` span is in use while it is open, so a long one ends at the next breath, not far back.
    """

    def __init__(self, max_seconds: float, pause_seconds: float = 1.0, live: bool = False) -> None:
        if not (0.5 <= max_seconds < np.inf and 0 < pause_seconds < np.inf):
            raise UsageError("The longest segment must be at least 0.5 s, and the pause more than 0 s.")
        self._max_frames = int(max_seconds * SAMPLE_RATE) // FRAME
        self._pause = max(1, _to_frames(pause_seconds))
        self._pad = min(_to_frames(_PAD_SECONDS), self._max_frames // 3)
        self._half = self._max_frames // 2
        self._late_pause = _to_frames(_BREATH_SECONDS) if live else self._pause
        self._first_cut = max(self._half, self._max_frames - _to_frames(_LIVE_CUT_SECONDS) if live else 0)
        self._detector, self._loud = VoiceActivityDetector(), LoudSounds()
        self._unframed = np.zeros(0, np.float32)
        self._pushed = 0
        # The frames kept: the open span, or the padding that the next one would begin with.
        self._frames: list[np.ndarray] = []
        self._levels: list[float] = []
        self._probabilities: list[float] = []
        self._first = 0  # The number of the first frame kept.
        self._spoken = 0  # Kept frames up to the last one of speech; 0 while no span is open.
        self._onsets = 0

    @property
    def settled(self) -> int:
        """The sample before which no future span can start."""
        return min(self._first * FRAME, self._pushed)

    @property
    def earliest_end(self) -> int:
        """How many samples must have been pushed in all before another span can be complete."""
        frames = min(self._ending(self._spoken or len(self._frames)), self._max_frames + 1)
        return (self._first + frames) * FRAME

    def open_span(self) -> Span | None:
        """As much of the unfinished span as is sure to stay in it. It may yet prove not to be speech."""
        count = min(self._spoken + self._pad, len(self._frames), self._first_cut)
        return self._span(count) if self._spoken else None

    def push(self, samples: np.ndarray) -> list[Span]:
        """Take the next samples, and return the spans that they complete."""
        self._pushed += len(samples)
        spans = []
        for offset in range(0, len(samples), _PIECE):
            spans += self._consume(samples[offset : offset + _PIECE])
        return spans

    def finish(self) -> list[Span]:
        """End the audio, and return what was still open."""
        spans = self._consume(np.zeros(-len(self._unframed) % FRAME, np.float32))
        if self._spoken:
            spans += self._close()
        self._drop(len(self._frames))
        self._loud.close()
        return spans

    def take_passed_over(self) -> list[tuple[int, int]]:
        """The start and end, in samples, of each loud sound since the last call that is in no span."""
        found, self._loud.found = self._loud.found, []
        return [(start, min(end, self._pushed)) for start, end in found]

    def _consume(self, samples: np.ndarray) -> list[Span]:
        samples = np.concatenate([self._unframed, samples], dtype=np.float32)
        whole = len(samples) // FRAME * FRAME
        frames, self._unframed = samples[:whole].reshape(-1, FRAME), samples[whole:]
        if not whole:
            return []
        spans = []
        for frame, probability, level in zip(frames, *self._detector.score(frames), strict=True):
            spans += self._step(frame, probability, level)
        return spans

    def _step(self, frame: np.ndarray, probability: float, level: float) -> list[Span]:
        spans = self._cut() if len(self._frames) == self._max_frames else []
        self._frames.append(frame)
        self._levels.append(level)
        self._probabilities.append(probability)
        if probability >= (_SUSTAIN if self._spoken else _ONSET):
            self._spoken = len(self._frames)
            self._onsets += probability >= _ONSET
        elif self._spoken and len(self._frames) >= self._ending(self._spoken):
            spans += self._close()
        if not self._spoken:
            self._drop(max(0, len(self._frames) - self._pad))
        return spans

    def _ending(self, spoken: int) -> int:
        """The number of kept frames at which a span ends, if no speech follows its first `spoken`."""
        return min(spoken + self._pause, max(spoken + self._late_pause, self._half))

    def _cut(self) -> list[Span]:
        """End a full span in the middle of the quietest 0.2 s of its last part."""
        reach = 3
        loudness = sliding_window_view(np.array(self._levels[self._first_cut :]), 2 * reach).sum(axis=1)
        quietest = self._first_cut + reach + int(loudness.argmin())
        return self._take(quietest) if quietest < self._spoken else self._close()

    def _close(self) -> list[Span]:
        return self._take(min(self._spoken + self._pad, len(self._frames)))

    def _take(self, count: int) -> list[Span]:
        span = self._span(count)
        self._drop(count, is_speech=span is not None)
        self._spoken = max(0, self._spoken - count)
        if not self._spoken:
            self._onsets = 0
        return [span] if span else []

    def _span(self, count: int) -> Span | None:
        """The first `count` frames kept, unless they are a click or a hum."""
        if self._onsets < _MIN_ONSET_FRAMES or self._is_hum(count):
            return None
        start = self._first * FRAME
        samples = np.concatenate(self._frames[:count])[: self._pushed - start]
        return Span(start, samples, np.array(self._probabilities[:count], np.float32))

    def _is_hum(self, count: int) -> bool:
        """The start of a buzz passes for speech briefly, but its level then stays as it is."""
        levels = self._levels[max(0, self._spoken - self._onsets + 1) : count - 1]
        return self._onsets <= STARTLED_FRAMES and len(levels) > 4 and max(levels) < _STEADY * min(levels)

    def _drop(self, count: int, is_speech: bool = False) -> None:
        if is_speech:
            self._loud.add_speech(self._levels[:count])
        else:
            self._loud.add_other(self._first, self._levels[:count])
        del self._frames[:count], self._levels[:count], self._probabilities[:count]
        self._first += count


def speech_probabilities(samples: np.ndarray) -> np.ndarray:
    """The probability of speech in each frame of one short recording."""
    frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    return np.array(VoiceActivityDetector().score(frames)[0], np.float32)


def _to_frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME)
