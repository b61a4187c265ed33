"""Name the Chinese dialect in a recording and write down what was said."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fangyan.errors import AudioError, DataError, FangyanError, ModelError, UsageError
from fangyan.results import Gap, Segment, Transcript, Word

if TYPE_CHECKING:
    from fangyan.hotwords.phrases import Hotwords
    from fangyan.identification.identifier import Identifier
    from fangyan.identification.training import train_identifier
    from fangyan.recognition.loading import load, load_identifier
    from fangyan.recognition.options import Options
    from fangyan.recognition.recognizer import Recognizer
    from fangyan.streaming.stream import Stream, Update

__all__ = [
    "AudioError",
    "DataError",
    "FangyanError",
    "Gap",
    "Hotwords",
    "Identifier",
    "ModelError",
    "Options",
    "Recognizer",
    "Segment",
    "Stream",
    "Transcript",
    "Update",
    "UsageError",
    "Word",
    "load",
    "load_identifier",
    "train_identifier",
]

# Imported on first use: help and scoring must not wait for torch.
_LAZY = {
    "Hotwords": "hotwords.phrases",
    "Identifier": "identification.identifier",
    "Options": "recognition.options",
    "Recognizer": "recognition.recognizer",
    "Stream": "streaming.stream",
    "Update": "streaming.stream",
    "load": "recognition.loading",
    "load_identifier": "recognition.loading",
    "train_identifier": "identification.training",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fangyan' has no attribute {name!r}")
    return getattr(import_module(f"fangyan.{_LAZY[name]}"), name)
