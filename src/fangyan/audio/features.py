"""The spectral features that the model families read."""

from functools import cache

import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE

WINDOW = 400  # 25 ms.
HOP = 160  # 10 ms.
FBANK_BINS = 80
_KALDI_FFT = 512


def fbank(samples: np.ndarray, dither: float = 0.0) -> torch.Tensor:
    """Kaldi's log filterbank, (frames, 80), of samples in -1..1. Under 25 ms gives no frames.

    `dither` is the deviation of Kaldi's noise, in steps of 16 bits. Each band gets that noise's expected
    energy instead of a random draw, so a frame depends on its own samples alone.
    """
    if len(samples) < WINDOW:
        return torch.zeros(0, FBANK_BINS)
    energies = _kaldi_energies((_as_tensor(samples) * 32768).unfold(0, WINDOW, HOP))
    energies += dither**2 * _white_noise_energies()
    return energies.clamp_min_(torch.finfo(torch.float32).eps).log_()


def _kaldi_energies(frames: torch.Tensor) -> torch.Tensor:
    window, filters = _kaldi_tables()
    frames = frames - frames.mean(1, keepdim=True)
    # The window is zero at its first sample, so that one needs no pre-emphasis.
    padded = frames.new_zeros(len(frames), _KALDI_FFT)
    padded[:, 1:WINDOW] = (frames[:, 1:] - 0.97 * frames[:, :-1]).mul_(window[1:])
    return _power(padded) @ filters


@cache
def _white_noise_energies() -> torch.Tensor:
    """Expected at unit variance: the samples are independent, so the energies of single impulses add up."""
    return _kaldi_energies(torch.eye(WINDOW)).sum(0)


def log_mel(samples: np.ndarray, bands: int) -> torch.Tensor:
    """Whisper's features, (len(samples) // 160, bands), of samples that the caller has padded."""
    count = len(samples) // HOP
    if not count:
        return torch.zeros(0, bands)
    window, filters = _whisper_tables(bands)
    frames = _as_tensor(np.pad(samples, WINDOW // 2, mode="reflect")).unfold(0, WINDOW, HOP)[:count]
    # Most of a short clip's window is padding, which needs no transform.
    sounding = len(samples) - int(np.argmax(samples[::-1] != 0))
    frames = frames[: (sounding + WINDOW) // HOP]
    mel = frames.new_full((count, bands), -10.0)
    mel[: len(frames)] = (_power(frames * window) @ filters).clamp_min_(1e-10).log10_()
    return mel.clamp_min_(mel.max() - 8).add_(4).div_(4)


def _as_tensor(samples: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(samples, np.float32, ["C", "W"]))


def _power(frames: torch.Tensor) -> torch.Tensor:
    parts = torch.view_as_real(torch.fft.rfft(frames)).square_()
    return parts[..., 0] + parts[..., 1]


def _triangles(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(points, bands) weights; band i rises from edge i to edge i + 1 and falls to edge i + 2."""
    rising = (points[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - points[:, None]) / (edges[2:] - edges[1:-1])
    return np.minimum(rising, falling).clip(min=0)


@cache
def _kaldi_tables() -> tuple[torch.Tensor, torch.Tensor]:
    mels = np.log1p(np.fft.rfftfreq(_KALDI_FFT, 1 / SAMPLE_RATE) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], FBANK_BINS + 2)
    return torch.hann_window(WINDOW, periodic=False) ** 0.85, _as_tensor(_triangles(mels, edges))


@cache
def _whisper_tables(bands: int) -> tuple[torch.Tensor, torch.Tensor]:
    # Slaney's scale: 15 linear mels up to 1 kHz, then 27 mels for each factor of 6.4.
    hertz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    mels = np.linspace(0, 15 + 27 * np.log(hertz[-1] / 1000) / np.log(6.4), bands + 2)
    edges = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
    equal_area = 2 / (edges[2:] - edges[:-2])
    return torch.hann_window(WINDOW), _as_tensor(_triangles(hertz, edges) * equal_area)
