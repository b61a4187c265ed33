"""Finding recordings: in folders, and where a list says they are."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fangyan.errors import DataError

_AUDIO = (
    "aac ac3 aif aifc aiff amr ape au awb caf flac m4a m4b mka mp2 mp3 oga ogg opus sph spx w64 wav wma wv"
)
_VIDEO = "3gp 3gpp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv rm rmvb ts webm wmv"
MEDIA_SUFFIXES = frozenset(f".{name}" for name in f"{_AUDIO} {_VIDEO}".split())
PIPE_REFUSAL = "this is a piped command, and those are never run. Give the path of an audio file."


def is_media(name: str | Path) -> bool:
    return Path(name).suffix.lower() in MEDIA_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_files(folder: Path, suffixes: Collection[str] = MEDIA_SUFFIXES) -> list[Path]:
    """The visible files at any depth, sorted. A folder that several links lead to is entered once."""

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
        files = (Path(parent, name) for name in names if not is_hidden(name))
        found += (file for file in files if file.suffix.lower() in suffixes)
    return sorted(found, key=lambda file: file.parts)


def absolute(path: Path) -> Path:
    """One spelling for a path. A linked file keeps its own name, which may be its key."""
    return path.parent.resolve() / path.name


def unique_keys(files: Sequence[Path], root: Path, taken: Collection[str] = ()) -> list[str]:
    """Each file's stem; where that is shared, its path from `root`, with the suffix if need be."""
    keys = [file.stem for file in files]
    for longer in (
        lambda file: (file.parent.relative_to(root) / file.stem).as_posix(),
        lambda file: file.relative_to(root).as_posix(),
        lambda file: file.absolute().as_posix(),
    ):
        uses = Counter(keys)
        keys = [
            longer(file) if uses[key] > 1 or key in taken else key
            for file, key in zip(files, keys, strict=True)
        ]
    return keys


class AudioFinder:
    """Resolves the paths written in one list. A file that is nowhere is placed beside the list."""

    def __init__(self, source: Path) -> None:
        self._folder = source.parent
        self._is_table = not {".csv", ".tsv"}.isdisjoint(suffix.lower() for suffix in source.suffixes)
        self._places: dict[Path, list[Path]] = {}

    def __call__(self, written: str | Path, column: str) -> Path:
        if isinstance(written, Path):
            return written
        written = written.strip()
        if written.endswith("|"):
            raise DataError(PIPE_REFUSAL)
        if "\0" in written:
            raise DataError("the audio path holds a null character.")
        path = Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111 (never raises)
        # Only fangyan's own manifest says what its paths are relative to.
        if path.is_absolute() or (column == "audio" and not self._is_table):
            return self._folder / path
        matches = [match for folder in self._folders(path.parent) if (match := folder / path.name).is_file()]
        for other in matches[1:]:
            if not other.samefile(matches[0]):
                raise DataError(f"{written} could be {matches[0]} or {other}. Write the full path.")
        return matches[0] if matches else self._folder / path

    def _folders(self, relative: Path) -> list[Path]:
        if relative not in self._places:
            here = self._folder.resolve()
            candidates = (base / relative for base in (here, *here.parents))
            self._places[relative] = [folder for folder in candidates if os.path.isdir(folder)]  # noqa: PTH112
        return self._places[relative]
