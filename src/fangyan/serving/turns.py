"""Uploads on their way through the pipeline, and the order in which they take turns."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import BinaryIO

from fangyan.audio import SAMPLE_RATE
from fangyan.corpus.clip import Clip
from fangyan.errors import AudioError, ModelError
from fangyan.options import Options
from fangyan.output.transcript import Transcript
from fangyan.recognition.pipeline import BATCHES_AHEAD, Pipeline, ReadAhead, Step
from fangyan.recognition.reading import source_blocks
from fangyan.runtime.placement import Placement
from fangyan.serving.errors import ApiError

_SHARE_SAMPLES = 25 * SAMPLE_RATE  # Of a recording, read at a time.
_BRIEF_SAMPLES = 5 * SAMPLE_RATE  # While live streams wait for the model.


def too_long(minutes: float) -> ApiError:
    return ApiError(
        413, "audio_too_long", f"The recording is longer than the limit of {minutes:g} minutes.", "file"
    )


def hung_up() -> ApiError:
    return ApiError(499, "hung_up", "The caller hung up.")  # Seen only in the metrics.


class PendingUpload:
    """One upload. Once `outcome` is settled, its file is no longer touched."""

    def __init__(
        self, pipeline: Pipeline, file: BinaryIO, key: str, options: Options, minutes: float
    ) -> None:
        self.pipeline, self.options, self._minutes = pipeline, options, minutes
        self.clip = Clip(key)
        self.outcome: Future[Transcript | ApiError] = Future()
        self.outcome.set_running_or_notify_cancel()  # Only the model's thread may end it.
        self.abandoned = False  # The caller has hung up.
        self.is_read = False
        self.notes: list[str] = []  # What the caller should know was not read.
        self._blocks = source_blocks(file, options, name=key, tell=self.notes.append)
        self._builder, self._segmenter = pipeline.begin(self.clip, self._blocks, options)
        self._segments = self._segmenter.paced()

    def read(self, samples: int) -> list[Step]:
        """The steps in about so much more of the recording."""
        if self.abandoned:
            raise hung_up()
        steps: list[Step] = []
        until = self._segmenter.samples + samples
        for segment in self._segments:
            # A header may state no length, or a false one.
            if self._segmenter.samples > self._minutes * 60 * SAMPLE_RATE:
                raise too_long(self._minutes)
            if segment:
                steps.append((self._builder, segment))
            elif self._segmenter.samples >= until:
                return steps
        if self._segmenter.error:
            raise AudioError(self._segmenter.error)
        self.is_read = True
        return [*steps, (self._builder, self._segmenter)]

    def finish(self, result: Transcript | Exception) -> None:
        self._blocks.close()
        if isinstance(result, Transcript) and result.error:
            result = ModelError(result.error)
        # Not raised again: a traceback would tie a whole batch's samples into a cycle, which is freed late.
        self.outcome.set_result(
            result if isinstance(result, Transcript) else ApiError.of(result).with_traceback(None)
        )


def take_turn(line: Sequence[PendingUpload], placement: Placement, brief: bool) -> list[PendingUpload]:
    """Serve the first upload in line, and as many with its options as fit. Gives those that were served."""
    ahead, first, served = ReadAhead(placement), line[0], dict[int, PendingUpload]()

    def read(upload: PendingUpload) -> None:
        served[id(upload.clip)] = upload
        try:
            ahead.add(upload.read(_BRIEF_SAMPLES if brief else _SHARE_SAMPLES))
        except Exception as error:  # One bad file must not cost the others their results.
            upload.finish(error)
            ahead.steps = [step for step in ahead.steps if step[0].clip is not upload.clip]

    def fills(batches: int) -> bool:
        return ahead.samples >= _BRIEF_SAMPLES or ahead.fills(1) if brief else ahead.fills(batches)

    for upload in line:
        if upload.pipeline is first.pipeline and upload.options == first.options:
            read(upload)
            if fills(BATCHES_AHEAD):
                break
    # Long recordings may fill up one batch, unless that would keep somebody's answer waiting.
    while len(served) == len(line) and not (
        fills(1) or any(each.is_read or each.outcome.done() for each in line)
    ):
        for upload in line:
            read(upload)
    try:
        for clip, result in first.pipeline.decode_batch(ahead.steps, first.options):
            if isinstance(result, Transcript):
                served[id(clip)].finish(result)
    except Exception as error:  # Later requests may well succeed.
        for upload in served.values():
            if not upload.outcome.done():
                upload.finish(error)
    return list(served.values())
