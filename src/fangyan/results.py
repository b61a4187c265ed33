"""What recognition returns. Times are seconds from the start of the file; None means "cannot tell"."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

# no-text: speech was detected, and the model wrote nothing for it. not-speech: other loud sound.
GapCause = Literal["no-text", "not-speech"]


@dataclass(frozen=True, slots=True)
class Word:
    """A Chinese character or an alphabetic word, with any punctuation that follows it."""

    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, slots=True)
class Segment:
    """One stretch of speech."""

    start: float
    end: float
    channel: int | None  # Counted from 0; None when the channels were mixed.
    text: str
    dialect: str | None = None
    region: str | None = None  # The model's own token: a province is not always a dialect.
    confidence: float | None = None
    words: tuple[Word, ...] = ()
    language: str | None = None  # A code such as zh, yue or en.


@dataclass(frozen=True, slots=True)
class Gap:
    """Sound that got no text."""

    start: float
    end: float
    channel: int | None
    cause: GapCause


@dataclass(frozen=True, slots=True)
class Transcript:
    """The result for one input. If `error` is set, the segments are those read before the failure."""

    key: str
    audio: str | None
    model: str
    duration: float | None
    text: str
    dialect: str | None = None
    dialect_probabilities: Mapping[str, float] | None = None
    segments: tuple[Segment, ...] = ()
    error: str | None = None
    gaps: tuple[Gap, ...] = ()
    # The part of the recording, and the speaker, that a manifest's row named.
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    speaker: str | None = None
    track: int | Literal["all"] | None = None  # As it was asked for.
    audio_sha256: str | None = None  # Of the whole file. Commands fill it in, to know the recording again.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        """The row of `to_dict`, a segment at a time: all the words of a long recording take much memory."""
        row = {field.name: getattr(self, field.name) for field in fields(self)}
        return json.dumps(row, ensure_ascii=False, default=asdict)
