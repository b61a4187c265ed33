"""What writers share: their settings, and the way that they show text, times and speakers."""

import re
from dataclasses import dataclass, field

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.options import option
from fangyan.results import Segment

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_LINE_LIMITS = {"line_length": range(4, 201), "lines": range(1, 5)}


@dataclass(frozen=True)
class LineOptions:
    """The size of a subtitle cue. A wrong value raises `UsageError`."""

    line_length: int = option(
        16, "Files", "The characters in a subtitle line. Latin letters count half.", "N"
    )
    lines: int = option(1, "Files", "The most lines in a subtitle cue.", "N")

    def __post_init__(self) -> None:
        for name, allowed in _LINE_LIMITS.items():
            if (value := getattr(self, name)) not in allowed:
                limits = f"a whole number from {allowed[0]} to {allowed[-1]}"
                raise UsageError(f"The {name.replace('_', ' ')} must be {limits}, not {value!r}.")


@dataclass(frozen=True)
class Style:
    """What a writer needs to know beyond its format."""

    dialects_only: bool = False  # The results are those of `identify`.
    keyed: bool = False  # Plain text has a line for each clip, which begins with its key.
    subtitles: LineOptions = field(default_factory=LineOptions)


def one_line(text: str) -> str:
    """The text without line breaks, tabs or terminal control codes."""
    return _BLANKS.sub(" ", text).strip()


def channel_name(clip: Clip, segment: Segment) -> str:
    """Names a channel that was split from others. A clip that names its own channel needs no name."""
    return "" if segment.channel is None or clip.channel is not None else f"ch{segment.channel}"


def voice_name(clip: Clip, segment: Segment) -> str:
    """The segment's speaker, or else its channel's name."""
    return one_line(segment.speaker or "") or channel_name(clip, segment)


def label(name: str) -> str:
    return f"[{name}] " if name else ""


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def timestamp(milliseconds: int, point: str = ".") -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{fraction:03}"
