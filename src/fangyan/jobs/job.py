"""One run of a command, which takes up what an unfinished run of the same command left.

A resumed run writes its output again from the top, and takes finished rows from the journal instead of the
model. So the writers know nothing of resuming, and a torn line needs no repair.
"""

from collections.abc import Collection, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.files import check_output
from fangyan.jobs.engine import AudioDigests, Engine, Finished
from fangyan.jobs.journal import Journal, JournalledSink, journal_path
from fangyan.jobs.task import digest_of
from fangyan.output.destination import Destination
from fangyan.output.sink import FileSink, Sink
from fangyan.results import Segment, Transcript


class Job:
    """Enter it before a model is loaded. Call `begin` once one is, and `finish` after the last result."""

    def __init__(
        self, destination: Destination, clips: Sequence[Clip], inputs: Sequence[Path], overwrite: bool
    ) -> None:
        self.destination, self.clips, self._inputs, self._overwrite = destination, clips, inputs, overwrite
        self._locks = ExitStack()
        self._journals: dict[Path, Journal] = {}  # By the output that each is named after.
        self._journal_of_file: dict[Path, Journal] = {}
        self._main: Journal | None = None  # Holds the rows. None if no file is written.
        self._own_files: set[Path] = set()
        self._fingerprint = self._id = ""
        self.kept: set[str] = set()  # The keys whose rows an earlier run finished.

    def __enter__(self) -> "Job":
        """Refuses what can be refused without knowing the model, and creates nothing."""
        files = self._files(dialects=())
        unfinished = {output for output in set(files.values()) if journal_path(output).exists()}
        for path, output in files.items():
            if output not in unfinished:
                check_output(path, [], self._overwrite)
        for output in unfinished:
            self._journal(output)
        return self

    def __exit__(self, *exception: object) -> None:
        self._locks.close()

    def begin(self, engine: Engine) -> None:
        files = self._files(engine.dialects)
        self._journal_of_file = {path: self._journal(output) for path, output in files.items()}
        if not files:
            return
        self._main = next(iter(self._journal_of_file.values()))
        self._fingerprint = engine.fingerprint
        inputs = [str(path.resolve()) for path in self._inputs]
        self._id = digest_of(self._fingerprint, self.destination.format, inputs)
        if not self._overwrite:
            for path in filter(Path.exists, files):
                self._require_own(path)
                self._own_files.add(path)
        self._find_kept(self._main)

    def results(self, engine: Engine) -> Generator[tuple[Clip, Segment | Transcript]]:
        """In input order. A row is in the journal before anybody sees it."""
        rest = [clip for clip in self.clips if clip.key not in self.kept]
        with closing(engine.run(rest, digests=self._main is not None)) as fresh:
            for clip in self.clips:
                if self._main and clip.key in self.kept:
                    transcript = replace(self._main.transcript(self._mark(clip)), audio=str(clip.audio))
                    yield from ((clip, segment) for segment in transcript.segments)
                else:
                    while not isinstance(result := next(fresh), Finished):
                        yield clip, result
                    transcript = result.transcript
                    if self._main and result.audio_digest and transcript.error is None:
                        self._main.keep(self._mark(clip), self._id, result.audio_digest, transcript)
                yield clip, transcript

    def open_file(self, path: Path) -> Sink:
        if journal := self._journal_of_file.get(path):
            return JournalledSink(path, self._overwrite or path in self._own_files, journal, self._id)
        return FileSink(path, replace=True)

    def finish(self, failures: int) -> bool:
        """Whether the job stays open, so that running it again does only the failed clips."""
        if failures and self._main and self._main.has_results():
            return True
        for journal in self._journals.values():
            journal.release(self._id)
        return False

    def _files(self, dialects: Collection[str]) -> dict[Path, Path]:
        """Without pipes and devices, which cannot be written again."""
        files = self.destination.files(dialects)
        return {path: output for path, output in files.items() if path.is_file() or not path.exists()}

    def _journal(self, output: Path) -> Journal:
        if output not in self._journals:
            self._journals[output] = Journal(output)
            self._locks.callback(self._journals[output].close)
        return self._journals[output]

    def _require_own(self, path: Path) -> None:
        writer = self._journal_of_file[path].writer_of(path)
        if writer is None:
            check_output(path, [], overwrite=False)
        if writer != self._id:
            raise UsageError(
                f"{path} is from an unfinished run with other inputs, options, hotwords or model files. "
                "Repeat that run's command to finish it, or pass --overwrite to replace it."
            )

    def _find_kept(self, journal: Journal) -> None:
        if not (stored := journal.results()):
            return
        digests, adopted, changed = AudioDigests(), [], []
        for clip in self.clips:
            if (mark := self._mark(clip)) not in stored:
                continue
            job, audio_digest = stored[mark]
            if audio_digest == digests.of(clip):
                self.kept.add(clip.key)
                del stored[mark]
                adopted += [mark] if job != self._id else []
            elif job == self._id:
                changed.append(clip)
        # Without --overwrite, resuming never takes a finished row out of the output.
        lost = [mark for mark, (job, _) in stored.items() if job == self._id]
        if lost and self._own_files:
            cause = (
                f"the audio of {changed[0].key} has changed or cannot be read"
                if changed
                else f"the clip {journal.transcript(lost[0]).key} is no longer among the inputs"
            )
            raise UsageError(
                f"The unfinished run cannot be resumed as it was: {cause}. Pass --overwrite to write the "
                "output for the inputs as they are now. Unchanged clips will not be done again."
            )
        for mark in lost:
            journal.assign(mark, None)
        for mark in adopted:
            journal.assign(mark, self._id)

    def _mark(self, clip: Clip) -> str:
        """Without the path, which may be spelt otherwise next time: a recording is known by its bytes."""
        return digest_of(self._fingerprint, clip.key, clip.start, clip.end, clip.channel)
