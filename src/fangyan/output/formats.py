"""The output formats, and which of them a command line asks for in which place."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

from fangyan.corpus.media import MEDIA_SUFFIXES
from fangyan.errors import UsageError, suggest

Format = Literal["text", "jsonl", "srt", "vtt", "challenge"]
DialectFormat = Literal["text", "jsonl", "challenge"]

SUBTITLE_FORMATS = ("srt", "vtt")
FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".txt": "text",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".srt": "srt",
    ".vtt": "vtt",
}
_FOLDER_FORMATS = {*SUBTITLE_FORMATS, "challenge"}

# Any other suffix may be a name of the user's own, such as `hyp.dev`, and gives text.
_SUBTITLES = "ass cap dfxp ebu idx itt lrc mcc sami sbv scc smi srv3 ssa stl sub sup ttml usf webvtt"
_ANNOTATIONS = "cha ctm eaf exb flextext mlf rttm stm textgrid trn trs"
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
    named = [_known(name.lower()) for name in formats]
    if len(outputs) <= 1:
        named = list(dict.fromkeys(named))
        output = outputs[0] if outputs else None
        if len(named) <= 1:
            return [Target(named[0] if named else _implied(output), output)]
        if output and output != "-" and not _format_of(output) and _FOLDER_FORMATS.issuperset(named):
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


def _known(name: str) -> Format:
    if name not in get_args(Format):
        raise UsageError(f"Unknown format '{name}'. {suggest(name, get_args(Format))}")
    return cast(Format, name)


def _format_of(output: str) -> Format | None:
    return FORMAT_OF_SUFFIX.get(_suffix(output))


def _implied(output: str | None) -> Format:
    if output and (suffix := _suffix(output)) in _FOREIGN_SUFFIXES:
        raise UsageError(
            f"fangyan does not write {suffix} files. End the name in .txt, .jsonl, .srt or .vtt, "
            f"or pass --format to say what {output} is to hold."
        )
    return _format_of(output or "") or "text"


def _suffix(output: str) -> str:
    return "" if names_folder(output) else Path(output).suffix.lower()


def names_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or (output not in ("", "-") and Path(output).is_dir())
