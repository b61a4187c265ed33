"""Which clips already have their results in an output that an earlier run wrote."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.jobs.journal import Journal
from fangyan.output.rows import Layout, Row, read_rows, written_key


def is_partial_file(path: Path, journal: Journal | None) -> bool:
    """Whether the file of one clip is as a failure or an interruption left it."""
    if journal is None or journal.writer_of(path) is None:
        return False
    return journal.partial_text(path).startswith(path.read_bytes())


class EarlierRows:
    """A file with a row for each clip. The journal, if it has one, tells whole rows from partial ones."""

    def __init__(self, path: Path, layout: Layout, journal: Journal | None) -> None:
        self.path, self.layout = path, layout
        self._partial = set(journal.partial_text(path).splitlines()) if journal else set()

    def rows(self) -> Iterator[Row]:
        """Every line, but for one that a kill left too short to be a row."""
        if self.path.exists():
            rows = read_rows(self.path, self.layout)
            yield from (row for row in rows if row.key is not None or not self.is_partial(row))

    def is_partial(self, row: Row) -> bool:
        if row.is_ended:
            return row.line.rstrip(b"\r\n") in self._partial
        return any(line.startswith(row.line) for line in self._partial)

    def is_result(self, row: Row) -> bool:
        return row.succeeded and not self.is_partial(row)

    def done(self, clips: Sequence[Clip]) -> set[str]:
        """The keys of the clips that have a result. Raises `UsageError` if rows could not be added."""
        clip_of_key = {written_key(clip.key, self.layout): clip for clip in clips}
        done, renamed = set(), set()
        for number, row in enumerate(self.rows(), start=1):
            if row.key is None:
                if row.line.strip():
                    raise UsageError(
                        f"Cannot add to {self.path}: line {number} is not a row of the kind that this "
                        "command writes, in UTF-8. Mend that line, or choose another output path."
                    )
            elif self.is_result(row):
                if clip := clip_of_key.get(row.key):
                    self._require_same_audio(row, clip)
                    done.add(clip.key)
                elif row.audio:
                    renamed.add((os.path.realpath(row.audio), row.span))
        # A recording's key grows longer when another of the same name joins its folder.
        for clip in clips if renamed else ():
            if clip.audio and (os.path.realpath(clip.audio), (clip.start, clip.end, clip.channel)) in renamed:
                done.add(clip.key)
        return done

    def _require_same_audio(self, row: Row, clip: Clip) -> None:
        """If the row's recording is gone, it is taken to have moved to where the clip's is."""
        if not row.audio or not clip.audio or row.audio == str(clip.audio):
            return
        old, new = Path(row.audio), clip.audio
        if (
            old.is_file()
            and new.is_file()
            and not (old.samefile(new) or filecmp.cmp(old, new, shallow=False))
        ):
            raise UsageError(
                f"{self.path} has the key '{clip.key}' for {old}, and {new} is another recording. "
                "Name a folder that holds both, rename one, or choose another output path."
            )
