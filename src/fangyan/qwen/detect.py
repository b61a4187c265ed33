"""Knowing a Qwen3-ASR folder, without importing transformers."""

import json
from importlib.util import find_spec
from pathlib import Path

from fangyan.errors import ModelError


def holds_qwen(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / "config.json").read_bytes())["model_type"] == "qwen3_asr")
    except OSError, ValueError, KeyError, TypeError:
        return False  # `open_checkpoint` says what is wrong with such a folder.


def require_transformers() -> None:
    if find_spec("transformers") is None or find_spec("transformers.models.qwen3_asr") is None:
        raise ModelError(
            "Qwen3-ASR needs transformers 5.27 or later. In fangyan's folder: pip install '.[qwen]'"
        )
