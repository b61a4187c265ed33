"""Which files a run will write. They are checked before any work is done, and opened only for results."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import SUBMISSION_FILES, list_files
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.files import check_output, descriptor_of, is_stream
from fangyan.output.formats import FORMAT_OF_SUFFIX
from fangyan.output.names import file_stems
from fangyan.output.rows import Layout
from fangyan.output.sink import Sink
from fangyan.output.style import Style
from fangyan.output.targets import Target, names_folder
from fangyan.output.writers import ChallengeDialectWriter, FolderWriter, Writer

_CHALLENGE_TEXTS, _CHALLENGE_DIALECTS = SUBMISSION_FILES


class Destination:
    """Raises `UsageError` on creation if the results could not be written, or would replace an input."""

    def __init__(self, target: Target, clips: Sequence[Clip], inputs: Sequence[Path], style: Style) -> None:
        format, output = target
        self.stdout = sys.stdout  # Taken now, since an engine may point the name elsewhere.
        self.format = format
        self.path = None if output is None or output == "-" else Path(output)
        self._is_folder = bool(output and names_folder(output))
        self._style = style
        self._clips = clips
        self._inputs = inputs
        self._clip_files: dict[str, Path] = {}
        self._files: dict[Path, Path] = {}
        if format.is_submission:
            self._add(
                self._folder("--format challenge")
                / (_CHALLENGE_DIALECTS if style.dialects_only else _CHALLENGE_TEXTS)
            )
        elif not format.layout and (len(clips) > 1 or self._is_folder or _is_new_bare_name(self.path)):
            folder = self._folder(f"--format {format.name} with several recordings")
            stems = file_stems(clip.key for clip in clips)
            self._clip_files = {key: folder / f"{stem}.{format.name}" for key, stem in stems.items()}
            for path in self._clip_files.values():
                self._add(path, group=folder / format.name)
        elif self._is_folder:
            example = Path(output or "", f"results{format.suffixes[0]}")
            raise UsageError(
                f"{output} is a folder, but {format.name} goes in one file, such as -o {example}."
            )
        elif self.path is not None:
            self._add(self.path)

    def files(self, dialects: Collection[str]) -> dict[Path, Path]:
        """The files for a model that can give `dialects`, each with the path that stands for its group.

        The subtitles in a folder are one group. Any other file is its own.
        """
        if self.format.is_submission and not set(dialects).isdisjoint(CHALLENGE_LABELS):
            self._add(self._folder("--format challenge") / _CHALLENGE_DIALECTS)
        return self._files

    def files_of(self, clip: Clip) -> list[Path]:
        """Those of `files` that get this clip's result."""
        return [self._clip_files[clip.key]] if self._clip_files else [*self._files]

    @property
    def layout(self) -> Layout | None:
        """That of each file's rows, or None if a file holds one clip's result and nothing else."""
        if self.format.layout == "transcripts" and self._style.dialects_only:
            return "dialects"
        return None if self.format.layout == "keyed" and not self._style.keyed else self.format.layout

    def follow_existing_layout(self) -> None:
        """Let a lone recording be added to a text file whose lines have keys."""
        if self.format.layout == "keyed" and self.path and self.path.is_file() and not is_stream(self.path):
            with self.path.open("rb") as file:
                self._style = replace(self._style, keyed=self._style.keyed or b"\t" in file.readline())

    def writers(
        self, stdout: Sink, open_file: Callable[[Path], Sink], dialects: Collection[str]
    ) -> list[Writer | FolderWriter]:
        """The writers for a model that can give `dialects`."""
        writer, style = self.format.writer, self._style
        if self.format.is_submission:
            # A model without labels has one file, so those that another model left there stay.
            kinds = {_CHALLENGE_TEXTS: writer, _CHALLENGE_DIALECTS: ChallengeDialectWriter}
            return [kinds[path.name](open_file(path), style) for path in self.files(dialects)]
        if self._clip_files:
            return [FolderWriter(lambda key: writer(open_file(self._clip_files[key]), style))]
        return [writer(stdout if self.path is None else open_file(self.path), style)]

    def _folder(self, reason: str) -> Path:
        if self.path is None or (self.path.suffix.lower() in FORMAT_OF_SUFFIX and not self._is_folder):
            raise UsageError(f"{reason} writes a folder of files. Name the folder with -o DIR.")
        return self.path

    def _add(self, path: Path, group: Path | None = None) -> None:
        if path.exists():
            source = self._source_of_identity.get(_identity(path))
            check_output(path, [source] if source else [], overwrite=True)  # The job decides about the rest.
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if nearest != path and not nearest.is_dir():
            raise UsageError(f"Cannot write {path}: {nearest} is a file, not a folder.")
        if not os.access(nearest, os.W_OK):
            raise UsageError(f"Cannot write {path}: {nearest} is read-only.")
        self._files[path] = group or path

    @cached_property
    def _source_of_identity(self) -> dict[tuple[int, int], Path]:
        """An index, since comparing every output with every input would take the square of their number."""
        sources = {*self._inputs, *(clip.audio for clip in self._clips if clip.audio)}
        for folder in filter(Path.is_dir, self._inputs):
            # The lists that describe a corpus folder are inputs too, but an earlier submission in it is not.
            sources.update(file for file in list_files(folder) if file.name not in SUBMISSION_FILES)
        return {_identity(source): source for source in sources if os.access(source, os.F_OK)}


def check_apart(destinations: Sequence[Destination]) -> None:
    """Refuse two outputs that would be written to one place."""
    if sum(each.path is None or descriptor_of(each.path) == 1 for each in destinations) > 1:
        raise UsageError("Only one format can go to standard output. Name a file for each of the others.")
    if len(destinations) == 1:
        return
    # Folded, since macOS and Windows take names that differ only in letter case for one file.
    files = [path.resolve() for each in destinations for path in each.files(())]
    uses = Counter(str(path).casefold() for path in [*files, *{path.parent for path in files}])
    if shared := [path for path in files if uses[str(path).casefold()] > 1 and not is_stream(path)]:
        raise UsageError(f"Two of the outputs would be written to {shared[0]}. Give each its own path.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_new_bare_name(path: Path | None) -> bool:
    return path is not None and not (path.suffix or path.exists())
