"""A progress bar on standard error that shares the terminal with results and messages."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fangyan.corpus.clip import Clip
from fangyan.output.sink import Sink, StreamSink, write_utf8
from fangyan.results import Segment


class ProgressBar:
    """Counts clips, and moves within the current one, whose length is the only one looked up."""

    def __init__(self, clip_count: int, quiet: bool) -> None:
        console = Console(stderr=True)
        self._shown = not quiet and sys.stderr.isatty() and console.is_interactive
        self._bar = Progress(
            TextColumn("{task.fields[finished]}/{task.total}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=clip_count, finished=0)
        self._finished = 0
        self._seconds: float | None = None  # The current clip's length; 0 if it cannot be told.

    def __enter__(self) -> ProgressBar:
        if self._shown:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._bar.stop()

    def reach(self, clip: Clip, segment: Segment) -> None:
        if not self._shown:
            return
        if self._seconds is None:
            self._seconds = _length(clip)
        if self._seconds > 0:
            share = min((segment.end - (clip.start or 0)) / self._seconds, 1)
            self._bar.update(self._task, completed=self._finished + share)

    def finish_clip(self) -> None:
        self._finished += 1
        self._seconds = None
        self._bar.update(self._task, completed=self._finished, finished=self._finished)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar off the screen while whole lines are printed."""
        self.__exit__()
        yield
        self.__enter__()

    def sharing(self, stdout: TextIO) -> Sink:
        """Standard output in UTF-8, kept clear of the bar."""
        write_utf8(stdout)
        sink = StreamSink(stdout)
        return _LinesAboveBar(sink, self) if self._shown and stdout.isatty() else sink


class _LinesAboveBar:
    """Holds back an unfinished line, which the bar would draw over."""

    def __init__(self, sink: Sink, bar: ProgressBar) -> None:
        self._sink = sink
        self._bar = bar
        self._unfinished = ""

    def write(self, text: str) -> None:
        lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
        if newline:
            with self._bar.hidden():
                self._sink.write(lines + newline)

    def close(self) -> None:
        self._sink.close()


def _length(clip: Clip) -> float:
    from fangyan.audio.decode import probe_duration

    end = clip.end or (probe_duration(clip.audio) if clip.audio else None)
    return end - (clip.start or 0) if end else 0
