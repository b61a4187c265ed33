"""What one server will take on. Importing this needs neither torch nor the extra."""

from dataclasses import dataclass

MAX_CHANNELS = 32
MAX_FIELDS = 200  # Besides one for each hotword.
_TEXT_BYTES = 100  # Allowed for each hotword, on average.


@dataclass(frozen=True)
class Limits:
    upload_megabytes: int = 1024
    minutes: float = 240  # Of one recording.
    hotwords: int = 10_000
    queue: int = 64  # Requests that are uploading, waiting or being decoded.
    streams: int = 32
    idle_seconds: float = 30  # For which an upload or a stream may send nothing.

    @property
    def field_bytes(self) -> int:
        """Of one form field, or one message of a stream."""
        return max(1_000_000, self.hotwords * _TEXT_BYTES)
