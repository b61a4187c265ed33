"""Writing files without harming what is already there."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fangyan.errors import UsageError


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace an input, or to replace anything else unless asked."""
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UsageError(f"{path} is one of the inputs. Choose another output path.")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if path.is_file() and not overwrite:
        raise UsageError(f"{path} exists. Pass --overwrite to replace it.")


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, which can be neither replaced nor read back."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path whose content goes to `path` only if the block finishes.

    A link, pipe or device is written through, and a file that is replaced keeps its mode.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder, path.name))
            with temporary.open("rb") as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if path.is_file():
            temporary.touch(0o600)  # The old file may be closed to others.
        yield temporary
        if path.is_file():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where prepared weights and other rebuildable files live."""
    if chosen := os.environ.get("FANGYAN_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fangyan"
