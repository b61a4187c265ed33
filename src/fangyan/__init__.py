"""Name the Chinese dialect in a recording and write down what was said."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fangyan.errors import AudioError, DataError, FangyanError, ModelError, UsageError
from fangyan.results import Gap, Segment, Speaker, UnspokenLine, Word

if TYPE_CHECKING:
    from fangyan.api.identifier import Identifier
    from fangyan.api.loading import load, load_identifier
    from fangyan.api.recognizer import Recognizer
    from fangyan.corpus.hotwords import Hotwords
    from fangyan.identification.training import train_identifier
    from fangyan.options import Options
    from fangyan.output.transcript import Transcript
    from fangyan.runtime.process import tune_process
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
    "Speaker",
    "Stream",
    "Transcript",
    "UnspokenLine",
    "Update",
    "UsageError",
    "Word",
    "load",
    "load_identifier",
    "train_identifier",
    "tune_process",
]

# Imported on first use: help and scoring must not wait for torch.
_LAZY = {
    "Hotwords": "corpus.hotwords",
    "Identifier": "api.identifier",
    "Options": "options",
    "Recognizer": "api.recognizer",
    "Stream": "streaming.stream",
    "Transcript": "output.transcript",
    "Update": "streaming.stream",
    "load": "api.loading",
    "load_identifier": "api.loading",
    "train_identifier": "identification.training",
    "tune_process": "runtime.process",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fangyan' has no attribute {name!r}")
    return getattr(import_module(f"fangyan.{_LAZY[name]}"), name)
