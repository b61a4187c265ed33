"""What speakers, rooms and lines do to sound. Samples are mono float32 at 16 kHz."""

import math

import numpy as np

from fangyan.audio import SAMPLE_RATE

_TELEPHONE_BAND = (250, 300, 3400, 3600)  # Hertz: the gain rises over the first pair and falls over the last.
_MU = 255


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """To the nearest percent. The same spectrum is played over another length, faster than a resampler."""
    percent = round(100 * factor)
    if percent == 100:
        return samples
    unit = fft_size(len(samples) // percent + 1)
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
    size = fft_size(len(samples) + len(response))
    wet = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[delay : delay + len(samples)]
    return _within_range(_at_power(wet, _power(samples)))


def coloured_noise(count: int, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Power falls as frequency ** -slope: 0 is white, 1 pink and 2 brown."""
    # Level below 100 Hz, or inaudible rumble would take up most of the power.
    hertz = np.fft.rfftfreq(fft_size(count), 1 / SAMPLE_RATE).clip(min=100).astype(np.float32)
    white = (rng.random(2 * len(hertz), np.float32) - 0.5).view(np.complex64)
    return np.fft.irfft(white * hertz ** np.float32(-slope / 2))[:count]


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return _within_range(samples + _at_power(noise, _power(samples) / 10 ** (snr_db / 10)))


def telephone(samples: np.ndarray) -> np.ndarray:
    """Through a 300-3400 Hz line at 8 kHz with 8-bit mu-law samples, and back to 16 kHz."""
    size = fft_size(len(samples))
    spectrum = np.fft.rfft(samples, size)[: size // 4 + 1]
    hertz = np.linspace(0, SAMPLE_RATE / 4, len(spectrum))
    narrow = np.fft.irfft(spectrum * np.interp(hertz, _TELEPHONE_BAND, (0, 0.5, 0.5, 0)).astype(np.float32))
    step = float(np.log1p(_MU)) / 127
    codes = np.rint(np.log1p(_MU * np.abs(narrow).clip(max=1)) / step)
    narrow = np.copysign(np.expm1(codes * step) / _MU, narrow)
    return _within_range(2 * np.fft.irfft(np.fft.rfft(narrow), size)[: len(samples)])


def fft_size(count: int) -> int:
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
