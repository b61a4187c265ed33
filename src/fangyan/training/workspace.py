"""A run's output folder: its resume state, its checkpoints and at last its model. Nothing is pickled."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from fangyan.errors import ModelError, UsageError
from fangyan.files import staged
from fangyan.training.corpus import Skipped

FORMAT = 2  # Of the resume state. Format 1 had no dither.
_LOCK_SECONDS = 10  # The workers of a killed run outlive it by up to five, and hold its lock.


@dataclass
class State:
    """All that a run carries from step to step, beside its tensors."""

    key: str  # Of the recipe, the data and the base model.
    step: int = 0
    misfits: list[int] | None = None  # ConcurrencyLimit in the training data, once they have been looked for.
    skipped: list[Skipped] = field(default_factory=list)  # Found only when they were read.
    skipped_updates: int = 0
    failures_in_a_row: int = 0
    checkpoints: list[tuple[int, float | None]] = field(default_factory=list)  # Step and validation loss.
    history: list[dict[str, Any]] = field(default_factory=list)
    scaler: dict[str, Any] = field(default_factory=dict)
    dither: float = 0.0  # Of a Dolphin's features.


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.logs = folder / "training" / "logs"
        self._own = folder / "training"
        self._state = self._own / "state.safetensors"
        self._receipt = self._own / "finished.json"  # The key and the files of the model in the folder.

    def check(self, base: Path | None, overwrite: bool) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file. Name a folder for the model.")
        if base and self.folder.exists() and self.folder.samefile(base):
            raise UsageError(f"{self.folder} holds the base model. Choose another output folder.")
        has_files = self.folder.exists() and any(path.is_file() for path in self.folder.iterdir())
        if has_files and not overwrite and not self._receipt.exists() and not self._state.exists():
            raise UsageError(f"{self.folder} holds other files. Choose another folder, or pass --overwrite.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._own.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._own / "lock").acquire(_LOCK_SECONDS)
        except Timeout:
            raise UsageError(f"Another run is training in {self.folder}.") from None
        with lock:
            yield

    def is_finished(self, key: str) -> bool:
        receipt = self._read_receipt()
        return receipt.get("key") == key and all((self.folder / name).exists() for name in receipt["files"])

    def resume(self, key: str, overwrite: bool) -> State:
        """The state to go on from. With `overwrite`, another run's state gives way to a new one."""
        advice = "Pass --overwrite to start afresh, or choose another output folder."
        try:
            if self._state.exists():
                with safe_open(self._state, "pt") as file:
                    saved = file.metadata()
                if int(saved["format"]) > FORMAT:
                    raise UsageError(f"{self._state} was saved by another release of fangyan. {advice}")
                state = State(**json.loads(saved["state"]))
                if state.key == key:
                    state.skipped = [Skipped(*each) for each in state.skipped]
                    return state
            if self._state.exists() or self._read_receipt().get("key", key) != key:
                raise UsageError(f"{self.folder} holds a run with another recipe, model or data. {advice}")
        except UsageError:
            if not overwrite:
                raise
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            if not overwrite:
                raise ModelError(f"{self._state} is damaged ({error}). {advice}") from error
        return State(key)

    def clear(self) -> None:
        """Forget an earlier run. Its model stays until there is another to put in its place."""
        self._state.unlink(missing_ok=True)
        for events in self.logs.glob("events.out.tfevents.*"):
            events.unlink()

    def tensors(self) -> dict[str, Tensor]:
        return load_file(self._state)

    def save(self, state: State, tensors: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
        """The state is replaced in one move, after the checkpoint that it names and before any is deleted."""
        if any(step == state.step for step, _ in state.checkpoints):
            _write(self._checkpoint(state.step), weights, {})
        _write(self._state, tensors, {"state": json.dumps(asdict(state))})
        self._prune([step for step, _ in state.checkpoints])

    def average(self, steps: Sequence[int]) -> dict[str, Tensor]:
        total: dict[str, Tensor] = {}
        for step in sorted(steps):
            for name, tensor in load_file(self._checkpoint(step)).items():
                total[name] = total[name].add_(tensor) if name in total else tensor.clone()
        return {name: tensor.div_(len(steps)) for name, tensor in total.items()}

    def list_skipped(self, skipped: Sequence[Skipped]) -> Path:
        path = self._own / "skipped.jsonl"
        path.write_text(
            "".join(f"{json.dumps(each._asdict(), ensure_ascii=False)}\n" for each in skipped), "utf-8"
        )
        return path

    def publish(self, key: str, save: Callable[[Path], None]) -> None:
        """Until the receipt is written the state stays, so a run killed here does this again."""
        ready = self._own / "finished.partial"
        shutil.rmtree(ready, ignore_errors=True)
        ready.mkdir()
        save(ready)
        # A folder is known by its JSON files. They go first and come last, so that no mixture opens.
        new = sorted(ready.iterdir(), key=lambda path: path.suffix == ".json")
        for path in new:
            shutil.copymode(new[-1], path)  # safetensors would let no other account read its file.
            _flush(path)
        old = {*self._read_receipt().get("files", ()), *(path.name for path in new)}
        for path in sorted(self.folder.iterdir(), key=lambda path: path.suffix != ".json"):
            if path.name in old:
                path.unlink()
        for path in new:
            path.replace(self.folder / path.name)
        with staged(self._receipt) as temporary:
            temporary.write_text(json.dumps({"key": key, "files": [path.name for path in new]}))
        ready.rmdir()
        self._state.unlink()
        self._prune([])

    def _read_receipt(self) -> dict[str, Any]:
        return json.loads(self._receipt.read_bytes()) if self._receipt.exists() else {}

    def _checkpoint(self, step: int) -> Path:
        return self._own / f"step-{step}.safetensors"

    def _prune(self, kept: Sequence[int]) -> None:
        """Also removes what a killed run was in the middle of writing."""
        wanted = set(map(self._checkpoint, kept))
        for pattern in ("step-*.safetensors", ".*.partial", ".tmp*"):
            for path in set(self._own.glob(pattern)) - wanted:
                path.unlink()


def _write(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    with staged(path) as temporary:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        save_file(plain, temporary, {"format": str(FORMAT), **metadata})
        _flush(temporary)


def _flush(path: Path) -> None:
    """Or a power cut could keep the rename and lose the content."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
