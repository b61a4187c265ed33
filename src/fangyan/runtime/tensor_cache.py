"""Files of tensors that can be made again, so that one which is damaged is noticed and never used."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from fangyan.files import staged

Reader = Callable[[str], Tensor]  # Gives a tensor by its name.

CACHE_ERRORS = (OSError, SafetensorError)  # Whatever is wrong with a cached file, it is one of these.
_PATIENCE = 120  # Seconds to wait for another process that is writing.


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write the file whole or not at all, with a checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"crc32": _checksum(tensors, tensors.__getitem__)}
    with _writers_lock(path.parent, _PATIENCE), staged(path) as temporary:
        save_file(tensors, temporary, metadata)


@contextmanager
def open_tensors(path: Path) -> Iterator[tuple[Mapping[str, Tensor], Reader]]:
    """The file's tensors, mapped into memory, and a function that reads one instead."""
    with safe_open(path, "pt", backend="pread") as file:
        if (file.metadata() or {}).get("crc32") != _checksum(file.keys(), file.get_tensor):
            raise OSError(f"{path} is damaged.")
        yield load_file(path), file.get_tensor


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of writers that were killed, unless a live one is at work."""
    # Both `staged` and safetensors hide their temporary files behind a dot.
    with suppress(OSError):
        if any(folder.glob(".*")):
            with _writers_lock(folder, 0):
                for path in folder.glob(".*"):
                    path.unlink()


def _writers_lock(folder: Path, seconds: float) -> FileLock:
    """The system frees it when its holder dies. Waiting for longer than `seconds` is an `OSError`."""
    return FileLock(folder.with_suffix(".lock"), seconds)


def _checksum(names: Iterable[str], read: Reader) -> str:
    checksum = 0
    for name in sorted(names):
        tensor = read(name)
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
