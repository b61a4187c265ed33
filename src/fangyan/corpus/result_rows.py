"""Results read back as a manifest. Those of version 0.1.0 do not say which part of a recording they are."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from fangyan.corpus.clip import Clip
from fangyan.errors import DataError

TOLERANCE = 0.5  # Seconds.
_SPAN_IN_KEY = re.compile(r"_\d{8,}_\d{8,}$")


def is_result(fields: Mapping[str, Any]) -> bool:
    return "segments" in fields and "model" in fields


def lacks_span(clip: Clip) -> bool:
    return is_result(clip.extra) and clip.start is clip.end is clip.channel is None


def refuse_lost_spans(clips: Sequence[Clip]) -> None:
    whole = [clip for clip in clips if clip.audio and lacks_span(clip)]
    # Rows for the tracks of one video share a file, and are each all of it.
    uses = Counter((clip.audio, str(clip.extra.get("track"))) for clip in whole)
    for clip in whole:
        is_cut = _SPAN_IN_KEY.search(clip.key) and clip.key != PureWindowsPath(str(clip.audio)).stem
        if is_cut or uses[clip.audio, str(clip.extra.get("track"))] > 1 or _runs_past_its_length(clip):
            raise lost_span(clip)


def lost_span(clip: Clip) -> DataError:
    return DataError(
        f"'{clip.key}' is the result for a part of {clip.audio}, and does not say which. "
        "Transcribe the clips again, or give the rows their 'start' and 'end', or their 'channel'."
    )


def _runs_past_its_length(clip: Clip) -> bool:
    segments = clip.extra["segments"]
    if not (clip.duration and segments and isinstance(segments, list) and isinstance(segments[-1], dict)):
        return False
    end = segments[-1].get("end")
    return isinstance(end, int | float) and end > clip.duration + TOLERANCE
