"""The unit of work that every manifest is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Clip:
    """A recording, or a stretch of one, with whatever is known about it."""

    key: str
    audio: Path | None = None  # None in lists that hold only text or labels.
    text: str | None = None
    dialect: str | None = None
    speaker: str | None = None
    duration: float | None = None  # Seconds.
    start: float | None = None  # Seconds from the start of the file.
    end: float | None = None
    channel: int | None = None  # Counted from 0.
    extra: Mapping[str, Any] = field(default_factory=dict)  # Other fields, kept for grouping.

    @property
    def stated_seconds(self) -> float | None:
        """The length according to the manifest."""
        return self.duration if self.end is None else self.end - (self.start or 0)
