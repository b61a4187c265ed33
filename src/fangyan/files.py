"""Writing files without harming what is already there."""

import os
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


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where prepared weights and other rebuildable files live."""
    if chosen := os.environ.get("FANGYAN_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fangyan"
