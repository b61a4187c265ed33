"""The hidden file beside an unfinished output: its finished rows, and every byte that was written to it.

It is an SQLite database, which gives whole records after a kill and a lock that ends with its process.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fangyan.errors import FangyanError, UsageError
from fangyan.output.sink import ENCODING_ERRORS, FileSink
from fangyan.results import Gap, Segment, Transcript, Word

FORMAT = 1

# A `job` stands for a command, and a `mark` for a clip with the model and options that were used on it.
_SCHEMA = f"""
BEGIN;
CREATE TABLE results (mark TEXT PRIMARY KEY, job TEXT, audio TEXT, transcript BLOB);
CREATE TABLE files (name BLOB PRIMARY KEY, job TEXT);
CREATE TABLE writes (name BLOB, data BLOB);
CREATE INDEX writes_by_name ON writes (name);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def journal_path(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f".{output.name}.resume")


class Journal:
    """Locked from creation until `close`."""

    def __init__(self, output: Path) -> None:
        self.path = journal_path(output)
        self._busy = f"Another run is writing {output}. Wait for it, or choose another output path."
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(0o600)  # It holds a copy of the output, which may be closed to others.
        with self._explained():
            self._database = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        try:
            self._prepare()
        except BaseException:
            self._database.close()
            raise

    def _prepare(self) -> None:
        for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
            self._run(f"PRAGMA {setting}")
        [(stored,)] = self._run("PRAGMA user_version")
        if not self.path.exists():  # Its last holder removed it just after it was opened here.
            raise UsageError(self._busy)
        if stored == 0:
            with self._explained():
                self._database.executescript(_SCHEMA)
        elif stored != FORMAT:
            raise UsageError(
                f"{self.path} is in format {stored}, and this release reads format {FORMAT}. "
                "Finish the run with the release that began it, or delete that file to start again."
            )

    def results(self) -> dict[str, tuple[str | None, str]]:
        """By mark, each kept row's job and the digest of its audio."""
        return {mark: (job, audio) for mark, job, audio in self._run("SELECT mark, job, audio FROM results")}

    def has_results(self) -> bool:
        return bool(self._run("SELECT 1 FROM results LIMIT 1"))

    def transcript(self, mark: str) -> Transcript:
        [(packed,)] = self._run("SELECT transcript FROM results WHERE mark = ?", mark)
        row = json.loads(zlib.decompress(packed))
        segments = (
            Segment(**each | {"words": tuple(Word(**word) for word in each["words"])})
            for each in row["segments"]
        )
        gaps = tuple(Gap(**each) for each in row.get("gaps", ()))
        return Transcript(**row | {"segments": tuple(segments), "gaps": gaps})

    def keep(self, mark: str, job: str, audio_digest: str, transcript: Transcript) -> None:
        packed = zlib.compress(transcript.to_json().encode(errors=ENCODING_ERRORS), 1)
        self._run("REPLACE INTO results VALUES (?, ?, ?, ?)", mark, job, audio_digest, packed)

    def assign(self, mark: str, job: str | None) -> None:
        self._run("UPDATE results SET job = ? WHERE mark = ?", job, mark)

    def writer_of(self, path: Path) -> str | None:
        """The job that wrote this file, if it still holds nothing but a beginning of what that job wrote."""
        name = _name(path)
        if not (found := self._run("SELECT job FROM files WHERE name = ?", name)):
            return None
        with self._explained(), path.open("rb") as file:
            query = "SELECT data FROM writes WHERE name = ? ORDER BY rowid"
            for (data,) in self._database.execute(query, [name]):
                if not data.startswith(file.read(len(data))):
                    return None
            return None if file.read(1) else found[0][0]

    @contextmanager
    def emptying(self, path: Path, job: str) -> Iterator[None]:
        """Around the creation of a file. Whenever a kill comes, `writer_of` is right about it."""
        name = _name(path)
        self._run("INSERT OR IGNORE INTO files VALUES (?, ?)", name, job)
        yield
        self._run("DELETE FROM writes WHERE name = ?", name)
        self._run("UPDATE files SET job = ? WHERE name = ?", job, name)

    def announce(self, name: bytes, data: bytes) -> None:
        self._run("INSERT INTO writes VALUES (?, ?)", name, data)

    def release(self, job: str) -> None:
        """The job's files are complete, and from now on are protected like any others."""
        self._run("DELETE FROM files WHERE job = ?", job)

    def close(self) -> None:
        """The journal is removed if no unfinished file is left in it."""
        try:
            with suppress(FangyanError):  # Such as a full disk, which the run has already reported.
                if not self._run("SELECT 1 FROM files LIMIT 1"):
                    self._run("PRAGMA journal_mode = OFF")  # Removes the log, and keeps the lock.
                    if os.name == "nt":  # Windows deletes no open file.
                        self._database.close()
                    self.path.unlink(missing_ok=True)
        finally:
            self._database.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._explained():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = error.sqlite_errorcode & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise UsageError(self._busy) from None
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise UsageError(f"{self.path} is damaged. Delete it to start again.") from error
            raise FangyanError(f"Cannot keep this run's progress in {self.path}: {error}.") from error


class JournalledSink:
    """A file whose text goes to the journal first, so that a write cut short is still known as the job's."""

    def __init__(self, path: Path, replace: bool, journal: Journal, job: str) -> None:
        self._path, self._journal, self._job = path, journal, job
        self._file = FileSink(path, replace)
        self._name = b""

    def write(self, text: str) -> None:
        if not self._name:
            with self._journal.emptying(self._path, self._job):
                self._file.write("")
            self._name = _name(self._path)
        if text:
            self._journal.announce(self._name, text.encode("utf-8", ENCODING_ERRORS))
            self._file.write(text)

    def close(self) -> None:
        self._file.close()


def _name(path: Path) -> bytes:
    return os.fsencode(path.resolve().name)
