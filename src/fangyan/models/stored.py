"""The description that fangyan writes into the folder of every model that it trains."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fangyan.errors import ModelError

# Raise it when an older release would misread the folder, and go on reading the older formats.
FORMAT = 2  # Format 1 had no dither.
DESCRIPTION, WEIGHTS = "fangyan.json", "model.safetensors"

Description = Mapping[str, Any]


def write_description(folder: Path, family: str, settings: Description, record: Description) -> None:
    """`settings` are the family's own, and `record` says how the model was made."""
    write_json(folder / DESCRIPTION, {"format": FORMAT, "family": family, **settings, "record": record})


def read_description(folder: Path) -> Description | None:
    """None for a folder that fangyan did not write."""
    if not (folder / DESCRIPTION).is_file():
        return None
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description["format"] > FORMAT:
        raise ModelError(
            f"The model in {folder} is stored in format {description['format']}, and this release reads "
            f"up to format {FORMAT}. Upgrade fangyan."
        )
    return description


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", "utf-8")
