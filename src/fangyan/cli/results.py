"""Delivering the results of `transcribe` and `identify`."""

from collections.abc import Collection, Iterable
from contextlib import closing

import typer

from fangyan.cli.options import tell
from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.output.destination import Destination
from fangyan.results import Segment, Transcript


def name_missing_labels(model: str, dialects: Collection[str]) -> None:
    if missing := [label for label in CHALLENGE_LABELS if label not in dialects]:
        tell(f"{model} can never give these labels: {', '.join(missing)}.")


def write_results(
    results: Iterable[tuple[Clip, Segment | Transcript]],
    destination: Destination,
    dialects: Collection[str],
    clip_count: int,
    quiet: bool,
) -> None:
    """Write each result as it comes, and exit with status 1 if any clip failed."""
    from fangyan.cli.progress import ProgressBar

    failures = 0
    with ProgressBar(clip_count, quiet) as bar, closing(destination.writer(bar.stdout(), dialects)) as writer:
        for clip, result in results:
            if isinstance(result, Segment):
                writer.add_segment(clip, result)
                bar.reach(clip, result)
                continue
            writer.finish_clip(result)
            bar.finish_clip()
            if result.error is not None:
                failures += 1
                with bar.hidden():
                    tell(f"{clip.key}: {result.error}")
    if failures:
        if clip_count > 1:
            tell(f"{failures} of {clip_count} clips failed.")
        raise typer.Exit(1)
