"""From a VAD segment to its speaker embeddings.

The usual recipe runs the network on windows that overlap by half, and so computes every frame twice. Here
speech is cut where it is quietest, which is where speakers tend to change, and each frame is computed once.
Short windows are then pooled from the activations of their chunk, at almost no cost.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.features import HOP, fbank
from fangyan.audio.vad import FRAME
from fangyan.finishing.speakers.checkpoint import read_campplus
from fangyan.finishing.speakers.voices import Voices, quantise
from fangyan.nn.campplus import STRIDE, CamPlusPlus

_STEP = STRIDE * HOP  # Samples in one of the network's frames: 20 ms.
_SPEECH = 0.35  # The least probability of a VAD frame that is embedded.
_PAUSE = 6  # This many VAD frames without speech always end a chunk.
_LEVEL = 0.05  # The RMS level that a segment is brought to.
_MIDDLE_BANDS, _HIGH_BANDS = slice(15, 52), slice(64, 76)  # About 0.5 to 3 kHz, and 4.5 to 7 kHz.
_EMPTY_BANDS = -7.0  # High bands whose log energy lies this far below the middle ones, 30 dB, are empty.
# Lengths in the network's frames.
_MIN_CHUNK, _MAX_CHUNK = 6, 80
_WINDOW = 12.5
_POOLED = 20  # Around the middle of a window.


class SpeakerModel:
    """CAM++ on its device."""

    def __init__(self, network: CamPlusPlus, device: torch.device) -> None:
        self.network = network.to(device)
        self.device = device

    @torch.inference_mode()
    def embed(self, samples: np.ndarray, speech_probabilities: np.ndarray, offset_seconds: float) -> Voices:
        """Embed one VAD segment of 16 kHz samples, given the probability of speech in each 32 ms of it."""
        features = speaker_features(samples)
        chunks = list(_chunks(features, speech_probabilities))
        if not chunks:
            nothing = np.zeros((0, self.network.embedding.out_features), np.int8)
            return Voices(np.zeros((0, 2)), nothing, np.zeros(0, int), nothing)
        is_narrowband = _is_narrowband(features)
        features = features.to(self.device)
        activations = self.network.encode([features[start * STRIDE : end * STRIDE] for start, end in chunks])
        windows: list[tuple[int, int]] = []
        pooled, chunk_starts = [], []
        for (offset, _), frames in zip(chunks, activations, strict=True):
            chunk_starts.append(len(windows))
            edges = np.linspace(0, len(frames), max(1, round(len(frames) / _WINDOW)) + 1).round().astype(int)
            for start, end in pairwise(edges):
                windows.append((offset + start, offset + end))
                first = max(0, min((start + end - _POOLED) // 2, len(frames) - _POOLED))
                pooled.append(frames[first : first + _POOLED])
        embeddings = quantise(self.network.pool(pooled + activations).cpu().numpy())
        times = (offset_seconds + np.array(windows) * _STEP / SAMPLE_RATE).round(3)
        of_windows, of_chunks = np.split(embeddings, [len(windows)])
        return Voices(times, of_windows, np.array(chunk_starts), of_chunks, is_narrowband)


def load_speaker_model(path: Path, device: torch.device) -> SpeakerModel:
    """Open CAM++ as its makers publish it: the weights file, or the folder that holds it."""
    return SpeakerModel(read_campplus(path), device)


def speaker_features(samples: np.ndarray) -> torch.Tensor:
    """The makers' filterbanks, of the samples at a fixed level.

    The makers do not scale samples to 16 bits, so Kaldi's floor lies just under the noise of 16-bit audio. It
    hides the empty bands of telephone speech, and would hide a quiet recording too.
    """
    level = float(samples.std()) if len(samples) else 0.0
    return fbank(samples * (_LEVEL / max(level, 1e-9) / 32768))


def _is_narrowband(features: torch.Tensor) -> bool:
    middle, high = (features[:, bands].logsumexp(1).quantile(0.95) for bands in (_MIDDLE_BANDS, _HIGH_BANDS))
    return bool(high - middle < _EMPTY_BANDS)


def _chunks(features: torch.Tensor, probabilities: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and end of each chunk of speech, in the network's frames."""
    spoken = np.flatnonzero(probabilities > _SPEECH)
    if not len(spoken) or len(features) < STRIDE * _MIN_CHUNK:
        return
    loudness = np.convolve(features.logsumexp(1).numpy(), np.ones(7), "same")[::STRIDE]
    for run in np.split(spoken, np.flatnonzero(np.diff(spoken) > _PAUSE) + 1):
        start = max(0, int(run[0]) - 1) * FRAME // _STEP  # The VAD notices speech a frame late.
        end = min((int(run[-1]) + 1) * FRAME // _STEP, len(features) // STRIDE)
        if end - start >= _MIN_CHUNK:
            yield from _cut_at_dips(loudness, start, end)


def _cut_at_dips(loudness: np.ndarray, start: int, end: int) -> Iterator[tuple[int, int]]:
    if end - start <= _MAX_CHUNK:
        yield start, end
        return
    margin = _MAX_CHUNK // 3
    cut = start + margin + int(loudness[start + margin : end - margin].argmin())
    yield from _cut_at_dips(loudness, start, cut)
    yield from _cut_at_dips(loudness, cut, end)
