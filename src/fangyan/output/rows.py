"""Reading back a file that has a line for each clip."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fangyan.output.sink import ENCODING_ERRORS
from fangyan.output.style import one_line

# keyed: a key, a tab and the answer. challenge: JSON with a key and one answer. The others are JSONL.
Layout = Literal["keyed", "challenge", "transcripts", "dialects"]


class Row(NamedTuple):
    line: bytes  # As it is in the file, with its line ending if it has one.
    key: str | None = None  # None if the line is not a row of the file's layout.
    answered: bool = False  # It holds some text or a label.
    succeeded: bool = False  # Where a layout has no place for an error, this is the same as `answered`.
    audio: str | None = None
    span: tuple[float | None, float | None, int | None] = (None, None, None)  # Start, end and channel.
    audio_sha256: str | None = None

    @property
    def is_ended(self) -> bool:
        return self.line.endswith((b"\n", b"\r"))


def read_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """Every line, whether or not it is a row."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for line in file:
            yield parse_row(line.encode(errors="surrogateescape"), layout)


def parse_row(line: bytes, layout: Layout) -> Row:
    try:
        if layout != "keyed":
            return _json_row(line, json.loads(line.decode()), layout)
        key, answer = map(_bare, line.decode().split("\t", 1))
        return Row(line, key, bool(answer), bool(answer))
    except ValueError, KeyError, TypeError, RecursionError:
        return Row(line)


def written_key(key: str, layout: Layout) -> str:
    """A clip's key as its row gives it back."""
    return _bare(one_line(key).encode(errors=ENCODING_ERRORS).decode()) if layout == "keyed" else key


def _bare(cell: str) -> str:
    """Without the quotes that a spreadsheet may have put around it."""
    return cell.strip().strip('"')


def _json_row(line: bytes, row: dict[str, Any], layout: Layout) -> Row:
    key = str(row["key"])
    if layout == "challenge":
        answered = bool(row["text"] if "text" in row else row["dialect"])
        return Row(line, key, answered, answered)
    # A row of `identify` has no text, and so is no result for `transcribe`.
    succeeded = row["error"] is None and (layout == "dialects" or row["text"] is not None)
    span = (row.get("start"), row.get("end"), row.get("channel"))
    hash(span)  # A list in place of a time makes this no row.
    audio = row["audio"] and str(row["audio"])
    return Row(line, key, bool(row["segments"]), succeeded, audio, span, row.get("audio_sha256"))
