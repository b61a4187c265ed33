"""Choosing the task for a recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fangyan.models.checkpoint import open_checkpoint
from fangyan.models.download import locate
from fangyan.training.network_task import adapt, from_scratch
from fangyan.training.recipe import Recipe
from fangyan.training.task import Material, Task


@dataclass(frozen=True)
class Start:
    """The base model, opened without reading its weights."""

    build: Callable[[Material], Task]
    punctuation: bool  # Whether it writes punctuation and capitals, which its targets should then keep.


def open_start(recipe: Recipe) -> Start:
    if recipe.model is None:
        return Start(partial(from_scratch, recipe), punctuation=False)
    checkpoint = open_checkpoint(locate(recipe.model))

    return Start(partial(adapt, recipe, checkpoint), punctuation=checkpoint.family.name == "whisper")
