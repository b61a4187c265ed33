"""Which output formats a command line asks for in which place."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fangyan.corpus.media import MEDIA_SUFFIXES
from fangyan.errors import UsageError
from fangyan.output.formats import FORMAT_OF_SUFFIX, FORMATS, Format, find_format

# Any other suffix may be a name of the user's own, such as `hyp.dev`, and gives text.
_SUBTITLES = "cap dfxp ebu idx itt lrc mcc sami sbv scc smi srv3 ssa stl sub sup ttml usf webvtt"
_ANNOTATIONS = "cha ctm eaf exb flextext mlf stm textgrid trn trs"
_DOCUMENTS = "doc docx epub htm html markdown md odt pages pdf ppt pptx rst rtf tex wps xhtml"
_DATA = "arrow csv db et json5 npy npz numbers ods parquet pkl sqlite toml xls xlsx xml yaml yml"
_EDITS = "edl fcpxml otio"
_ARCHIVES = "7z bz2 gz rar tar tgz xz zip zst"
_FOREIGN_SUFFIXES = MEDIA_SUFFIXES | {
    f".{name}" for name in f"{_SUBTITLES} {_ANNOTATIONS} {_DOCUMENTS} {_DATA} {_EDITS} {_ARCHIVES}".split()
}


class Target(NamedTuple):
    format: Format
    output: str | None  # As typed, since a Path forgets the slash that marks a folder.


def choose_targets(formats: Sequence[str], outputs: Sequence[str]) -> list[Target]:
    """Pair the values of `--format` with those of `-o`, or raise `UsageError` if that takes a guess."""
    named = [find_format(name) for name in formats]
    if len(outputs) <= 1:
        named = list(dict.fromkeys(named))
        output = outputs[0] if outputs else None
        if len(named) <= 1:
            return [Target(named[0] if named else _implied(output), output)]
        if (
            output
            and output != "-"
            and not _format_of(output)
            and all(each.is_submission or not each.layout for each in named)
        ):
            return [Target(format, f"{output}/") for format in named]
    elif len(named) == len(outputs):
        return [*map(Target, named, outputs, strict=True)]
    elif len(named) in (0, sum(not _format_of(output) for output in outputs)):
        return [
            Target(named.pop(0) if named and not _format_of(output) else _implied(output), output)
            for output in outputs
        ]
    raise UsageError(
        "Give each --format an -o of its own, in the same order, or let the extensions choose: "
        "-o talk.srt -o talk.jsonl."
    )


def _format_of(output: str) -> Format | None:
    return FORMAT_OF_SUFFIX.get(_suffix(output))


def _implied(output: str | None) -> Format:
    if output and (suffix := _suffix(output)) in _FOREIGN_SUFFIXES - {*FORMAT_OF_SUFFIX}:
        known = ", ".join(each.suffixes[0] for each in FORMATS.values() if each.suffixes)
        raise UsageError(
            f"fangyan does not write {suffix} files. End the name in {known}, "
            f"or pass --format to say what {output} is to hold."
        )
    return _format_of(output or "") or FORMATS["text"]


def _suffix(output: str) -> str:
    return "" if names_folder(output) else Path(output).suffix.lower()


def names_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or (output not in ("", "-") and Path(output).is_dir())
