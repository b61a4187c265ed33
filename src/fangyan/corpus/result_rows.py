"""Results read back as a manifest. Those of version 0.1.0 do not say which part of a recording they are."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, DataError

TOLERANCE = 0.5  # Seconds.
_SPAN_IN_KEY = re.compile(r"_\d{8,}_\d{8,}$")


def is_result(fields: Mapping[str, Any]) -> bool:
    return "segments" in fields and "model" in fields


def lacks_span(clip: Clip) -> bool:
    return is_result(clip.extra) and clip.start is clip.end is clip.channel is None


def refuse_lost_spans(clips: Sequence[Clip]) -> None:
    whole = [clip for clip in clips if clip.audio and lacks_span(clip)]
    uses = Counter(clip.audio for clip in whole)
    for clip in whole:
        is_cut = _SPAN_IN_KEY.search(clip.key) and clip.key != PureWindowsPath(str(clip.audio)).stem
        if is_cut or uses[clip.audio] > 1 or _runs_past_its_length(clip):
            raise lost_span(clip)


def refuse_other_tracks(clips: Sequence[Clip]) -> None:
    """A clip is read from its file's default track, which must not be paired with the text of another."""
    first_uses = {
        (clip.audio, str(track)): clip
        for clip in reversed(clips)
        if clip.audio and is_result(clip.extra) and (track := clip.extra.get("track")) is not None
    }
    for (audio, track), clip in first_uses.items():
        if not _is_default_track(audio, track):
            raise DataError(
                f"'{clip.key}' is the result of --track {track}, and a manifest reads only the default track "
                f"of {audio}. Save each wanted track as a file of its own, and name that in the row."
            )


def _is_default_track(audio: Path, track: str) -> bool:
    from fangyan.audio.track import open_track

    try:
        with open_track(audio) as default:
            return len(default.with_others()) == 1 if track == "all" else track == str(default.number)
    except AudioError:
        return True  # Whatever reads the clip names the cause.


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
