"""Running `transcribe` or `identify`, and delivering the results."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

import typer

from fangyan.cli.options import tell
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.jobs.engine import Engine, EngineName, LocalEngine
from fangyan.jobs.job import Job
from fangyan.jobs.task import Task
from fangyan.results import Segment


def name_missing_labels(model: str, dialects: Collection[str]) -> None:
    if missing := [label for label in CHALLENGE_LABELS if label not in dialects]:
        tell(f"{model} can never give these labels: {', '.join(missing)}.")


@contextmanager
def started(name: EngineName, task: Task, workers: int | None) -> Iterator[Engine]:
    if name == "local":
        if workers is not None:
            raise UsageError("--workers needs --engine ray. In one process, use --threads.")
        yield LocalEngine(task)
        return
    from fangyan.jobs.cluster import THREADS, connected

    with connected(workers and workers * (task.threads or THREADS)):
        from fangyan.jobs.ray_engine import RayEngine

        yield RayEngine(task, workers)


def write_results(job: Job, engine: Engine, quiet: bool) -> None:
    """Write each result as it comes, and exit with status 1 if any clip failed."""
    from fangyan.cli.progress import ProgressBar

    job.begin(engine)
    destination, clip_count, failures = job.destination, len(job.clips), 0
    if job.kept:
        tell(f"Resuming: {len(job.kept)} of {clip_count} clips are already done.")
    with (
        ProgressBar(clip_count, quiet) as bar,
        closing(
            destination.writer(bar.sharing(destination.stdout), job.open_file, engine.dialects)
        ) as writer,
        closing(job.results(engine)) as results,
    ):
        for clip, result in results:
            if isinstance(result, Segment):
                writer.add_segment(clip, result)
                if clip.key not in job.kept:
                    bar.reach(clip, result)
                continue
            writer.finish_clip(result)
            bar.finish_clip()
            if result.error is not None:
                failures += 1
                with bar.hidden():
                    tell(f"{clip.key}: {result.error}")
    can_retry = job.finish(failures)
    if failures:
        if clip_count > 1:
            advice = " The same command will try only those again." if can_retry else ""
            tell(f"{failures} of {clip_count} clips failed.{advice}")
        raise typer.Exit(1)
