"""How soon a stream answers. Importing this does not import torch."""

from dataclasses import dataclass

from fangyan.errors import UsageError

CHUNK_MS = 640
ENDPOINT_MS = 800
_FRAME_MS = 40  # Of encoder output.
_MOST_MS = 10_000


@dataclass(frozen=True)
class Timing:
    chunk_ms: int = CHUNK_MS  # Audio that a streaming model encodes at a time.
    endpoint_ms: int = ENDPOINT_MS  # The pause that ends an utterance.

    def __post_init__(self) -> None:
        if self.chunk_ms not in range(_FRAME_MS, _MOST_MS + 1, _FRAME_MS):
            raise UsageError(
                f"The chunk must be a multiple of {_FRAME_MS} ms up to {_MOST_MS}, not {self.chunk_ms!r}."
            )
        if self.endpoint_ms not in range(100, _MOST_MS + 1):
            raise UsageError(
                f"The endpoint pause must be from 100 to {_MOST_MS} ms, not {self.endpoint_ms!r}."
            )

    @property
    def chunk_frames(self) -> int:
        return int(self.chunk_ms) // _FRAME_MS
