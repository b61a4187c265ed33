"""Telling which family a folder holds, and opening it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError

from fangyan.errors import ModelError
from fangyan.models.dolphin import open_dolphin
from fangyan.models.family import Checkpoint
from fangyan.models.firered import open_firered
from fangyan.models.stored import DESCRIPTION, open_stored
from fangyan.models.whisper import open_whisper

# The file by which a layout is known.
_OPENERS: dict[str, Callable[[Path], Checkpoint]] = {
    DESCRIPTION: open_stored,
    "train.yaml": open_dolphin,
    "model.pth.tar": open_firered,
    "config.json": open_whisper,
}


def open_checkpoint(folder: Path) -> Checkpoint:
    for marker, opener in _OPENERS.items():
        if (folder / marker).is_file():
            with _explained(folder):
                checkpoint = opener(folder)
                for path in checkpoint.files:
                    path.stat()
            return replace(checkpoint, read=_explained(folder)(checkpoint.read))
    raise ModelError(
        f"{folder} holds no model: expected {DESCRIPTION} (trained by fangyan), train.yaml (Dolphin), "
        "model.pth.tar (FireRed) or config.json (Whisper)."
    )


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ModelError(f"The model is incomplete: {error.filename or error} is missing.") from error
    except KeyError as error:
        raise ModelError(
            f"The model in {folder} is not of a supported kind: it lacks the setting {error}."
        ) from error
    except (ValueError, TypeError, AttributeError, SafetensorError) as error:
        raise ModelError(f"The model in {folder} has a damaged file: {error}") from error
