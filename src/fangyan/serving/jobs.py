"""Uploads on their way through the pipeline, and the order in which they take turns."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import BinaryIO

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.features import HOP
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, ModelError
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.options import Options
from fangyan.recognition.pipeline import BATCHES_AHEAD, Pipeline, Step
from fangyan.recognition.reading import source_blocks
from fangyan.results import Transcript
from fangyan.runtime.placement import Placement
from fangyan.serving.refusals import Refusal

_SHARE_SAMPLES = 25 * SAMPLE_RATE  # Of a recording, read at a time.
_BRIEF_SAMPLES = 5 * SAMPLE_RATE  # While live streams wait for the model.


def too_long(minutes: float) -> Refusal:
    return Refusal(
        413, "audio_too_long", f"The recording is longer than the limit of {minutes:g} minutes.", "file"
    )


def hung_up() -> Refusal:
    return Refusal(499, "hung_up", "The caller hung up.")  # Seen only in the metrics.


class Job:
    """One upload. Once `outcome` is settled, its file is no longer touched."""

    def __init__(
        self, pipeline: Pipeline, file: BinaryIO, key: str, options: Options, minutes: float
    ) -> None:
        self.pipeline, self.options, self._minutes = pipeline, options, minutes
        self.clip = Clip(key)
        self.outcome: Future[Transcript | Refusal] = Future()
        self.outcome.set_running_or_notify_cancel()  # Only the model's thread may end it.
        self.abandoned = False  # The caller has hung up.
        self.is_read = False
        self.notes: list[str] = []  # What the caller should know was not read.
        self._blocks = source_blocks(file, options, name=key, tell=self.notes.append)
        self._draft, self._cutter = pipeline.begin(self.clip, self._blocks, options)
        self._stretches = self._cutter.paced()

    def read(self, samples: int) -> list[Step]:
        """The steps in about so much more of the recording."""
        if self.abandoned:
            raise hung_up()
        steps: list[Step] = []
        until = self._cutter.samples + samples
        for stretch in self._stretches:
            # A header may state no length, or a false one.
            if self._cutter.samples > self._minutes * 60 * SAMPLE_RATE:
                raise too_long(self._minutes)
            if stretch:
                steps.append((self._draft, stretch))
            elif self._cutter.samples >= until:
                return steps
        if self._cutter.error:
            raise AudioError(self._cutter.error)
        self.is_read = True
        return [*steps, (self._draft, self._cutter)]

    def finish(self, result: Transcript | Exception) -> None:
        self._blocks.close()
        if isinstance(result, Transcript) and result.error:
            result = ModelError(result.error)
        # Not raised again: a traceback would tie a whole lot's samples into a cycle, which is freed late.
        self.outcome.set_result(
            result if isinstance(result, Transcript) else Refusal.of(result).with_traceback(None)
        )


class Lot:
    """The steps that the model takes in one turn."""

    def __init__(self, placement: Placement, brief: bool) -> None:
        self._placement, self._brief = placement, brief
        self.shares: dict[Job, list[Step]] = {}
        self._clips = self._samples = 0

    def add(self, job: Job) -> None:
        try:
            share = job.read(_BRIEF_SAMPLES if self._brief else _SHARE_SAMPLES)
        except Exception as error:  # One bad file must not cost the others their results.
            job.finish(error)
            self.shares[job] = []
            return
        self.shares.setdefault(job, []).extend(share)
        lengths = [len(step.samples) for _, step in share if isinstance(step, Stretch)]
        self._clips += max(1, len(lengths))  # Silence counts too, so that a turn always ends.
        self._samples += sum(lengths)

    def fills(self, batches: int) -> bool:
        if self._brief:
            return self._samples >= _BRIEF_SAMPLES or self._clips >= self._placement.batch_clips
        frames = self._samples // HOP
        return frames >= batches * self._placement.batch_frames or (
            self._clips >= batches * self._placement.batch_clips
        )

    def settle(self) -> None:
        first = next(iter(self.shares))
        owners = {id(job.clip): job for job in self.shares}
        steps = [step for share in self.shares.values() for step in share]
        try:
            for clip, result in first.pipeline.settle(steps, first.options):
                if isinstance(result, Transcript):
                    owners[id(clip)].finish(result)
        except Exception as error:  # Such as running out of memory. Later requests may well succeed.
            for job in self.shares:
                if not job.outcome.done():
                    job.finish(error)


def take_turn(line: Sequence[Job], placement: Placement, brief: bool) -> list[Job]:
    """Serve the first job in line, and as many with its options as fit. Gives those that were served."""
    lot = Lot(placement, brief)
    for job in line:
        if job.pipeline is line[0].pipeline and job.options == line[0].options:
            lot.add(job)
            if lot.fills(BATCHES_AHEAD):
                break
    # Long recordings may fill up one batch, unless that would keep somebody's answer waiting.
    while len(lot.shares) == len(line) and not lot.fills(1):
        if any(job.is_read or job.outcome.done() for job in line):
            break
        for job in line:
            lot.add(job)
    lot.settle()
    return list(lot.shares)
