"""Choosing the task for a recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fangyan.errors import UsageError
from fangyan.models.checkpoint import open_checkpoint
from fangyan.models.download import locate
from fangyan.qwen.detect import holds_qwen, require_transformers
from fangyan.training.network_task import adapt, check_settings, from_scratch
from fangyan.training.recipe import Recipe
from fangyan.training.task import Material, Task


@dataclass(frozen=True)
class Start:
    """The base model, opened without reading its weights."""

    build: Callable[[Material], Task]
    punctuation: bool  # Whether it writes punctuation and capitals, which its targets should then keep.


def open_start(recipe: Recipe) -> Start:
    folder = None if recipe.model is None else locate(recipe.model)
    if folder and holds_qwen(folder):
        if recipe.hotwords:
            raise UsageError("hotwords trains Dolphin models only. Qwen3-ASR takes them as context already.")
        require_transformers()
        from fangyan.qwen.checkpoint import QwenCheckpoint
        from fangyan.training.qwen_task import QwenTask

        return Start(partial(QwenTask, recipe, QwenCheckpoint(folder)), punctuation=True)
    checkpoint = open_checkpoint(folder) if folder else None
    check_settings(recipe, checkpoint.family if checkpoint else None)
    if checkpoint is None:
        return Start(partial(from_scratch, recipe), punctuation=False)
    return Start(partial(adapt, recipe, checkpoint), punctuation=checkpoint.family.name == "whisper")
