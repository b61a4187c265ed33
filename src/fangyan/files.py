"""Writing files without harming what is already there."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fangyan.errors import UsageError

_MOST_LINKS = 40  # As many as Linux follows.


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace an input, or to replace anything else unless asked."""
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UsageError(f"{path} is one of the inputs. Choose another output path.")
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if not (overwrite or is_stream(path)):
        raise UsageError(f"{path} exists. Pass --overwrite to replace it.")


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device or an open descriptor, which can be neither replaced nor read back."""
    return path.exists() and not path.is_dir() and (not path.is_file() or descriptor_of(path) is not None)


def descriptor_of(path: Path) -> int | None:
    """The number of the open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def open_stream(path: Path) -> BinaryIO:
    """A descriptor is shared, since opening its name again would empty a file that the shell appends to."""
    number = descriptor_of(path)
    return path.open("wb") if number is None else os.fdopen(os.dup(number), "wb")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path whose content goes to `path` only if the block finishes.

    A link, pipe or device is written through, and a file that is replaced keeps its mode.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder, path.name))
            with temporary.open("rb") as source, open_stream(path) as stream:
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
