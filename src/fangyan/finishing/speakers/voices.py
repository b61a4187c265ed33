"""The speaker embeddings of one VAD segment, in a form that is small enough to keep for hours of audio."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Voices:
    """Speech is cut into chunks of about a second, and each chunk into windows of about a quarter of one.

    Chunks are long enough to cluster, and windows short enough to place a change of speaker. Only an
    embedding's direction matters, so each is scaled to fill int8.
    """

    times: np.ndarray  # (windows, 2): start and end, in seconds from the start of the recording.
    embeddings: np.ndarray  # (windows, width).
    chunk_starts: np.ndarray  # (chunks,): the number of each chunk's first window.
    chunk_embeddings: np.ndarray  # (chunks, width).
    is_narrowband: bool = False  # Whether the sound stops at 4 kHz, as on a telephone line.

    @property
    def durations(self) -> np.ndarray:
        return self.times[:, 1] - self.times[:, 0]

    @property
    def chunk_durations(self) -> np.ndarray:
        return np.add.reduceat(self.durations, self.chunk_starts)

    def to_json(self) -> dict[str, Any]:
        """Plain values for `json.dumps`, from which `from_json` makes the very same arrays."""
        return {
            "times": self.times.tolist(),
            "chunk_starts": self.chunk_starts.tolist(),
            "is_narrowband": self.is_narrowband,
            "width": self.embeddings.shape[1],
            "embeddings": b64encode(self.embeddings.tobytes() + self.chunk_embeddings.tobytes()).decode(),
        }

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Self:
        times = np.array(row["times"], np.float64).reshape(-1, 2)
        stacked = np.frombuffer(b64decode(row["embeddings"]), np.int8).reshape(-1, row["width"])
        windows, chunks = np.split(stacked, [len(times)])
        return cls(times, windows, np.array(row["chunk_starts"], int), chunks, row["is_narrowband"])


def quantise(embeddings: np.ndarray) -> np.ndarray:
    peaks = np.abs(embeddings).max(axis=1, keepdims=True).clip(1e-20)
    return np.rint(embeddings / peaks * 127).astype(np.int8)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-20)
