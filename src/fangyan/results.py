"""What recognition returns. Times are seconds from the start of the file; None means "cannot tell"."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Protocol

import msgspec

# no-text: speech was detected, and the model wrote nothing for it. not-speech: other loud sound.
# unscripted: speech that is not in the script that was aligned.
GapCause = Literal["no-text", "not-speech", "unscripted"]


@dataclass(frozen=True, slots=True)
class Word:
    """A Chinese character, an alphabetic word or a number. Marks are in its segment's text only."""

    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, slots=True)
class Segment:
    """The text of one speech segment, or of the part of it that is in one language."""

    start: float
    end: float
    channel: int | None  # Counted from 0; None when the channels were mixed.
    text: str
    dialect: str | None = None
    region: str | None = None  # The model's own token: a province is not always a dialect.
    confidence: float | None = None
    words: tuple[Word, ...] = ()
    language: str | None = None  # A code such as zh, yue or en.
    speaker: str | None = None


@dataclass(frozen=True, slots=True)
class Gap:
    """Sound that got no text."""

    start: float
    end: float
    channel: int | None
    cause: GapCause


@dataclass(frozen=True, slots=True)
class Speaker:
    """What is known of one voice in a recording."""

    dialect: str | None
    dialect_probabilities: Mapping[str, float] | None
    seconds: float  # The length of all their segments.


@dataclass(frozen=True, slots=True)
class UnspokenLine:
    """A line of a script, or one sentence of a long line, that was not found in the recording."""

    line: int  # Counted from 1.
    text: str


@dataclass(frozen=True)
class Passage:
    """All that one speech segment adds to a transcript, before finishing. It depends on no other."""

    segments: tuple[Segment, ...] = ()
    gaps: tuple[Gap, ...] = ()
    evidence: Mapping[str, float] = field(default_factory=dict)  # Dialect probabilities, times samples.
    voices: Mapping[str, Any] | None = None  # What speaker diarisation keeps of it.


class SavedPassages(Protocol):
    """The decoded passages of one clip, by their place in it. A dictionary will do."""

    def get(self, place: str, /) -> Passage | None: ...

    def __setitem__(self, place: str, passage: Passage, /) -> None: ...


@dataclass(frozen=True, slots=True)
class TranscriptData:
    """The fields of a `fangyan.Transcript`, which are all that the writers of formats need."""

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
    speakers: Mapping[str, Speaker] | None = None  # By the names in the segments, if speakers were asked for.
    unspoken: tuple[UnspokenLine, ...] | None = None  # None unless a script was aligned.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        """The row of `to_dict`, a segment at a time: all the words of a long recording take much memory."""
        row = {each.name: getattr(self, each.name) for each in fields(self)}
        return json.dumps(row, ensure_ascii=False, default=asdict)


def from_row[Kind](row: object, kind: type[Kind]) -> Kind:
    """A transcript or a passage from its parsed JSON. Fields that it does not have are ignored.

    A missing field or a value of the wrong type raises `ValueError`, with its place in the row.
    """
    return msgspec.convert(row, kind)
