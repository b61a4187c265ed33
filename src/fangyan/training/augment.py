"""Random changes to training audio and features. The same generator state gives the same result."""

from pathlib import Path

import numpy as np
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import probe_duration, read_samples
from fangyan.audio.effects import (
    add_noise,
    change_speed,
    coloured_noise,
    reverberate,
    room_response,
    telephone,
)
from fangyan.corpus.media import find_files
from fangyan.errors import DataError
from fangyan.training.augment_settings import Augmentation

__all__ = ["Augmentation", "Augmenter"]

_LONGEST_RESPONSE = 3.0  # Seconds.


class Augmenter:
    def __init__(self, settings: Augmentation) -> None:
        self.settings = settings
        self._noises = _recordings(settings.noise.folder) if settings.noise else []
        self._rooms = _recordings(settings.reverberation.folder) if settings.reverberation else []

    def waveform(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Mono float32 at 16 kHz, changed in the order that sound travels: speaker, room, noise, line.

        Only speed changes the length, and nothing delays the speech. The input is left as it is.
        """
        if not len(samples):
            return samples
        room, noise, line = self.settings.reverberation, self.settings.noise, self.settings.telephone
        if self.settings.speed:
            samples = change_speed(samples, rng.choice(self.settings.speed))
        if room and rng.random() < room.probability:
            samples = reverberate(samples, self._response(room.decay_seconds, rng))
        if noise and rng.random() < noise.probability:
            samples = add_noise(samples, self._noise(len(samples), rng), rng.uniform(*noise.snr_db))
        if line and rng.random() < line.probability:
            samples = telephone(samples)
        return samples

    def features(self, features: Tensor, rng: np.random.Generator) -> Tensor:
        """SpecAugment on one clip's (frames, bands). The input is left as it is."""
        masks = self.settings.spec_augment
        if masks is None or not len(features):
            return features
        # Whisper's features end in constant padding, on which a mask would be wasted.
        frames = max(1, int((features != features[-1]).any(1).sum()))
        masked = features.clone()
        # The features are not normalised, so zero would be a loud or a silent value, not a neutral one.
        means = features[:frames].mean(0)
        longest = min(masks.max_frames, int(masks.max_share * frames / max(1, masks.time_masks)))
        for _ in range(masks.time_masks):
            masked[_span(frames, longest, rng)] = means
        for _ in range(masks.band_masks):
            bands = _span(len(means), masks.max_bands, rng)
            masked[:frames, bands] = means[bands]
        return masked

    def _response(self, decay_seconds: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
        if not self._rooms:
            return room_response(rng.uniform(*decay_seconds), rng)
        return read_samples(self._rooms[rng.integers(len(self._rooms))], end=_LONGEST_RESPONSE, channel=0)

    def _noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self._noises:
            return coloured_noise(count, rng.uniform(0, 2), rng)
        # Collections of noise run to many hours, so only the stretch in use is read.
        path, seconds = self._noises[rng.integers(len(self._noises))], count / SAMPLE_RATE
        start = rng.uniform(0, max(0, (probe_duration(path) or 0) - seconds))
        return np.resize(read_samples(path, start=start, end=start + seconds), count)


def _recordings(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    if not (found := find_files(folder)):
        raise DataError(f"{folder} holds no recordings to augment with.")
    return found


def _span(size: int, longest: int, rng: np.random.Generator) -> slice:
    length = rng.integers(min(longest, size) + 1)
    start = rng.integers(size - length + 1)
    return slice(start, start + length)
