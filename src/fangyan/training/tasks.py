"""Choosing the task for a recipe, by the objective that its base model states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fangyan.errors import UsageError
from fangyan.models.registry import locate_model, open_checkpoint
from fangyan.training.network_task import NEW_FAMILY, adapt, from_scratch
from fangyan.training.recipe import Recipe
from fangyan.training.task import Task, TrainingData


@dataclass(frozen=True)
class Start:
    """The base model, opened without reading its weights."""

    build: Callable[[TrainingData], Task]
    punctuation: bool  # Whether it writes punctuation and capitals, which its targets should then keep.


def open_start(recipe: Recipe) -> Start:
    if recipe.model is None:
        _check_settings(recipe, NEW_FAMILY.training_settings | {"streaming"})
        return Start(partial(from_scratch, recipe), punctuation=False)
    checkpoint: Any = open_checkpoint(locate_model(recipe.model))
    _check_settings(recipe, checkpoint.training_settings)
    if checkpoint.objective == "chat":
        from fangyan.training.chat_task import ChatTask  # It needs transformers, which is optional.

        return Start(partial(ChatTask, recipe, checkpoint), punctuation=True)
    return Start(partial(adapt, recipe, checkpoint), checkpoint.family.writes_punctuation)


def _check_settings(recipe: Recipe, allowed: frozenset[str]) -> None:
    if allowed <= {"unfreeze"}:
        raise UsageError(
            f"{recipe.model} writes no text: train on its encoder with `fangyan train-identifier`."
        )
    # Each optional setting's value, and the models that it is meant for.
    settings = {
        "streaming": (recipe.streaming, "a causal model, such as dolphin-cn-small-streaming, or a new one"),
        "hotwords": (recipe.hotwords, "Dolphin models only. Every model takes hotwords without training"),
        "padding_seconds": (recipe.padding_seconds, "Whisper only"),
        "loss.timestamps": (recipe.loss.timestamps, "Dolphin only"),
        "loss.target": (recipe.loss.target != "joint", "Qwen3-ASR only"),
        "dropout": (recipe.dropout, "models other than Qwen3-ASR"),
        "augmentation.spec_augment": (recipe.augmentation.spec_augment, "models that read spectra"),
    }
    for key, (value, scope) in settings.items():
        if value and key not in allowed:
            raise UsageError(f"{key} applies to {scope}.")
