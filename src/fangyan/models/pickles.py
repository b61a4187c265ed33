"""DecoderPrefix the makers' pickled files without running any code that they name."""

import argparse
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fangyan.errors import ModelError

# No training script saves these by accident. PyTorch likewise refuses all of `os` and `sys`.
_CODE_RUNNERS = {f"builtins.{name}" for name in ("eval", "exec", "getattr", "__import__")}


class _Record:
    """Stands in for an unknown class. What it makes holds the attributes or items that the file gives it."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()  # The one type on which PyTorch's safe loader will set both.


class _Opaque:
    """Stands in for NumPy's objects, whose state is neither attributes nor items."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_pickle(path: Path) -> Any:
    """Tensors are mapped, not read. An object of a class that PyTorch does not trust becomes inert data."""
    try:
        is_zip = zipfile.is_zipfile(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
            unknown = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
            with torch.serialization.safe_globals([_stand_in(name) for name in {*unknown} - _CODE_RUNNERS]):
                return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError) as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise ModelError(f"{path} is refused: opening it would run {found[1]}.") from error
        raise ModelError(f"{path} is damaged or is not a weights file. Download it again.") from error


def setting(record: object, name: str) -> Any:
    """A value of a pickled record, whether its class kept values as attributes or as items."""
    return record[name] if isinstance(record, Mapping) and name in record else vars(record)[name]


def _stand_in(name: str) -> tuple[type, str]:
    return _Opaque if name.startswith("numpy.") else _Record, name
