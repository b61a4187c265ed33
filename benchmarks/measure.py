"""Time one side in a process of its own. Memory is read from /proc, so this needs Linux."""

import importlib
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Side:
    module: str  # In benchmarks.sides.
    model: str  # A folder, or a catalogue name.
    options: dict[str, Any] = field(default_factory=dict)
    memory_only: bool = False  # Run the longest clip alone.


@dataclass(frozen=True)
class Pass:
    seconds: float
    peak_megabytes: float
    texts: list[str]


@dataclass(frozen=True)
class Measurement:
    load: Pass  # Imports included.
    passes: dict[str, Pass]  # By mode: "single" or "batch".


def measure(side: Side, paths: list[str], threads: int, modes: list[str]) -> Measurement:
    """A first process only loads the model, so that the measured one finds every cache warm."""
    for wanted in ([], modes):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measurement = process.submit(_run, side, paths, threads, wanted).result()
    return measurement


def _run(side: Side, paths: list[str], threads: int, modes: list[str]) -> Measurement:
    started = time.perf_counter()
    runner = importlib.import_module(f"benchmarks.sides.{side.module}").load(
        side.model, threads, **side.options
    )
    load = Pass(time.perf_counter() - started, _take_peak_megabytes(), [])
    if not modes:
        return Measurement(load, {})
    if side.memory_only:
        paths = [max(paths, key=lambda path: Path(path).stat().st_size)]
    runner.one(paths[0])
    # A side without a batch mode would only repeat itself.
    passes = {}
    for mode in modes if runner.many else ["single"]:
        started = time.perf_counter()
        texts = runner.many(paths) if mode == "batch" else [runner.one(path) for path in paths]
        passes[mode] = Pass(time.perf_counter() - started, _take_peak_megabytes(), texts)
    return Measurement(load, passes)


def _take_peak_megabytes() -> float:
    """The peak resident size since the last call."""
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kilobytes) * 1024 / 1e6
