"""Where the speech is within one segment, and how much like speech it sounds."""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.features import fbank
from fangyan.audio.pauses import pause_frames
from fangyan.audio.vad import FRAME

FRAME_SECONDS = FRAME / SAMPLE_RATE

_SPEECH, _MAYBE_SPEECH = 0.5, 0.25
_CLEAR = 0.9  # One voice gives more, even in loud noise.
_VOICE_BANDS = slice(1, 5)  # 300 Hz to 2.7 kHz, which a telephone line keeps.
_STEADY_DECIBELS = 3.0
_SMOOTHING, _WINDOW, _HOP = 4, 50, 10  # In the filterbank's frames of 10 ms.


class Activity:
    """Frames of 32 ms, judged by the speech detector's `probabilities` and by their level."""

    def __init__(self, samples: NDArray[np.float32], probabilities: NDArray[np.float32]) -> None:
        self.samples = samples
        self.pauses = pause_frames(samples, FRAME_SECONDS)
        self._probabilities = probabilities[: len(self.pauses)]
        # The detector is slow to let go, so it calls short pauses speech too.
        self.speech = (self._probabilities >= _SPEECH) & ~self.pauses

    def part(self, first: int, last: int) -> Activity:
        end = last * FRAME if last < len(self.pauses) else None
        return Activity(self.samples[first * FRAME : end], self._probabilities[first:last])

    @property
    def clarity(self) -> float:
        """The detector's mean probability on what may be speech."""
        chosen = self._probabilities[(self._probabilities >= _MAYBE_SPEECH) & ~self.pauses]
        return float(chosen.mean()) if len(chosen) else 0.0

    @property
    def is_clear(self) -> bool:
        return self.clarity >= _CLEAR

    @property
    def modulation(self) -> float:
        """By how many decibels the voice's bands typically vary within half a second of the sound.

        Syllables give 6 or more. A crowd fills every dip, and gives about 4.
        """
        spreads = self._spreads[:, _VOICE_BANDS].mean(-1)
        middles = ((np.arange(len(spreads)) * _HOP + _WINDOW / 2) / 100 / FRAME_SECONDS).astype(int)
        spoken = self._probabilities[middles.clip(max=len(self._probabilities) - 1)] >= _SPEECH
        return float(np.median(spreads[spoken] if spoken.any() else spreads))

    @property
    def is_steady(self) -> bool:
        """Whether it is silence, hiss or a buzz, whose level never changes in any band."""
        return bool(self._spreads.max() < _STEADY_DECIBELS)

    @cached_property
    def _spreads(self) -> NDArray[np.float32]:
        """The standard deviation of the level in each window of time and each of eight bands."""
        energies = fbank(self.samples).exp().unflatten(1, (8, -1)).sum(-1).numpy()
        levels = sliding_window_view(10 * np.log10(energies), _SMOOTHING, axis=0).mean(-1)
        return sliding_window_view(levels, min(_WINDOW, len(levels)), axis=0)[::_HOP].std(-1)
