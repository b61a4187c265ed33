"""The hidden file beside an unfinished output: its finished work, and every byte that was written to it.

It is an SQLite database, which gives whole records after a kill and a lock that ends with its process.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fangyan.errors import FangyanError, UsageError
from fangyan.output.sink import ENCODING_ERRORS
from fangyan.output.transcript import Transcript
from fangyan.results import Passage, from_row

# Each step leads from one format to the next, and a new journal takes them all.
# A `job` is the digest of a command, and a `mark` that of a clip with the model and options used on it.
_STEPS = (
    """
    CREATE TABLE results (mark TEXT PRIMARY KEY, job TEXT, audio TEXT, transcript BLOB);
    CREATE TABLE files (name BLOB PRIMARY KEY, job TEXT);
    CREATE TABLE writes (name BLOB, data BLOB);
    CREATE INDEX writes_by_name ON writes (name);
    """,
    """
    CREATE TABLE passages (mark TEXT, place TEXT, job TEXT, passage BLOB, PRIMARY KEY (mark, place));
    ALTER TABLE writes ADD COLUMN succeeded INTEGER NOT NULL DEFAULT 0;
    """,
)
FORMAT = len(_STEPS)


def journal_path(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f".{output.name}.resume")


class Journal:
    """Locked from creation until `close`."""

    def __init__(self, output: Path) -> None:
        self.path = journal_path(output)
        self._busy = f"Another run is writing {output}. Wait for it, or choose another output path."
        self._is_released = False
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
        if not 0 <= stored <= FORMAT:
            raise UsageError(
                f"{self.path} is in format {stored}, and this release reads formats 1 to {FORMAT}. "
                "Finish the run with the release that began it, or delete that file to start again."
            )
        if steps := "".join(_STEPS[stored:]):
            with self._explained():
                self._database.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")

    def results(self) -> dict[str, tuple[str | None, str]]:
        """By mark, each kept row's job and the digest of its audio."""
        return {mark: (job, audio) for mark, job, audio in self._run("SELECT mark, job, audio FROM results")}

    def has_results(self) -> bool:
        return bool(self._run("SELECT 1 FROM results LIMIT 1"))

    def transcript(self, mark: str) -> Transcript:
        [(packed,)] = self._run("SELECT transcript FROM results WHERE mark = ?", mark)
        return _unpack(packed, Transcript)

    def keep(self, mark: str, job: str, audio_digest: str, transcript: Transcript) -> None:
        packed = _pack(transcript.to_json())
        self._run("REPLACE INTO results VALUES (?, ?, ?, ?)", mark, job, audio_digest, packed)

    def assign(self, mark: str, job: str | None) -> None:
        self._run("UPDATE results SET job = ? WHERE mark = ?", job, mark)

    def jobs_with_passages(self) -> set[str]:
        return {job for (job,) in self._run("SELECT DISTINCT job FROM passages")}

    def passage(self, mark: str, place: str) -> Passage | None:
        found = self._run("SELECT passage FROM passages WHERE mark = ? AND place = ?", mark, place)
        return _unpack(found[0][0], Passage) if found else None

    def keep_passage(self, mark: str, place: str, job: str, passage: Passage) -> None:
        packed = _pack(json.dumps(asdict(passage), ensure_ascii=False))
        self._run("REPLACE INTO passages VALUES (?, ?, ?, ?)", mark, place, job, packed)

    def drop_passages(self, mark: str) -> None:
        self._run("DELETE FROM passages WHERE mark = ?", mark)

    def files(self) -> dict[Path, str]:
        """The unfinished files, each with the job that began it."""
        found = self._run("SELECT name, job FROM files")
        return {self.path.with_name(os.fsdecode(name)): job for name, job in found}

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

    def partial_text(self, path: Path) -> bytes:
        """What was written to this file for clips that then failed or were interrupted."""
        query = "SELECT data FROM writes WHERE name = ? AND NOT succeeded ORDER BY rowid"
        return b"".join(data for (data,) in self._run(query, _name(path)))

    @contextmanager
    def emptying(self, path: Path, job: str) -> Iterator[None]:
        """Around the creation of a file. Whenever a kill comes, `writer_of` is right about it."""
        name = _name(path)
        self._run("INSERT OR IGNORE INTO files VALUES (?, ?)", name, job)
        yield
        self._run("DELETE FROM writes WHERE name = ?", name)
        self._run("UPDATE files SET job = ? WHERE name = ?", job, name)

    def announce(self, path: Path, data: bytes) -> int:
        """Note what is about to be written to a file. Gives the write's number."""
        self._run("INSERT INTO writes (name, data) VALUES (?, ?)", _name(path), data)
        return self._run("SELECT last_insert_rowid()")[0][0]

    def confirm(self, path: Path, first_write: int) -> None:
        """The file's writes from that one on are the whole result of a clip."""
        self._run("UPDATE writes SET succeeded = 1 WHERE name = ? AND rowid >= ?", _name(path), first_write)

    def release(self, paths: Iterable[Path]) -> None:
        """A job has ended with these files, and needs its results no more."""
        self.forget(paths)
        self._is_released = True

    def forget(self, paths: Iterable[Path]) -> None:
        """From now on these files are protected like any others."""
        names = [_name(path) for path in paths]
        self._run("BEGIN")
        for name in names:
            self._run("DELETE FROM files WHERE name = ?", name)
            self._run("DELETE FROM writes WHERE name = ?", name)
        self._run("COMMIT")

    def close(self) -> None:
        """The journal is removed if no unfinished work is left in it."""
        try:
            with suppress(FangyanError):  # Such as a full disk, which the run has already reported.
                if self._is_spent():
                    self._run("PRAGMA journal_mode = OFF")  # Removes the log, and keeps the lock.
                    if os.name == "nt":  # Windows deletes no open file.
                        self._database.close()
                    self.path.unlink(missing_ok=True)
        finally:
            self._database.close()

    def _is_spent(self) -> bool:
        if self._database.in_transaction or self._run("SELECT 1 FROM files LIMIT 1"):
            return False
        return self._is_released or not (self.has_results() or self.jobs_with_passages())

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


def _pack(text: str) -> bytes:
    return zlib.compress(text.encode(errors=ENCODING_ERRORS), 1)


def _unpack[Kind](packed: bytes, kind: type[Kind]) -> Kind:
    return from_row(json.loads(zlib.decompress(packed)), kind)


def _name(path: Path) -> bytes:
    return os.fsencode(path.resolve().name)
