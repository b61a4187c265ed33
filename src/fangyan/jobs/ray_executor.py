"""The pipeline on Ray Data: shards of clips go to a pool of workers, and their rows come back in order."""

import logging
import math
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import ray
import ray.data

from fangyan.corpus.clip import Clip
from fangyan.errors import FangyanError, ModelError, UsageError
from fangyan.jobs.cluster import THREADS, is_private
from fangyan.jobs.executor import Finished, LocalExecutor
from fangyan.jobs.spec import JobSpec
from fangyan.results import Segment

RETRIES = 5  # Of a shard whose worker died. Ray's default would try a clip that crashes it for ever.
# A shard fills several batches, and is little to lose.
_CPU_SHARD_SECONDS, _GPU_SHARD_SECONDS = 300, 3600
_MOST_SHARD_CLIPS = 1024
_SHARDS_PER_WORKER = 4  # At least, so that the workers finish together.
_BYTES_PER_SECOND = 32_000  # To guess a length without opening the recording.


class RayExecutor:
    """For a connected cluster. The model is loaded only on its workers."""

    def __init__(self, spec: JobSpec, workers: int | None) -> None:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        largest = int(max(node.get("CPU", 0) for node in nodes))
        threads = spec.loading.threads or min(THREADS, largest or THREADS)
        on_gpus = _wants_gpus(spec, any(node.get("GPU") for node in nodes))
        room = sum(
            int(min(node.get("CPU", 0) // threads, node.get("GPU", 0) if on_gpus else math.inf))
            for node in nodes
        )
        # A cluster that scales itself may grow to hold the workers that were asked for.
        if not room and (workers is None or is_private()):
            needs = f"{threads} CPUs and a GPU" if on_gpus else f"{threads} CPUs"
            raise UsageError(f"No node of the Ray cluster has the {needs} that a worker needs.")
        self._workers = min(workers or room, room) if is_private() else workers or room
        self._shard_seconds = _GPU_SHARD_SECONDS if on_gpus else _CPU_SHARD_SECONDS
        self._resources: dict[str, Any] = {"num_cpus": threads, "num_gpus": int(on_gpus)}
        self._spec = replace(
            spec, loading=replace(spec.loading, device="cuda" if on_gpus else "cpu", threads=threads)
        )
        self._told: set[str] = set()
        # One worker goes first, so that a model is fetched and prepared once and a wrong option fails early.
        with _explained():
            first = ray.remote(max_calls=1, **self._resources)(_describe).remote(self._spec, Path.cwd())
            self.name, self.dialects, self.fingerprint = self._unpack(ray.get(first))

    def run(self, clips: Sequence[Clip], digests: bool) -> Generator[Segment | Finished]:
        most_clips = min(math.ceil(len(clips) / (self._workers * _SHARDS_PER_WORKER)), _MOST_SHARD_CLIPS)
        shards = [
            {"shard": pickle.dumps(shard)} for shard in cut_shards(clips, self._shard_seconds, most_clips)
        ]
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.execution_no_progress_timeout_s = -1  # One long recording may take hours.
        context.enable_progress_bars = False
        context.issue_detectors_config.detectors = []
        with _explained():
            with warnings.catch_warnings(action="ignore"):  # Of `max_task_retries`, which a later Ray drops.
                dataset = ray.data.from_items(shards, override_num_blocks=len(shards)).map(
                    _Worker,
                    fn_constructor_args=(self._spec, Path.cwd(), self.fingerprint, digests),
                    compute=ray.data.ActorPoolStrategy(size=min(self._workers, len(shards))),
                    max_task_retries=RETRIES,
                    **self._resources,
                )
            for block in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
                for row in block.to_pylist():  # type: ignore[union-attr]
                    for finished in self._unpack(row["reply"]):
                        yield from finished.transcript.segments
                        yield finished

    def _unpack(self, reply: bytes) -> Any:
        outcome, messages = pickle.loads(reply)
        for message in messages:
            if message not in self._told:
                self._told.add(message)
                logging.getLogger("fangyan").warning("%s", message)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def cut_shards(clips: Sequence[Clip], most_seconds: float, most_clips: int) -> Iterator[list[Clip]]:
    shard: list[Clip] = []
    seconds = 0.0
    for clip in clips:
        shard.append(replace(clip, text=None, extra={}))
        seconds += clip.stated_seconds or _guess_seconds(clip)
        if seconds >= most_seconds or len(shard) >= most_clips:
            yield shard
            shard, seconds = [], 0
    if shard:
        yield shard


def _guess_seconds(clip: Clip) -> float:
    try:
        return clip.audio.stat().st_size / _BYTES_PER_SECOND if clip.audio else 0
    except OSError:
        return 0


def _wants_gpus(spec: JobSpec, cluster_has_gpus: bool) -> bool:
    if spec.loading.device != "auto":
        return spec.loading.device == "cuda"
    if spec.loading.precision == "int8" or not cluster_has_gpus:
        return False
    if not is_private():
        return True
    from fangyan.runtime.placement import wants_cuda

    return wants_cuda(
        spec.loading.device, spec.loading.precision
    )  # Ray also counts a GPU that PyTorch cannot use.


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise FangyanError(f"The Ray job failed: {error}") from error


def _reply(work: Callable[[], object]) -> bytes:
    """What `work` returns or refuses, and its warnings: the user sees nothing that a worker prints."""
    logger, heard = logging.getLogger("fangyan"), BufferingHandler(sys.maxsize)
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        outcome = work()
    except (FangyanError, OSError) as error:
        outcome = error
    finally:
        logger.removeHandler(heard)
    return pickle.dumps((outcome, [record.getMessage() for record in heard.buffer]))


def _load(spec: JobSpec, folder: Path) -> LocalExecutor:
    with suppress(OSError):  # A node may lack the folder, and absolute paths do not need it.
        os.chdir(folder)
    return LocalExecutor(spec)


def _describe(spec: JobSpec, folder: Path) -> bytes:
    def work() -> object:
        executor = _load(spec, folder)
        return executor.name, executor.dialects, executor.fingerprint

    return _reply(work)


class _Worker:
    def __init__(self, spec: JobSpec, folder: Path, fingerprint: str, digests: bool) -> None:
        self._spec, self._folder, self._fingerprint, self._digests = spec, folder, fingerprint, digests
        self._executor: LocalExecutor | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return {"reply": _reply(lambda: self._run(pickle.loads(row["shard"])))}

    def _run(self, clips: list[Clip]) -> list[Finished]:
        self._executor = self._executor or _load(self._spec, self._folder)
        if self._executor.fingerprint != self._fingerprint:
            raise ModelError(
                "The workers differ in their model files, their precision or their release of fangyan. "
                "Give every node the same, and name a --precision that all of them have."
            )
        return [result for result in self._executor.run(clips, self._digests) if isinstance(result, Finished)]
