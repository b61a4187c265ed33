"""Building a network whose weights are about to be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _SkipInitialisation(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__module__", None) == torch.nn.init.__name__:
            return kwargs["tensor"]
        return function(*args, **(kwargs or {}))


@contextmanager
def empty_weights() -> Iterator[None]:
    """Modules built here take no memory. Drawing their values would import a second's worth of torch."""
    with torch.device("meta"), _SkipInitialisation():
        yield
