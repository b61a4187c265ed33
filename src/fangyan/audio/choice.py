"""Which of a file's audio tracks is read, and what the user is told of the others."""

from collections.abc import Sequence

import av
from av.container import InputContainer
from av.stream import Disposition

_CHINESE = ("zh", "zho", "chi", "chs", "cht", "cmn", "yue", "wuu", "nan", "hak", "hsn", "gan", "cjy", "cdo")
# Files carry ISO 639-2 codes. Most begin with the two-letter code, and these common ones do not.
_LONG_CODES = {
    "de": ("ger",),
    "es": ("spa",),
    "id": ("ind",),
    "ja": ("jpn",),
    "ms": ("may",),
    "nl": ("dut", "nld"),
    "pl": ("pol",),
    "pt": ("por",),
    "sv": ("swe",),
    "tr": ("tur",),
}
_ASIDES = Disposition.comment | Disposition.visual_impaired | Disposition.karaoke
_MOST_NAMED = 8


def rank_tracks(container: InputContainer, language: str) -> tuple[int, ...]:
    """The numbers of the tracks that can be decoded, with the likeliest to hold the wanted speech first."""
    streams = container.streams.audio
    best = container.streams.best("audio")

    def rank(number: int) -> tuple[bool, ...]:
        stream, code = streams[number], _language(streams[number])
        is_chinese = code in _CHINESE
        is_wanted = language not in ("auto", "zh") and code.startswith(
            (language, *_LONG_CODES.get(language, ()))
        )
        is_best = best is not None and stream.index == best.index
        return is_wanted, is_chinese, not stream.disposition & _ASIDES, is_best

    usable = (number for number, stream in enumerate(streams) if can_decode(stream))
    return tuple(sorted(usable, key=rank, reverse=True))


def can_decode(stream: av.AudioStream) -> bool:
    return stream.cctx is not None and bool(stream.cctx.channels)


def list_tracks(streams: Sequence[av.AudioStream], numbers: Sequence[int]) -> str:
    """Numbers with the language that each states, as in "0 (eng), 2"."""
    names = []
    for number in numbers[:_MOST_NAMED]:
        facts = [_language(streams[number]), "" if can_decode(streams[number]) else "unknown encoding"]
        names.append(f"{number} ({', '.join(filter(None, facts))})" if any(facts) else str(number))
    more = f" and {len(numbers) - _MOST_NAMED} more" if len(numbers) > _MOST_NAMED else ""
    return ", ".join(names) + more


def _language(stream: av.AudioStream) -> str:
    code = (stream.language or "").lower().replace("_", "-").partition("-")[0]
    return code if code.isascii() and code.isalpha() and len(code) <= 3 and code != "und" else ""
