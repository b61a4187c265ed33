"""Random changes to training audio and features. The same generator state gives the same result."""

import math
from pathlib import Path

import numpy as np
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import probe_duration, read_samples
from fangyan.corpus.media import find_files
from fangyan.errors import DataError
from fangyan.training.augment_settings import Augmentation

__all__ = ["Augmentation", "Augmenter"]

_LONGEST_RESPONSE = 3.0  # Seconds.
_TELEPHONE_BAND = (250, 300, 3400, 3600)  # Hertz: the gain rises over the first pair and falls over the last.
_MU = 255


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


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """To the nearest percent. The same spectrum is played over another length, faster than a resampler."""
    percent = round(100 * factor)
    if percent == 100:
        return samples
    unit = _fft_size(len(samples) // percent + 1)
    changed = np.fft.irfft(np.fft.rfft(samples, percent * unit), 100 * unit) * (100 / percent)
    return _within_range(changed[: math.ceil(len(samples) * 100 / percent)])


def room_response(decay_seconds: float, rng: np.random.Generator) -> np.ndarray:
    """The direct sound, then decaying noise with from a tenth to all of its energy."""
    count = round(decay_seconds * SAMPLE_RATE)
    response = rng.standard_normal(count, np.float32) * np.logspace(0, -3, count, dtype=np.float32)
    response *= np.sqrt(10 ** rng.uniform(-1, 0) / (_power(response) * count))
    response[0] = 1
    return response


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Keeps the length, the level and the time of the direct sound."""
    if not response.any():
        return samples
    delay = np.abs(response).argmax()
    size = _fft_size(len(samples) + len(response))
    wet = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[delay : delay + len(samples)]
    return _within_range(_at_power(wet, _power(samples)))


def coloured_noise(count: int, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Power falls as frequency ** -slope: 0 is white, 1 pink and 2 brown."""
    # Level below 100 Hz, or inaudible rumble would take up most of the power.
    hertz = np.fft.rfftfreq(_fft_size(count), 1 / SAMPLE_RATE).clip(min=100).astype(np.float32)
    white = (rng.random(2 * len(hertz), np.float32) - 0.5).view(np.complex64)
    return np.fft.irfft(white * hertz ** np.float32(-slope / 2))[:count]


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return _within_range(samples + _at_power(noise, _power(samples) / 10 ** (snr_db / 10)))


def telephone(samples: np.ndarray) -> np.ndarray:
    """Through a 300-3400 Hz line at 8 kHz with 8-bit mu-law samples, and back to 16 kHz."""
    size = _fft_size(len(samples))
    spectrum = np.fft.rfft(samples, size)[: size // 4 + 1]
    hertz = np.linspace(0, SAMPLE_RATE / 4, len(spectrum))
    narrow = np.fft.irfft(spectrum * np.interp(hertz, _TELEPHONE_BAND, (0, 0.5, 0.5, 0)).astype(np.float32))
    step = float(np.log1p(_MU)) / 127
    codes = np.rint(np.log1p(_MU * np.abs(narrow).clip(max=1)) / step)
    narrow = np.copysign(np.expm1(codes * step) / _MU, narrow)
    return _within_range(2 * np.fft.irfft(np.fft.rfft(narrow), size)[: len(samples)])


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


def _fft_size(count: int) -> int:
    """A multiple of four, at least `count`, with only small prime factors."""
    unit = 1 << max(2, count.bit_length() - 4)
    return next(unit * times for times in (8, 9, 10, 12, 15, 16) if unit * times >= count)


def _power(samples: np.ndarray) -> float:
    return float(np.square(samples).mean())


def _at_power(samples: np.ndarray, power: float) -> np.ndarray:
    present = _power(samples)
    return samples * np.float32(np.sqrt(power / present)) if present else samples


def _within_range(samples: np.ndarray) -> np.ndarray:
    return samples / max(1.0, float(np.abs(samples).max()))
