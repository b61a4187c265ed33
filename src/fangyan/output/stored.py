"""Reading back the results that `transcribe` wrote as JSON Lines, with a user's corrections."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fangyan.corpus.json_lists import json_objects
from fangyan.corpus.result_rows import is_result
from fangyan.corpus.rows import place, read_text
from fangyan.errors import DataError
from fangyan.output.edits import bare_words, share_text, stored_words, with_timed_words
from fangyan.output.transcript import Transcript
from fangyan.results import Segment, from_row
from fangyan.text.join import join_text

_LATEST = 1e9  # Seconds.
_NOT_RESULTS = "Only the JSON Lines that `fangyan transcribe` writes can be converted to this format."
_ROW_WON = "The row's `text` was taken as a correction, and replaces that of its segments"
_SEGMENTS_WON = "The row's `text` differs from that of its segments, and the segments were used"


def read_transcripts(path: Path) -> list[Transcript]:
    """The rows of any version, each with a text, segments and words that agree with one another."""
    if path.is_dir():
        raise DataError(f"{path} is a folder. {_NOT_RESULTS}")
    text = read_text(path, None)
    if not text.lstrip().startswith(("{", "[")):
        raise DataError(f"{path} does not begin with a row of JSON. {_NOT_RESULTS}")
    found: dict[str, Transcript] = {}
    notes = defaultdict(list)
    for line, row in json_objects(path, text):
        try:
            transcript = _checked(row)
            if transcript.key in found:
                raise DataError(f"the key '{transcript.key}' is used twice.")
        except DataError as error:
            raise DataError(f"{place(path, line)}: {error}") from None
        segments, note = _corrected_segments(transcript)
        found[transcript.key] = with_segments(transcript, [with_timed_words(each) for each in segments])
        if note:
            notes[note].append(transcript.key)
    if not found:
        raise DataError(f"{path} holds no results.")
    for note, (key, *others) in notes.items():
        more = f" and {len(others)} more" if others else ""
        logging.getLogger(__name__).warning("%s: '%s'%s in %s.", note, key, more, path)
    return list(found.values())


def with_segments(transcript: Transcript, segments: Sequence[Segment]) -> Transcript:
    return replace(transcript, segments=tuple(segments), text=join_text(each.text for each in segments))


def _checked(row: Any) -> Transcript:
    if not (isinstance(row, dict) and is_result(row)):
        raise DataError(f"the row has no `model` and `segments`. {_NOT_RESULTS}")
    if row.get("text") is None:
        raise DataError(f"the row has no text, like those of `fangyan identify`. {_NOT_RESULTS}")
    # A conversion to a manifest leaves out the fields that are null, and so may a person who adds a segment.
    for each in row["segments"] if isinstance(row["segments"], list) else ():
        if isinstance(each, dict):
            each.setdefault("channel", None)
    try:
        transcript = from_row({"audio": None, "duration": None} | row, Transcript)
    except ValueError as error:
        raise DataError(f"{error}.") from None
    for number, segment in enumerate(transcript.segments):
        for start, end in [(segment.start, segment.end), *((each.start, each.end) for each in segment.words)]:
            if not 0 <= start <= end < _LATEST:
                raise DataError(
                    f"`$.segments[{number}]` has the times {start:g} to {end:g}. "
                    "Times are seconds from 0, and an end is not before its start."
                )
    return transcript


def _corrected_segments(transcript: Transcript) -> tuple[Sequence[Segment], str | None]:
    """The segments, and what the user should know. The words show which of the two texts was corrected."""
    text, segments = transcript.text, transcript.segments
    if text == join_text(each.text for each in segments):
        return segments, None
    timed = [word.text for each in segments for word in stored_words(each)]
    of_segments, of_row = [word for each in segments for word in bare_words(each.text)], bare_words(text)
    if timed and timed == of_segments != of_row and not _holds_whole(text, segments):
        return share_text(text, segments), _ROW_WON
    return segments, None if timed == of_row != of_segments else _SEGMENTS_WON


def _holds_whole(text: str, segments: Sequence[Segment]) -> bool:
    """Whether a text has every segment's unchanged, as it does when other segments have been deleted."""
    for segment in segments:
        _, found, text = text.partition(segment.text) if segment.text else ("", " ", text)
        if not found:
            return False
    return True
