"""The half of `fangyan data convert` that writes stored results in an output format."""

import io
import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import Field
from pathlib import Path
from typing import Any

from fangyan.cli.options import tell
from fangyan.corpus.export import save
from fangyan.errors import DataError
from fangyan.options import Options, select
from fangyan.output.destination import Destination
from fangyan.output.formats import clip_of, replay
from fangyan.output.sink import StreamSink
from fangyan.output.stored import read_transcripts, with_segments
from fangyan.output.style import LineOptions, Style
from fangyan.output.targets import Target
from fangyan.output.transcript import Transcript

# Stored text is already finished, so here these options default to leaving it alone.
_LEAVE_ALONE = {"script": "as-written", "punctuation": "off", "numerals": "as-written"}


def finishing_flags() -> list[Field[Any]]:
    """The options that finish text, with defaults that change nothing."""
    flags = [copy(each) for each in select(Options, "Finishing", without=["words"])]
    for flag in flags:
        flag.default = _LEAVE_ALONE.get(flag.name, flag.default)
    return flags


def asks_for_finishing(options: Options) -> bool:
    return options != Options.of({flag.name: flag.default for flag in finishing_flags()})


def convert_results(
    path: Path, target: Target, options: Options, subtitles: LineOptions, overwrite: bool
) -> None:
    """Write all of the files, or none of them."""
    transcripts = read_transcripts(path)
    style = Style(keyed=not _is_lone_recording(transcripts), subtitles=subtitles)
    destination = Destination(target, [clip_of(each) for each in transcripts], [path], style)
    if asks_for_finishing(options):
        transcripts = [_finished(each, options) for each in transcripts]
    texts: dict[Path, io.StringIO] = {}
    dialects = {each.dialect for each in transcripts if each.dialect}
    for writer in destination.writers(StreamSink(sys.stdout), lambda file: _HeldText(texts, file), dialects):
        for transcript in transcripts:
            replay(transcript, writer)
    failed = [each for each in transcripts if each.error is not None]
    if destination.path and not texts:
        raise DataError(f"{path} has no text to write. '{failed[0].key}' had failed: {failed[0].error}")
    save({file: text.getvalue() for file, text in texts.items()}, [path], overwrite)
    if failed:
        tell(f"{len(failed)} of {len(transcripts)} clips had failed, such as {failed[0].key}.")
    if destination.path:
        count = "1 clip" if len(transcripts) == 1 else f"{len(transcripts)} clips"
        print(f"Wrote {count} to {target.output}.", file=sys.stderr)


class _HeldText:
    """A sink whose file is planned by its first write, as a run's file is created by it."""

    def __init__(self, texts: dict[Path, io.StringIO], file: Path) -> None:
        self._texts, self._file = texts, file

    def write(self, text: str) -> None:
        self._texts.setdefault(self._file, io.StringIO()).write(text)

    def close(self) -> None:
        pass


def _is_lone_recording(transcripts: Sequence[Transcript]) -> bool:
    """Results do not say whether they came from a folder or a list, but a list's rows often show it."""
    first, *others = transcripts
    is_whole = {first.start, first.end, first.channel, first.speaker} == {None}
    return not others and is_whole and (first.audio is None or first.key == Path(first.audio).stem)


def _finished(transcript: Transcript, options: Options) -> Transcript:
    from fangyan.finishing.stages import finishing_stages, run_stages  # Some stages import torch.

    return with_segments(transcript, run_stages(finishing_stages(options), transcript.segments))
