"""One run of a command, which takes up what earlier runs left.

A resumed run writes its output again from the top, and takes finished work from the journal instead of the
model. So the writers know nothing of resuming, and a torn line needs no repair.
"""

import logging
from collections.abc import Collection, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.files import is_stream
from fangyan.jobs.earlier import EarlierRows, is_newer, is_partial_file
from fangyan.jobs.executor import Executor, Finished
from fangyan.jobs.journal import Journal, journal_path
from fangyan.jobs.kept import JournalledPassages, KeptResults
from fangyan.jobs.outputs import GrowingFile, MergedFile, OutputFile, ReplacedFile
from fangyan.jobs.spec import digest_of
from fangyan.output.destination import Destination, check_apart
from fangyan.output.rows import Layout
from fangyan.output.sink import FileSink, Sink
from fangyan.output.transcript import Transcript
from fangyan.results import Segment

# What is done about output that exists, unless it is the same command's own unfinished work.
Existing = Literal["refuse", "overwrite", "skip"]

_ADVICE = "Pass --skip-existing to keep what is there and do only the rest, or --overwrite to replace it."


class _Place(NamedTuple):
    group: Path  # The path that the file's journal is named after.
    layout: Layout | None


class Job:
    """Enter it before a model is loaded. Call `begin` once one is, and `finish` after the last result."""

    def __init__(
        self,
        destinations: Sequence[Destination],
        clips: Sequence[Clip],
        inputs: Sequence[Path],
        existing: Existing,
    ) -> None:
        self.destinations, self._inputs, self._existing = destinations, inputs, existing
        self._all_clips = clips
        self.clips = clips  # Without those that are skipped.
        self._resources = ExitStack()
        self._journals: dict[Path, Journal] = {}  # By the path that each is named after.
        self._places: dict[Path, _Place] = {}
        self._done: dict[Path, set[str]] = {}  # When skipping, the keys that each file of rows has.
        self._unsure: dict[str, Clip] = {}  # Skipped, though their results may be those of other audio.
        self._outputs: dict[Path, OutputFile] = {}
        self._ids: list[str] = []
        self._main: Journal | None = None  # Holds the results. None if no file is written.
        self._kept: KeptResults | None = None

    @property
    def skipped(self) -> int:
        return len(self._all_clips) - len(self.clips)

    @property
    def kept(self) -> Collection[str]:
        """The keys whose results an earlier run finished, and which are written again."""
        return self._kept.keys if self._kept else ()

    @property
    def has_passages(self) -> bool:
        """Whether an earlier run of this job stopped within a long recording."""
        return self._main is not None and self._ids[0] in self._main.jobs_with_passages()

    @property
    def spared(self) -> dict[Path, int]:
        """For each file that kept earlier results of clips that failed this time, their number."""
        return {path: output.spared for path, output in self._outputs.items() if output.spared}

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left for any model to do. A submission's files depend on the model."""
        return not self.clips and not any(each.format.is_submission for each in self.destinations)

    def __enter__(self) -> Job:
        """Refuses what can be refused without knowing the model, and creates nothing."""
        check_apart(self.destinations)
        self._find_places(dialects=())
        with self._resources:
            for group in {place.group for place in self._places.values()}:
                if journal_path(group).exists():
                    self._journal(group)
            for path, place in self._places.items():
                if self._existing == "refuse" and place.group not in self._journals and path.exists():
                    raise UsageError(f"{path} exists. {_ADVICE}")
            if self._existing == "skip":
                if not self._places:
                    raise UsageError("--skip-existing looks for results in files. Name one with -o.")
                self._skip_done()
                self._mention_unsure()
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def begin(self, executor: Executor) -> None:
        self._find_places(executor.dialects)
        if not self._places:
            return
        self._main, *_ = [self._journal(place.group) for place in self._places.values()]
        if self._existing == "skip":
            self._skip_done()
        formats = [destination.format.name for destination in self.destinations]
        inputs = [str(path.resolve()) for path in self._inputs]
        fingerprints = executor.fingerprint.split()
        self._ids = [digest_of(fingerprint, *formats, inputs) for fingerprint in fingerprints]
        present = [path for path in self._places if path.exists()]
        if self._existing == "refuse":
            for path in present:
                self._require_own(path)
        self._kept = KeptResults(self._main, self.clips, fingerprints, self._ids)
        if self._existing != "skip":
            self._settle_lost_rows(self._kept, is_in_output=bool(present))
        self._kept.adopt()
        self._outputs = {path: self._output(path) for path in self._places}

    def results(self, executor: Executor) -> Generator[tuple[Clip, Segment | Transcript]]:
        """In input order. A result is in the journal before anybody sees it."""
        kept = self._kept
        rest = [clip for clip in self.clips if clip.key not in self.kept]
        digests = kept is not None or any(each.format.layout == "transcripts" for each in self.destinations)
        with closing(executor.run(rest, digests)) as fresh:
            for clip in self.clips:
                if kept and clip.key in kept.keys:
                    transcript = kept.transcript(clip)
                    yield from ((clip, segment) for segment in transcript.segments)
                else:
                    while not isinstance(result := next(fresh), Finished):
                        yield clip, result
                    transcript = replace(result.transcript, audio_sha256=result.audio_digest)
                    if kept and result.audio_digest and transcript.error is None:
                        kept.keep(clip, result.audio_digest, transcript)
                yield clip, transcript

    def passages(self, clip: Clip, audio_digest: str) -> JournalledPassages | None:
        return self._kept.passages(clip, audio_digest) if self._kept else None

    def open_file(self, path: Path) -> Sink:
        return self._outputs.get(path) or FileSink(path, replace=True)

    def end_clip(self, clip: Clip, transcript: Transcript) -> None:
        """Call this once every writer has had the clip's transcript."""
        for destination in self.destinations:
            for path in destination.files_of(clip):
                if output := self._outputs.get(path):
                    output.end_clip(transcript)

    def finish(self, failures: int) -> bool:
        """Whether the job stays open, so that running it again does only the failed clips."""
        for output in self._outputs.values():
            output.commit()
        if self._existing != "skip":
            self._remove_renamed_files()
        if failures and self._main and (self._existing == "skip" or self._main.has_results()):
            return True
        for group, journal in self._journals.items():
            planned = [path for path, place in self._places.items() if place.group == group]
            journal.release([*planned, *self._unplanned_files(journal)])
        return False

    def _find_places(self, dialects: Collection[str]) -> None:
        """Without pipes and devices, which cannot be written again."""
        for destination in self.destinations:
            if self._existing == "skip":
                destination.follow_existing_layout()
            for path, group in destination.files(dialects).items():
                if not is_stream(path):
                    self._places[path] = _Place(group, destination.layout)

    def _journal(self, group: Path) -> Journal:
        if group not in self._journals:
            self._journals[group] = self._resources.enter_context(closing(Journal(group)))
        return self._journals[group]

    def _skip_done(self) -> None:
        self.clips = [
            clip
            for clip in self._all_clips
            if not all(
                self._has_result(path, clip)
                for destination in self.destinations
                for path in destination.files_of(clip)
                if path in self._places
            )
        ]

    def _has_result(self, path: Path, clip: Clip) -> bool:
        group, layout = self._places[path]
        if layout is None:
            is_done = path.exists() and not is_partial_file(path, self._journals.get(group))
            if is_done and is_newer(clip, path):
                self._unsure[clip.key] = clip
            return is_done
        return clip.key in self._done_keys(path, layout)

    def _done_keys(self, path: Path, layout: Layout) -> set[str]:
        if path not in self._done:
            journal = self._journals.get(self._places[path].group)
            self._done[path], unsure = EarlierRows(path, layout, journal).done(self._all_clips)
            self._unsure |= {clip.key: clip for clip in unsure}
        return self._done[path]

    def _mention_unsure(self) -> None:
        if self._unsure:
            logging.getLogger(__name__).warning(
                "%d of the recordings that have results may be new or changed since, such as %s. "
                "Remove a recording's result to have it done again.",
                len(self._unsure),
                next(iter(self._unsure.values())).audio,
            )

    def _output(self, path: Path) -> OutputFile:
        group, layout = self._places[path]
        journal, job = self._journals[group], self._ids[0]
        if not path.exists():
            return GrowingFile(path, self._existing == "overwrite", journal, job)
        if self._existing == "refuse" or (layout is None and is_partial_file(path, journal)):
            return GrowingFile(path, True, journal, job)
        if layout is None and self._existing == "skip":
            return OutputFile()
        if not path.stat().st_size:
            return GrowingFile(path, True, journal, job)
        if layout is None:
            return ReplacedFile(path, journal)
        done = self._done_keys(path, layout) if self._existing == "skip" else None
        merged = MergedFile(EarlierRows(path, layout, journal), journal, job, done)
        self._resources.callback(merged.discard)
        return merged

    def _require_own(self, path: Path) -> None:
        writer = self._journals[self._places[path].group].writer_of(path)
        if writer is None:
            raise UsageError(f"{path} exists. {_ADVICE}")
        if writer not in self._ids:
            raise UsageError(
                f"{path} is from an unfinished run with other inputs, options, hotwords or model files. "
                f"Repeat that run's command to finish it. {_ADVICE.replace('Pass', 'Or pass')}"
            )

    def _settle_lost_rows(self, kept: KeptResults, is_in_output: bool) -> None:
        """Without --overwrite, resuming never takes a finished row out of the output."""
        if (cause := kept.loss()) and is_in_output and self._existing == "refuse":
            raise UsageError(
                f"The unfinished run cannot be resumed as it was: {cause}. Pass --skip-existing to keep its "
                "results and do the rest, or --overwrite to write the output for the inputs as they are now. "
                "Unchanged clips will not be done again."
            )
        if cause:
            for journal in self._journals.values():
                journal.forget(self._unplanned_files(journal))
            kept.disown_lost()

    def _remove_renamed_files(self) -> None:
        """A clip whose key has changed now has a file of another name, so its old one only repeats that."""
        stems = {clip.audio.stem for clip in self.clips if clip.audio}
        for journal in self._journals.values():
            for path in self._unplanned_files(journal):
                is_unedited = path.is_file() and journal.writer_of(path)
                # A partial file may instead be all that is left of a damaged recording.
                if is_unedited and (path.stem in stems or not is_partial_file(path, journal)):
                    path.unlink()

    def _unplanned_files(self, journal: Journal) -> list[Path]:
        planned = {path.resolve() for path in self._places}
        return [path for path, job in journal.files().items() if job in self._ids and path not in planned]
