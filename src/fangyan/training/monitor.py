"""What a run shows of itself: messages and a progress bar on standard error, and TensorBoard logs."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from fangyan.training.validation import Scores

_LINES = 20  # Of progress, where there is no terminal to draw a bar on.
_FORMATS = {"loss": "loss {:.3f}", "cer": "CER {:.2f}", "accuracy": "dialect accuracy {:.1f}"}


class Monitor:
    def __init__(self, shown: bool, quiet: bool) -> None:
        """Only one process of a run is `shown`. A `quiet` one keeps its logs and its messages."""
        self._shown, self._quiet = shown, quiet
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: Progress | None = None
        self._writer: Any = None
        self._steps = 0
        self._recent: list[float] = []
        self._totals: Counter[str] = Counter()

    def say(self, message: str) -> None:
        if self._shown:
            self._console.print(message)

    @contextmanager
    def running(self, logs: Path, first: int, steps: int) -> Iterator[None]:
        self._steps = steps
        with ExitStack() as stack:
            if self._shown:
                from torch.utils.tensorboard import SummaryWriter

                # Steps that a killed run logged after its last checkpoint are logged again.
                self._writer = stack.enter_context(SummaryWriter(str(logs), purge_step=first + 1))
            if self._shown and not self._quiet and sys.stderr.isatty():
                columns = (MofNCompleteColumn(), BarColumn(), TextColumn("{task.description}"))
                bar = Progress(*columns, TimeRemainingColumn(), console=self._console, refresh_per_second=2)
                self._bar = stack.enter_context(bar)
                bar.add_task("", total=steps, completed=first)
            yield

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.count(**{name: time.perf_counter() - start})

    def count(self, **amounts: float) -> None:
        self._totals.update(amounts)

    def speed(self) -> dict[str, float]:
        """Of this process, since it started. Validation and saving are left out."""
        totals = self._totals
        if not totals["audio"]:
            return {}
        busy = totals["waiting"] + totals["learning"]
        return {
            "audio_seconds_per_second": round(totals["audio"] / busy, 1),
            "padding_share": round(1 - totals["audio"] / totals["padded"], 4),
            "data_wait_share": round(totals["waiting"] / busy, 4),
        }

    def step(self, step: int, values: Mapping[str, float]) -> None:
        if not self._shown:
            return
        for name, value in values.items():
            self._writer.add_scalar(f"train/{name}", value, step)
        self._recent = [*self._recent[-19:], *([values["loss"]] if "loss" in values else [])]
        loss = f"loss {sum(self._recent) / len(self._recent):.3f}" if self._recent else "no loss yet"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=step, description=loss)
        elif not self._quiet and step % max(1, self._steps // _LINES) == 0:
            rate = self.speed().get("audio_seconds_per_second", 0)
            self.say(f"Step {step} of {self._steps}: {loss}, {rate:.0f} s of audio a second")

    def scores(self, title: str, scores: Scores, step: int | None = None) -> None:
        for dialect, values in scores.items():
            shown = ", ".join(_FORMATS[name].format(value) for name, value in values.items())
            self.say(f"{title}, {dialect}: {shown}")
            for name, value in values.items():
                if self._writer and step is not None:
                    self._writer.add_scalar(f"validation_{name}/{dialect}", value, step)
