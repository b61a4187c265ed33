"""Running `transcribe` or `identify`: the options that they share, and the steps from inputs to a job."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from fangyan.cli.options import tell
from fangyan.cli.results import finish_if_complete, write_results
from fangyan.corpus.clip import Clip
from fangyan.corpus.inputs import collect_clips
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import AudioError, UsageError
from fangyan.identification.stored import identifier_files
from fangyan.jobs.cluster import THREADS, connected
from fangyan.jobs.executor import Executor, ExecutorName, LocalExecutor
from fangyan.jobs.job import Existing, Job
from fangyan.jobs.spec import JobSpec
from fangyan.models.catalogue import Entry
from fangyan.models.download import cached_folder, resolve
from fangyan.options import option
from fangyan.output.destination import Destination
from fangyan.output.formats import FORMATS
from fangyan.output.style import LineOptions, Style
from fangyan.output.targets import Target, choose_targets


@dataclass(frozen=True)
class RunOptions(LineOptions):
    format: tuple[str, ...] = option(
        (), "Files", "By default, as -o's extension says, or text.", f"[{'|'.join(FORMATS)}]"
    )
    output: tuple[str, ...] = option(
        (), "Files", "A file, or a folder for several. Repeat it for several formats.", "PATH"
    )
    overwrite: bool = option(False, "Files", "Replace existing output.")
    skip_existing: bool = option(
        False, "Files", "Keep the results that the output has, and do only the rest."
    )
    encoding: str = option("utf-8", "Files", "The encoding of lists other than JSON, such as gb18030.")
    tier: str | None = option(None, "Files", "The tiers or the column that hold a manifest's text.", "NAME")
    quiet: bool = option(False, "Files", "Show no progress.")
    engine: ExecutorName = option(
        "local", "Loading", "Run here, or on Ray: on RAY_ADDRESS, else on this machine."
    )
    workers: int | None = option(None, "Loading", "With --engine ray: by default, as many as fit.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overwrite and self.skip_existing:
            raise UsageError("--overwrite replaces results and --skip-existing keeps them. Pass only one.")
        if self.workers is not None and (self.engine == "local" or self.workers < 1):
            raise UsageError("--workers needs --engine ray, and at least 1. In one process, use --threads.")

    @property
    def existing(self) -> Existing:
        return "overwrite" if self.overwrite else "skip" if self.skip_existing else "refuse"

    @cached_property
    def targets(self) -> list[Target]:
        return choose_targets(self.format, self.output)


def run_job(spec: JobSpec, inputs: Sequence[Path], run: RunOptions, hotwords: Path | None = None) -> None:
    clips = collect_clips(inputs, encoding=run.encoding, tier=run.tier)
    read = [*inputs, *identifier_files(spec.identifiers), *filter(None, [hotwords])]
    # A folder or list gives keyed lines even if it holds one clip, so that scripts see one layout.
    style = Style(spec.dialects_only, keyed=[clip.audio for clip in clips] != read[:1], subtitles=run)
    destinations = [Destination(target, clips, read, style) for target in run.targets]
    options = replace(spec.options, challenge=any(each.format.is_submission for each in destinations))
    spec = replace(spec, options=options, outputs=tuple(each.path for each in destinations if each.path))
    with Job(destinations, clips, inputs, run.existing) as job:
        if finish_if_complete(job):
            return
        if (
            run.engine == "local" and not spec.dialects_only
        ):  # A cluster may have files that this machine lacks.
            require_audio_before_download(spec.models[0], clips)
        with _started(spec, run, job) as executor:
            _compare_labels(spec, executor)
            write_results(job, executor, run.quiet, count_gaps=not spec.dialects_only)


@contextmanager
def _started(spec: JobSpec, run: RunOptions, job: Job) -> Iterator[Executor]:
    if run.engine == "local":
        yield LocalExecutor(spec, job.passages)
        return
    with connected(run.workers and run.workers * (spec.loading.threads or THREADS)):
        from fangyan.jobs.ray_executor import RayExecutor  # Ray reads its settings as it is imported.

        yield RayExecutor(spec, run.workers)


def require_audio_before_download(model: str, clips: Sequence[Clip]) -> None:
    if any(clip.audio and os.access(clip.audio, os.F_OK) for clip in clips):
        return
    if isinstance(source := resolve(model), Entry) and not cached_folder(source):
        others = ", nor does any other of the recordings" if len(clips) > 1 else ""
        raise AudioError(f"{clips[0].audio} does not exist{others}, so {source.name} was not downloaded.")


def _compare_labels(spec: JobSpec, executor: Executor) -> None:
    """Say which of the labels that are looked for can never be given."""
    wanted: Collection[str] = spec.options.with_preset().labels
    name = "+".join(map(str, spec.identifiers)) or executor.name
    if spec.options.challenge and set(executor.dialects).isdisjoint(wanted):
        if spec.dialects_only:
            raise UsageError(
                f"{name} gives none of the challenge's labels, only {', '.join(executor.dialects)}."
            )
        tell(f"{name} gives none of the challenge's dialect labels, so lid.jsonl is not written.")
    elif missing := [
        each
        for each in wanted or (CHALLENGE_LABELS if spec.dialects_only else ())
        if each not in executor.dialects
    ]:
        tell(f"{name} can never give these labels: {', '.join(missing)}.")
