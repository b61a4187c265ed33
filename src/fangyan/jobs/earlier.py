"""Which clips already have their results in an output that an earlier run wrote."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.jobs.journal import Journal
from fangyan.models.digests import file_digest
from fangyan.output.rows import Layout, Row, read_rows, written_key
from fangyan.output.transcript import Transcript

Source = tuple[str, float | None, float | None, int | None]  # A real path, and a start, end and channel.


def source_of(item: Row | Clip | Transcript) -> Source | None:
    """What was listened to, which stays the same when a key changes."""
    span = item.span if isinstance(item, Row) else (item.start, item.end, item.channel)
    return (os.path.realpath(item.audio), *span) if item.audio else None


def is_newer(clip: Clip, output: Path) -> bool:
    """Whether the recording was modified after the output: the one sign of a change, without a digest."""
    try:
        return clip.audio is not None and clip.audio.stat().st_mtime_ns > output.stat().st_mtime_ns
    except OSError:
        return False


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

    def done(self, clips: Sequence[Clip]) -> tuple[set[str], list[Clip]]:
        """The keys of the clips that have a result, and those of the clips for which that is in doubt.

        Raises `UsageError` if rows could not be added.
        """
        by_key: dict[str, Row] = {}
        by_audio: dict[Source | None, list[Row]] = defaultdict(list)
        for row in self._results():
            by_key[row.key or ""] = row
            if row.audio:
                by_audio[source_of(row)].append(row)
        done, unsure = set(), []
        digest = cache(_digest)
        for clip in clips:
            named = by_key.get(written_key(clip.key, self.layout))
            # A recording's key changes when another of the same name joins or leaves its folder.
            rows = [*filter(None, [named]), *(by_audio.get(source_of(clip), ()) if by_audio else ())]
            verdicts = {self._is_of(row, clip, digest) for row in rows}
            if verdicts - {False}:
                done.add(clip.key)
                if True not in verdicts:
                    unsure.append(clip)
            elif named:
                raise self._taken_key(named, clip)
        return done, unsure

    def _results(self) -> Iterator[Row]:
        """Without their lines, which may be long."""
        for number, row in enumerate(self.rows(), start=1):
            if row.key is None and row.line.strip():
                raise UsageError(
                    f"Cannot add to {self.path}: line {number} is not a row of the kind that this "
                    "command writes, in UTF-8. Mend that line, or choose another output path."
                )
            if self.is_result(row):
                yield row._replace(line=b"")

    def _is_of(self, row: Row, clip: Clip, digest: Callable[[Path], str | None]) -> bool | None:
        """Whether the row is the result of the clip's audio. None: there is cause for doubt, but no proof."""
        if not clip.audio:
            return True
        new = clip.audio
        if row.audio_sha256:
            # A recording that is gone, or cannot be read, has no better result to come.
            return row.span == (clip.start, clip.end, clip.channel) and digest(new) in (
                None,
                row.audio_sha256,
            )
        if row.audio and os.path.realpath(row.audio) != os.path.realpath(new) and digest(new):
            old = digest(Path(row.audio))
            return None if old is None else old == digest(new)
        return None if is_newer(clip, self.path) else True

    def _taken_key(self, row: Row, clip: Clip) -> UsageError:
        """The row may hold corrections, or be all that is left of its recording, so it is not replaced."""
        if source_of(row) == source_of(clip):
            cause = f"{clip.audio} has changed since it got the row '{clip.key}' in {self.path}"
        elif row.span != (clip.start, clip.end, clip.channel) and row.audio_sha256:
            cause = f"{self.path} has the key '{clip.key}' for another start, end or channel"
        else:
            cause = (
                f"{self.path} has the key '{clip.key}' for {row.audio}, and {clip.audio} is another recording"
            )
        return UsageError(f"{cause}. Remove that row or change its key, or choose another output path.")


def _digest(audio: Path) -> str | None:
    """It is remembered, so that a nightly run does not read its whole archive."""
    try:
        return file_digest(audio) if audio.is_file() else None  # Hashing a pipe would use it up.
    except OSError:
        return None
