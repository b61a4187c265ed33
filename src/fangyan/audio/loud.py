"""Noting the loud sound that speech detection passes over, since it may hide words."""

from fangyan.audio.vad import FRAME

LOUD_LEVEL = 0.01  # RMS, until there has been speech to compare with.
_SHARE_OF_SPEECH = 0.4
_LEAST_FRAMES = 31  # A second.
_LONGEST_LULL = 31


class LoudSounds:
    """Takes the level of each frame in order, and gathers in `found` the spans of loud ones, in samples."""

    def __init__(self) -> None:
        self.found: list[tuple[int, int]] = []
        self._speech_level, self._speech_frames = 0.0, 0
        self._first = self._last = self._count = 0

    def add_speech(self, levels: list[float]) -> None:
        self.close()
        self._speech_level += sum(levels)
        self._speech_frames += len(levels)

    def add_other(self, first: int, levels: list[float]) -> None:
        least = LOUD_LEVEL
        if self._speech_frames:
            least = _SHARE_OF_SPEECH * self._speech_level / self._speech_frames
        for frame, level in enumerate(levels, first):
            if level > least:
                self._first = self._first if self._count else frame
                self._last, self._count = frame, self._count + 1
            elif self._count and frame - self._last > _LONGEST_LULL:
                self.close()

    def close(self) -> None:
        if self._count >= _LEAST_FRAMES:
            self.found.append((self._first * FRAME, (self._last + 1) * FRAME))
        self._count = 0
