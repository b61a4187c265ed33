"""The table of model families, and opening a folder with whichever of them it holds."""

import json
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fangyan.errors import ModelError, UsageError
from fangyan.models.catalogue import Entry
from fangyan.models.download import locate, resolve
from fangyan.models.interface import Checkpoint
from fangyan.models.stored import DESCRIPTION, read_description
from fangyan.models.weights import explained
from fangyan.options import Hub


class Layout(NamedTuple):
    """How a family's folder is known, and the module whose `open_checkpoint` opens it."""

    module: str  # In this package. It is imported when it is needed, since some take seconds.
    marker: str = "config.json"
    model_type: str | None = None  # What that file calls it, in the layout of transformers.
    requires: str | None = None  # An optional package, which the extra named after the family installs.


FAMILIES = {
    "dolphin": Layout("dolphin", "train.yaml"),
    "firered": Layout("firered", "model.pth.tar"),
    "qwen": Layout("qwen.checkpoint", model_type="qwen3_asr", requires="transformers.models.qwen3_asr"),
    "wav2vec2": Layout("wav2vec2", model_type="wav2vec2"),
    "whisper": Layout("whisper", model_type="whisper"),
}


def open_checkpoint(folder: Path) -> Checkpoint:
    """Open a published model, or one that fangyan trained. No weights are read yet."""
    with explained(folder):
        description = read_description(folder)
        family = description["family"] if description else _published_family(folder)
        if family not in FAMILIES:
            raise ModelError(f"The model in {folder} is of an unknown family, {family}.")
        _require_packages(family)
        module = import_module(f"fangyan.models.{FAMILIES[family].module}")
        checkpoint = module.open_checkpoint(folder, description)
        for path in checkpoint.files:
            path.stat()
    return checkpoint


def locate_model(model: str | Path, hub: Hub = "auto") -> Path:
    """The model's folder. A missing package is named before gigabytes are fetched."""
    if isinstance(source := resolve(model), Entry):
        _require_packages(source.family)
    return locate(model, hub, _refuse_other_types)


def _refuse_other_types(config: Path) -> None:
    try:
        _require_packages(_published_family(config.parent))
    except ModelError as error:
        raise UsageError(str(error)) from error


def _require_packages(family: str) -> None:
    if family in FAMILIES and (needed := FAMILIES[family].requires):
        package = needed.partition(".")[0]
        if not (find_spec(package) and find_spec(needed)):
            raise ModelError(
                f"This model needs a recent {package}. In fangyan's folder: pip install '.[{family}]'"
            )


def _published_family(folder: Path) -> str:
    model_type = None
    for family, layout in FAMILIES.items():
        if (marker := folder / layout.marker).is_file():
            model_type = layout.model_type and json.loads(marker.read_bytes())["model_type"]
            if model_type == layout.model_type:
                return family
    if model_type:
        raise ModelError(f"{folder} holds a {model_type} model. fangyan runs {', '.join(FAMILIES)}.")
    markers = dict.fromkeys(each.marker for each in FAMILIES.values())
    raise ModelError(f"{folder} holds no model: expected {DESCRIPTION} or {' or '.join(markers)}.")
