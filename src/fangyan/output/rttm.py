"""RTTM output: who spoke when, as tools that score diarisation read it."""

from fangyan.corpus.clip import Clip
from fangyan.output.style import one_line, voice_name
from fangyan.output.writers import Writer
from fangyan.results import Segment, TranscriptData

_ONLY_SPEAKER = "S1"


class RttmWriter(Writer):
    """One line per segment of one clip."""

    def add_segment(self, clip: Clip, segment: Segment) -> None:
        speaker = _field(voice_name(clip, segment) or clip.speaker or _ONLY_SPEAKER)
        channel = (segment.channel or 0) + 1  # RTTM counts from 1.
        times = f"{segment.start:.3f} {segment.end - segment.start:.3f}"
        self._sink.write(f"SPEAKER {_field(clip.key)} {channel} {times} <NA> <NA> {speaker} <NA> <NA>\n")

    def finish_clip(self, transcript: TranscriptData) -> None:
        if transcript.error is None:
            self._sink.write("")  # Silence gives an empty file.


def _field(name: str) -> str:
    """White space would end the field."""
    return one_line(name).replace(" ", "_") or "_"
