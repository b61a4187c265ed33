"""The ways in which a job writes one file, according to what is already in it.

A new file grows as results arrive. A file with earlier results in it is changed in one step, once the new
ones are known, so that neither a failure nor a kill costs what it held.
"""

import json
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from fangyan.files import staged
from fangyan.jobs.earlier import EarlierRows, Source, source_of
from fangyan.jobs.journal import Journal
from fangyan.output.rows import Row, parse_row, written_key
from fangyan.output.sink import ENCODING_ERRORS, FileSink
from fangyan.output.transcript import Transcript
from fangyan.output.writers import json_line


class OutputFile:
    """A sink that is also told how each clip ended. This one drops its text, as a skipped file needs."""

    spared = 0  # The number of failed clips whose earlier results were left in the file.

    def write(self, text: str) -> None:
        pass

    def close(self) -> None:
        pass

    def end_clip(self, transcript: Transcript) -> None:
        """All of this clip's text has been written."""

    def commit(self) -> None:
        """The last clip has ended."""


class GrowingFile(OutputFile):
    """Text goes to the journal first, so that a write cut short is still known as the job's."""

    def __init__(self, path: Path, replace: bool, journal: Journal, job: str) -> None:
        self._path, self._journal, self._job = path, journal, job
        self._file = FileSink(path, replace)
        self._is_open = False
        self._first_write: int | None = None  # Of the current clip.

    def write(self, text: str) -> None:
        if not self._is_open:
            with self._journal.emptying(self._path, self._job):
                self._file.write("")
            self._is_open = True
        if text:
            number = self._journal.announce(self._path, text.encode(errors=ENCODING_ERRORS))
            self._first_write = self._first_write or number
            self._file.write(text)

    def close(self) -> None:
        self._file.close()

    def end_clip(self, transcript: Transcript) -> None:
        if self._first_write and transcript.error is None:
            self._journal.confirm(self._path, self._first_write)
        self._first_write = None


class _HeldFile(OutputFile):
    def __init__(self, path: Path, journal: Journal) -> None:
        self._path, self._journal = path, journal
        self._held: list[str] = []

    def write(self, text: str) -> None:
        self._held.append(text)

    def _take(self) -> bytes:
        held, self._held = self._held, []
        return "".join(held).encode(errors=ENCODING_ERRORS)


class ReplacedFile(_HeldFile):
    """The file of one clip, which is replaced only if that clip succeeds."""

    def end_clip(self, transcript: Transcript) -> None:
        data = self._take()
        if transcript.error is not None:
            self.spared = 1
            return
        with staged(self._path) as temporary:
            temporary.write_bytes(data)
        self._journal.forget([self._path])


class _NewRow(NamedTuple):
    offset: int
    failed: bool
    answered: bool
    source: Source | None
    audio: PurePath


class MergedFile(_HeldFile):
    """A file with a row for each clip, in which a failure never takes the place of a result.

    With `done`, the keys that need no new row, all earlier rows stay and the new ones are added to them.
    """

    def __init__(
        self, earlier: EarlierRows, journal: Journal, job: str, done: Collection[str] | None = None
    ) -> None:
        super().__init__(earlier.path, journal)
        self._earlier, self._job, self._done = earlier, job, done
        # It has no name, so a kill leaves nothing behind; the journal has the same results.
        self._lines = tempfile.TemporaryFile(dir=journal.path.parent)  # noqa: SIM115
        self._new: dict[str, _NewRow] = {}
        self._partial: list[bytes] = []

    def end_clip(self, transcript: Transcript) -> None:
        line = self._take()
        if transcript.key not in (self._done or ()):
            failed = transcript.error is not None
            answered = parse_row(line, self._earlier.layout).answered
            self._new[transcript.key] = _NewRow(
                self._lines.tell(), failed, answered, source_of(transcript), PurePath(transcript.audio or "")
            )
            self._lines.write(line)

    def commit(self) -> None:
        if not self._new:
            return
        if self._done is None and all(row.failed and not row.answered for row in self._new.values()):
            self.spared = len(self._spared_rows()) + len(self._namesakes())
            return
        with staged(self._path) as temporary, temporary.open("wb") as file:
            for line in self._replacing() if self._done is None else self._extending():
                file.write(line)
        with self._journal.emptying(self._path, self._job):
            pass
        self._journal.announce(self._path, b"".join(self._partial))

    def discard(self) -> None:
        self._lines.close()

    def _replacing(self) -> Iterator[bytes]:
        spared = self._spared_rows()
        for key in self._new:
            yield self._line(spared.get(key), key)
        for row in self._namesakes():
            self.spared += 1
            yield self._carry(row)

    def _extending(self) -> Iterator[bytes]:
        waiting = dict.fromkeys(self._new)
        for key, row in self._old_rows():
            if key is not None and key in waiting:
                del waiting[key]
                # A row that was mended by hand while the job ran is a result too.
                is_kept = self._earlier.is_result(row) or self._is_better(row, key)
                yield self._line(row if is_kept else None, key)
            else:
                yield self._carry(row)
        for key in waiting:
            yield self._line(None, key)

    def _old_rows(self) -> Iterator[tuple[str | None, Row]]:
        """Each with the key of the new row that it stands against."""
        keys = {written_key(key, self._earlier.layout): key for key in self._new}
        by_source = {new.source: key for key, new in self._new.items() if new.source}
        for row in self._earlier.rows():
            key, source = None if row.key is None else keys.get(row.key), source_of(row)
            # Keys change with a folder's contents. When skipping, such a result is of other audio.
            is_renamed = source in by_source and (key is None or self._new[key].source != source)
            if source and is_renamed and (self._done is None or not self._earlier.is_result(row)):
                key = by_source[source]
            yield key, row

    def _namesakes(self) -> list[Row]:
        """Results that name no audio, and whose key is one that a failed recording may have had before."""
        failed = [new.audio for new in self._new.values() if new.failed]
        names = {name for audio in failed for name in (audio.stem, audio.name)}
        return [
            row
            for key, row in (self._old_rows() if names else ())
            if key is None
            and not row.audio
            and self._earlier.is_result(row)
            and PurePath(row.key or "").name in names
        ]

    def _spared_rows(self) -> dict[str, Row]:
        return {key: row for key, row in self._old_rows() if key is not None and self._is_better(row, key)}

    def _is_better(self, old: Row, key: str) -> bool:
        new = self._new[key]
        return new.failed and (self._earlier.is_result(old) or (old.answered and not new.answered))

    def _line(self, old: Row | None, key: str) -> bytes:
        """The earlier row if one is given, or else the new one."""
        new = self._new[key]
        if old:
            self.spared += new.failed
            return self._carry(old, key)
        self._lines.seek(new.offset)
        line = self._lines.readline()
        if new.failed:
            self._partial.append(line)
        return line

    def _carry(self, old: Row, key: str | None = None) -> bytes:
        """The row as it was, but under the `key` that its recording has now."""
        line = old.line if old.is_ended else old.line + b"\n"
        if old.audio and key not in (None, old.key):
            line = json_line(json.loads(line) | {"key": key}).encode(errors=ENCODING_ERRORS)
        if self._earlier.is_partial(old):
            self._partial.append(line.rstrip(b"\r\n") + b"\n")
        return line
