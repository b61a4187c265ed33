"""The transcript that callers get, which can write itself in each output format."""

import os
from dataclasses import dataclass
from pathlib import Path

from fangyan.errors import UsageError
from fangyan.files import check_output, staged
from fangyan.output import formats
from fangyan.output.sink import ENCODING_ERRORS
from fangyan.output.style import LineOptions, Style
from fangyan.output.targets import choose_targets, names_folder
from fangyan.results import TranscriptData


@dataclass(frozen=True, slots=True)
class Transcript(TranscriptData):
    """The result for one input. If `error` is set, the segments are those read before the failure."""

    def render(
        self,
        format: str = "text",
        *,
        line_length: int = LineOptions.line_length,
        lines: int = LineOptions.lines,
    ) -> str:
        """The text that `fangyan transcribe --format` writes for one recording, such as `render("srt")`.

        A subtitle cue has at most `lines` lines of `line_length` characters. Latin letters count half.
        """
        return formats.render(self, format, Style(subtitles=LineOptions(line_length, lines)))

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        overwrite: bool = False,
        line_length: int = LineOptions.line_length,
        lines: int = LineOptions.lines,
    ) -> None:
        """Write what `render` gives to a file, in the format that its extension or `format` names.

        The file appears whole or not at all. An existing one is replaced only with `overwrite`, and the
        recording itself never is.
        """
        name = os.fspath(path)
        if names_folder(name):
            raise UsageError(f"{name} is a folder. Name a file to write.")
        [target] = choose_targets([format] if format else [], [name])
        text = self.render(target.format.name, line_length=line_length, lines=lines)
        check_output(Path(name), [Path(self.audio)] if self.audio else [], overwrite)
        with staged(Path(name)) as temporary:
            temporary.write_bytes(text.encode(errors=ENCODING_ERRORS))
