"""Finding the recordings in folders, and naming them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from fangyan.audio.signatures import HEAD_BYTES, RAW_FORMATS, looks_like_recording
from fangyan.errors import DataError

_AUDIO = (
    "aac ac3 aif aifc aiff amr ape au awb caf flac m4a m4b mka mp2 mp3 oga ogg opus sph spx w64 wav wma wv"
)
_VIDEO = "3gp 3gpp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv rm rmvb ts webm wmv"
_RARE = (
    "3g2 3ga adts aud bwf dss dts eac3 ec3 f4a f4v g722 gsm m2a m4r mpa mpc mpga mxf oma qcp ra rf64 silk "
    "slk sln snd tak tta vob voc wave weba wtv"
)
# What is kept beside recordings and is plainly none, so that passing it over needs no mention.
_DOCUMENTS = (
    "ass avif bmp csv db doc docx eaf gif heic ico jpeg jpg json jsonl lab lrc md npy npz numbers ods "
    "parquet pdf pfsx png ppt pptx srt textgrid tif tiff tsv txt vtt webp xls xlsx xml yaml"
)


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


_COMMON_SUFFIXES, _DOCUMENT_SUFFIXES = _suffixes(f"{_AUDIO} {_VIDEO}"), _suffixes(_DOCUMENTS)
MEDIA_SUFFIXES = _COMMON_SUFFIXES | _suffixes(_RARE) | set(RAW_FORMATS)
PIPE_REFUSAL = "this is a piped command, and those are never run. Give the path of an audio file."


def is_media(name: str | Path) -> bool:
    return Path(name).suffix.lower() in MEDIA_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The visible recordings at any depth, or else the files with these `suffixes`, sorted."""
    files = _visible_files(folder)
    return (
        _recordings(files)
        if suffixes is None
        else [file for file in files if file.suffix.lower() in suffixes]
    )


def find_recordings(folder: Path) -> list[Path]:
    """As `find_files`, and the user is told of the files passed over, other than text and pictures."""
    files = _visible_files(folder)
    recordings = _recordings(files)
    taken = set(recordings)
    if passed := [file for file in files if file not in taken and _may_hold_audio(file)]:
        kinds = Counter(file.suffix.lower() or "without a suffix" for file in passed).most_common(5)
        logging.getLogger("fangyan").warning(
            "Passed over %d of the files in %s (%s), such as %s. Name a file to have it read.",
            len(passed),
            folder,
            ", ".join(f"{count} {kind}" for kind, count in kinds),
            passed[0],
        )
    return recordings


def _recordings(files: Sequence[Path]) -> list[Path]:
    """A file of a rare kind, such as a.silk, gives way to a copy in a common one, such as a.wav."""
    common = {file.with_suffix("") for file in files if file.suffix.lower() in _COMMON_SUFFIXES}

    def is_taken(file: Path) -> bool:
        suffix = file.suffix.lower()
        if suffix in _COMMON_SUFFIXES:
            return True
        if suffix in MEDIA_SUFFIXES:
            return file.with_suffix("") not in common
        # A date or a number after a dot is no suffix, whereas a.wav.bak and a.mp3.part are not wanted.
        return not suffix[1:].isalpha() and file not in common and looks_like_recording(_head(file) or b"")

    return list(filter(is_taken, files))


def _may_hold_audio(file: Path) -> bool:
    if file.suffix.lower() in _DOCUMENT_SUFFIXES:
        return False
    head = _head(file, 1024)
    return head is None or bool(re.search(rb"[\0-\x08]", head))  # Text has no such bytes.


def _head(file: Path, count: int = HEAD_BYTES) -> bytes | None:
    """A file's first bytes, or None if it cannot be read. A pipe is not opened, as that might wait."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(count)
    return None


def _visible_files(folder: Path) -> list[Path]:
    """A folder that several links lead to is entered once."""

    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.")

    found: list[Path] = []
    entered = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        found += (Path(parent, name) for name in names if not is_hidden(name))
    return sorted(found, key=lambda file: file.parts)


def absolute(path: Path) -> Path:
    """One spelling for a path. A linked file keeps its own name, which may be its key."""
    return path.parent.resolve() / path.name


def common_folder(folders: Sequence[Path]) -> Path | None:
    """None if there is none, as between two Windows drives."""
    with suppress(ValueError):
        return Path(os.path.commonpath(folders))
    return None


def unique_keys(files: Sequence[Path], root: Path | None, taken: Collection[str] = ()) -> list[str]:
    """Each file's stem; where that is shared, its path from `root`, with the suffix if need be."""
    keys = [file.stem for file in files]

    def from_root(file: Path) -> Path:
        return file.relative_to(root or file.anchor)

    for longer in (
        lambda file: (from_root(file).parent / file.stem).as_posix(),
        lambda file: from_root(file).as_posix(),
        lambda file: file.absolute().as_posix(),
    ):
        uses = Counter(keys)
        keys = [
            longer(file) if uses[key] > 1 or key in taken else key
            for file, key in zip(files, keys, strict=True)
        ]
    return keys
