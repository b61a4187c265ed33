"""Voice activity detection (VAD) with Silero's network, which scores a whole block in one call."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

FRAME = 512  # Samples per decision: 32 ms.
CONTEXT = 64  # Samples of the frame before that each decision also sees.
_FFT = 256
STARTLED_FRAMES = 16  # For this long, the network may take any new sound for speech.
_RESTART_FRAMES = 128
_LEVEL_FRAMES = 48  # The gain follows the loudest frame of the last 1.5 s.
_TARGET_LEVEL = 0.1
_MAX_GAIN = 1000.0
_SILENT_FRAMES = 128  # Of digital silence, after which the network is spared the rest.

State = tuple[Tensor, Tensor]


class SileroNetwork(nn.Module):
    """A spectrogram and four convolutions within each frame, then an LSTM across frames."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        # The published filters are a windowed Fourier basis, so the first one is the window.
        self.window = weights["stft_conv.weight"][0, 0].clone()
        self.convolutions = []
        steps = 4
        for number, stride in enumerate((1, 2, 2, 1), start=1):
            matrix, steps = _unroll(weights[f"conv{number}.weight"], steps, stride)
            self.convolutions.append((matrix, weights[f"conv{number}.bias"].repeat_interleave(steps)))
        with torch.random.fork_rng(devices=[]):  # Initialising must not disturb the caller's seed.
            self.lstm = nn.LSTM(128, 128)
        self.lstm.load_state_dict(
            {name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in self.lstm.state_dict()}
        )
        self.head = weights["final_conv.weight"][..., 0], weights["final_conv.bias"]

    @torch.inference_mode()
    def encode(self, frames: Tensor) -> Tensor:
        """(n, 128) features of (n, CONTEXT + FRAME) samples."""
        windows = F.pad(frames, (0, CONTEXT), mode="reflect").unfold(1, _FFT, _FFT // 2)
        parts = torch.view_as_real(torch.fft.rfft(windows * self.window)).square_()
        hidden = (parts[..., 0] + parts[..., 1]).sqrt_().transpose(1, 2).flatten(1)
        for matrix, bias in self.convolutions:
            hidden = torch.addmm(bias, hidden, matrix).relu_()
        return hidden

    @torch.inference_mode()
    def forward(self, features: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Speech probabilities of consecutive frames' features, and the state to go on from."""
        hidden, next_state = self.lstm(features, state)
        return F.linear(hidden.relu(), *self.head).sigmoid()[:, 0], next_state


def _unroll(kernel: Tensor, steps: int, stride: int) -> tuple[Tensor, int]:
    """A convolution over so few steps runs faster as one matrix. Also gives the steps that come out."""
    channels = kernel.shape[1]
    impulses = torch.eye(channels * steps).view(-1, channels, steps)
    responses = F.conv1d(impulses, kernel, stride=stride, padding=1)
    return responses.flatten(1), responses.shape[-1]


@cache
def load_network() -> SileroNetwork:
    # Importing silero_vad would set torch's thread count to 1 for the whole process.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    return SileroNetwork(load_file(str(path))).eval()


class VoiceActivityDetector:
    """Scores consecutive frames. A frame's score depends only on it and on earlier ones."""

    def __init__(self) -> None:
        self._context = np.zeros(CONTEXT, np.float32)
        self._levels = np.zeros(_LEVEL_FRAMES - 1, np.float32)
        self._scored = self._silent = 0
        self._state: State | None = None
        self._recent_state: State | None = None

    def score(self, frames: np.ndarray) -> tuple[list[float], list[float]]:
        """The speech probability and the RMS level of each row of (n, FRAME) samples."""
        order = np.arange(len(frames))
        silent = order - np.maximum.accumulate(np.where(frames.any(axis=1), order, -1 - self._silent))
        self._silent = int(silent[-1])
        scores = np.zeros((2, len(frames)), np.float32)
        if (heard := silent <= _SILENT_FRAMES).any():
            scores[:, heard] = self._hear(frames[heard])
        return scores[0].tolist(), scores[1].tolist()

    def _hear(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        samples = np.concatenate([self._context, frames.ravel()])
        windows = sliding_window_view(samples, CONTEXT + FRAME)[::FRAME]
        windows = windows - windows.mean(axis=1, keepdims=True)  # The gain would make an offset deafening.
        levels = windows.std(axis=1)
        history = np.concatenate([self._levels, levels])
        loudest = sliding_window_view(history, _LEVEL_FRAMES).max(axis=1)
        gains = _TARGET_LEVEL / loudest.clip(_TARGET_LEVEL / _MAX_GAIN, _TARGET_LEVEL)
        network = load_network()
        features = network.encode(torch.from_numpy(windows * gains[:, None]))
        probabilities, self._state = network(features, self._state)
        scores = np.maximum(probabilities.numpy(), self._second_opinion(features))
        self._context, self._levels = samples[-CONTEXT:], history[len(levels) :]
        self._scored += len(frames)
        return scores, levels

    def _second_opinion(self, features: torch.Tensor) -> np.ndarray:
        """Scores from a state that restarts every 4 s: a long-lived one can learn to ignore a faint voice."""
        scores = np.zeros(len(features), np.float32)
        first = max(0, _RESTART_FRAMES - self._scored)  # Until the first restart, both states are the same.
        while first < len(features):
            age = (self._scored + first) % _RESTART_FRAMES
            piece = features[first : first + _RESTART_FRAMES - age]
            probabilities, self._recent_state = load_network()(piece, self._recent_state if age else None)
            startled = max(0, STARTLED_FRAMES - age)
            scores[first + startled : first + len(piece)] = probabilities.numpy()[startled:]
            first += len(piece)
        return scores
