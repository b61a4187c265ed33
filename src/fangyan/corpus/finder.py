"""Finding the recordings that a list names."""

import os
from pathlib import Path

from fangyan.corpus.media import MEDIA_SUFFIXES, PIPE_REFUSAL
from fangyan.corpus.rows import ANNOTATION_SUFFIXES, SHEET_SUFFIXES, suffix_of
from fangyan.errors import DataError

_SUFFIXES = [
    form for suffix in (".wav", ".flac", *sorted(MEDIA_SUFFIXES)) for form in (suffix, suffix.upper())
]


def recording_beside(path: Path) -> Path | None:
    """The recording that has this file's name and folder."""
    return next(filter(Path.is_file, map(path.with_suffix, _SUFFIXES)), None)


class AudioFinder:
    """Resolves the paths written in one list. A file that is nowhere is placed beside the list."""

    def __init__(self, source: Path) -> None:
        self._folder = source.parent
        self._is_table = suffix_of(source) in SHEET_SUFFIXES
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
        if column == "audio" and not self._is_table:
            return self._folder / path
        # Common Voice leaves its folder of recordings out of the paths.
        found = path if path.is_absolute() else self._search(path) or self._search("clips" / path)
        found = found or self._folder / path
        if written.lower().endswith(ANNOTATION_SUFFIXES):  # ELAN's tables name the file that they came from.
            return recording_beside(found) or found.with_suffix(".wav")
        return found

    def _search(self, path: Path) -> Path | None:
        matches = [match for folder in self._folders(path.parent) if (match := folder / path.name).is_file()]
        for other in matches[1:]:
            if not other.samefile(matches[0]):
                raise DataError(f"{path} could be {matches[0]} or {other}. Write the full path.")
        return matches[0] if matches else None

    def _folders(self, relative: Path) -> list[Path]:
        if relative not in self._places:
            here = self._folder.resolve()
            candidates = (base / relative for base in (here, *here.parents))
            self._places[relative] = [folder for folder in candidates if os.path.isdir(folder)]  # noqa: PTH112
        return self._places[relative]
