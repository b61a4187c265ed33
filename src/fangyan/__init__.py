"""Name the Chinese dialect in a recording and write down what was said."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fangyan.errors import AudioError, DataError, FangyanError, ModelError, UsageError
from fangyan.results import Segment, Transcript, Word

if TYPE_CHECKING:
    from fangyan.recognition.loading import load
    from fangyan.recognition.options import Options
    from fangyan.recognition.recognizer import Recognizer

__all__ = [
    "AudioError",
    "DataError",
    "FangyanError",
    "ModelError",
    "Options",
    "Recognizer",
    "Segment",
    "Transcript",
    "UsageError",
    "Word",
    "load",
]

# Imported on first use: help and scoring must not wait for torch.
_LAZY = {"load": "loading", "Options": "options", "Recognizer": "recognizer"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fangyan' has no attribute {name!r}")
    return getattr(import_module(f"fangyan.recognition.{_LAZY[name]}"), name)
