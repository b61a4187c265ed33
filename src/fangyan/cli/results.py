"""Running `transcribe` or `identify`, and delivering the results."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import typer

from fangyan.cli.options import tell
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.jobs.engine import Engine, EngineName, LocalEngine
from fangyan.jobs.job import Job
from fangyan.jobs.task import Task
from fangyan.results import Gap, GapCause, Segment

_GAP_MEANINGS: dict[GapCause, str] = {"no-text": "speech", "not-speech": "other loud sound"}


def name_missing_labels(model: str, dialects: Collection[str]) -> None:
    if missing := [label for label in CHALLENGE_LABELS if label not in dialects]:
        tell(f"{model} can never give these labels: {', '.join(missing)}.")


@contextmanager
def started(name: EngineName, task: Task, workers: int | None, job: Job) -> Iterator[Engine]:
    if name == "local":
        if workers is not None:
            raise UsageError("--workers needs --engine ray. In one process, use --threads.")
        yield LocalEngine(task, job.passages)
        return
    from fangyan.jobs.cluster import THREADS, connected

    with connected(workers and workers * (task.threads or THREADS)):
        from fangyan.jobs.ray_engine import RayEngine

        yield RayEngine(task, workers)


def finish_if_complete(job: Job) -> bool:
    """Whether every clip is skipped, so that no model need be loaded."""
    if job.is_complete:
        _tell_of_skipped(job)
        job.finish(failures=0)
    return job.is_complete


def write_results(job: Job, engine: Engine, quiet: bool, count_gaps: bool = False) -> None:
    """Write each result as it comes, and exit with status 1 if any clip failed."""
    job.begin(engine)
    _tell_of_skipped(job)
    clip_count = len(job.clips)
    if job.kept:
        tell(f"Resuming: {len(job.kept)} of {clip_count} clips are already done.")
    elif job.has_passages:
        tell("Resuming: the finished part of a long recording is not decoded again.")
    failures, gaps = _deliver(job, engine, quiet)
    can_retry = job.finish(failures)
    if gaps and count_gaps:
        tell(_describe_gaps(gaps, job))
    if spared := job.spared:
        place = next(iter(spared)) if len(spared) == 1 else f"{len(spared)} files"
        tell(f"The earlier results of clips that failed this time are kept in {place}.")
    if failures:
        if clip_count > 1:
            advice = " The same command will try only those again." if can_retry else ""
            tell(f"{failures} of {clip_count} clips failed.{advice}")
        raise typer.Exit(1)


def _deliver(job: Job, engine: Engine, quiet: bool) -> tuple[int, list[Gap]]:
    """Gives the number of clips that failed, and the gaps of all the clips."""
    from fangyan.cli.progress import ProgressBar

    failures, gaps = 0, list[Gap]()
    with ProgressBar(len(job.clips), quiet) as bar, ExitStack() as stack:
        writers = [
            stack.enter_context(
                closing(each.writer(bar.sharing(each.stdout), job.open_file, engine.dialects))
            )
            for each in job.destinations
        ]
        for clip, result in stack.enter_context(closing(job.results(engine))):
            if isinstance(result, Segment):
                for writer in writers:
                    writer.add_segment(clip, result)
                if clip.key not in job.kept:
                    bar.reach(clip, result)
                continue
            for writer in writers:
                writer.finish_clip(result)
            job.end_clip(clip, result)
            bar.finish_clip()
            gaps += result.gaps
            if result.error is not None:
                failures += 1
                with bar.hidden():
                    tell(f"{clip.key}: {result.error}")
    return failures, gaps


def _tell_of_skipped(job: Job) -> None:
    if job.skipped:
        tell(f"Skipping {job.skipped} of {job.skipped + len(job.clips)} clips, which already have results.")


def _describe_gaps(gaps: Sequence[Gap], job: Job) -> str:
    counts = []
    for cause, meaning in _GAP_MEANINGS.items():
        if lengths := [gap.end - gap.start for gap in gaps if gap.cause == cause]:
            counts.append(f"{len(lengths)} of {meaning} ({cause}, {sum(lengths):.1f} s)")
    jsonl = [each.path or "the output" for each in job.destinations if each.format == "jsonl"]
    where = f"`gaps` in {jsonl[0]}" if jsonl else "`gaps` in JSONL output, such as -o results.jsonl"
    total = "1 gap" if len(gaps) == 1 else f"{len(gaps)} gaps"
    return f"{total} got no text: {' and '.join(counts)}. For their times, see {where}."
