"""Transcripts in `.txt` or `.lab` files beside their recordings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fangyan.corpus.media import find_files
from fangyan.corpus.rows import Reading, numbered_lines, read_text
from fangyan.corpus.tiers import is_named
from fangyan.errors import DataError

_SUFFIXES = (".txt", ".lab")
# HTK's and Audacity's labels begin with two times. So may a transcript, but not with Audacity's tab.
_TIME = r"\d(?:[\d.,:]*\d)?\.?"
_TIMED = re.compile(rf"{_TIME}\s+{_TIME}\s+\D")
_AUDACITY = re.compile(r"-?\d+[.,]\d+\t\d+[.,]\d+(\t|$)")


def sidecar_files(folder: Path) -> list[Path]:
    names = {name for file in find_files(folder) for name in (file, file.with_suffix(""))}
    return [file for file in find_files(folder, _SUFFIXES) if file.with_suffix("") in names]


def sidecar_texts(folder: Path, recordings: Sequence[Path], reading: Reading) -> dict[Path, str]:
    """The text of each recording that has one, in a file such as `a.txt` or `a.wav.txt`."""
    files = sidecar_files(folder)
    if reading.tier:
        files = [file for file in files if is_named(file.suffix[1:], reading.tier.lstrip("."))] or files
    beside = defaultdict(list)
    for file in files:
        beside[file.with_suffix("")].append(file)
    texts: dict[Path, str] = {}
    for recording in recordings:
        own = beside.get(recording) or beside.get(recording.with_suffix(""), [])
        for file in own:
            text = _read(file, reading.encoding)
            if texts.setdefault(recording, text) != text:
                raise DataError(
                    f"{own[0]} and {file} differ. Choose with --tier txt or --tier lab (in a recipe, tier)."
                )
    return texts


def _read(path: Path, encoding: str) -> str:
    lines = [line for _, line in numbered_lines(read_text(path, encoding))]
    # Half is enough, as a title or an empty label has another shape.
    if any(map(_AUDACITY.match, lines)) or 2 * len([*filter(_TIMED.match, lines)]) >= max(len(lines), 1):
        raise DataError(
            f"{path} holds timed labels, not a transcript. List them in a CSV file with the columns "
            "audio, start, end and text, and name that."
        )
    return " ".join(lines)
