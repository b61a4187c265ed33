"""Delivering the results of `transcribe` or `identify`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

import typer

from fangyan.cli.options import tell
from fangyan.jobs.executor import Executor
from fangyan.jobs.job import Job
from fangyan.results import Gap, GapCause, Segment

_GAP_MEANINGS: dict[GapCause, str] = {"no-text": "speech", "not-speech": "other loud sound"}


def finish_if_complete(job: Job) -> bool:
    """Whether every clip is skipped, so that no model need be loaded."""
    if job.is_complete:
        _tell_of_skipped(job)
        job.finish(failures=0)
    return job.is_complete


def write_results(job: Job, executor: Executor, quiet: bool, count_gaps: bool = False) -> None:
    """Write each result as it comes, and exit with status 1 if any clip failed."""
    job.begin(executor)
    _tell_of_skipped(job)
    clip_count = len(job.clips)
    if job.kept:
        tell(f"Resuming: {len(job.kept)} of {clip_count} clips are already done.")
    elif job.has_passages:
        tell("Resuming: the finished part of a long recording is not decoded again.")
    failures, gaps = _deliver(job, executor, quiet)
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


def _deliver(job: Job, executor: Executor, quiet: bool) -> tuple[int, list[Gap]]:
    """Gives the number of clips that failed, and the gaps of all the clips."""
    from fangyan.cli.progress import ProgressBar

    failures, gaps = 0, list[Gap]()
    with ProgressBar(len(job.clips), quiet) as bar, ExitStack() as stack:
        writers = [
            stack.enter_context(closing(writer))
            for each in job.destinations
            for writer in each.writers(bar.sharing(each.stdout), job.open_file, executor.dialects)
        ]
        for clip, result in stack.enter_context(closing(job.results(executor))):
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
    jsonl = [each.path or "the output" for each in job.destinations if each.format.layout == "transcripts"]
    where = f"`gaps` in {jsonl[0]}" if jsonl else "`gaps` in JSONL output, such as -o results.jsonl"
    total = "1 gap" if len(gaps) == 1 else f"{len(gaps)} gaps"
    return f"{total} got no text: {' and '.join(counts)}. For their times, see {where}."
