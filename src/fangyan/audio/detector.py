"""How speech-like each frame of a channel is, whatever its level and whatever came before."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from fangyan.audio.silero import CONTEXT, FRAME, State, load_network

STARTLED_FRAMES = 16  # For this long, the network may take any new sound for speech.
_RESTART_FRAMES = 128
_LEVEL_FRAMES = 48  # The gain follows the loudest frame of the last 1.5 s.
_TARGET_LEVEL = 0.1
_MAX_GAIN = 1000.0
_SILENT_FRAMES = 128  # Of digital silence, after which the network is spared the rest.


class Detector:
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
