"""Which weights learn, when and how fast: LoRA, staged freezing, layer rates and the schedule."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from fangyan.errors import UsageError, suggest
from fangyan.training.muon import AdamWithMuon
from fangyan.training.recipe import Lora, Optimizer, Recipe
from fangyan.training.task import Task

_LAYER = re.compile(r"(?P<owner>.*?)(?:blocks|layers)\.(?P<index>\d+)\.")
_INNER_WEIGHT = re.compile(rf"{_LAYER.pattern}.*weight$|context\.(?!embedding)")
_INPUT_LAYER = re.compile(r"stem|embed|positions|conv")


class Tuning:
    """Prepares the task's model, in place and on its device, and owns its optimiser."""

    def __init__(self, recipe: Recipe, task: Task, steps: int) -> None:
        self._settings, self._steps = recipe.optimizer, steps
        self._adapter = _add_lora(task, recipe.lora) if recipe.lora else None
        named = dict(task.model.named_parameters())
        self._thaws = dict.fromkeys(named, 0)  # The step from which each parameter learns.
        for stage in recipe.freeze:
            for name in select(named, stage.parts, "freeze"):
                self._thaws[name] = max(self._thaws[name], math.ceil(stage.until * steps))
        self.parameters = {
            name: each for name, each in named.items() if each.requires_grad and self._thaws[name] < steps
        }
        if not any(self._thaws[name] == 0 for name in self.parameters):
            raise UsageError("freeze leaves nothing to train at the start.")
        for name, parameter in named.items():
            parameter.requires_grad_(name in self.parameters)

        factors = _rate_factors(list(named), recipe.optimizer)
        groups = defaultdict(list)
        for name, parameter in self.parameters.items():
            # Decay would shrink the old rows of a table in which only the new ones learn.
            decays = parameter.ndim > 1 and not name.endswith("bias") and name not in task.new_rows
            parameter.data = parameter.data.float()
            is_matrix = parameter.ndim == 2 and bool(_INNER_WEIGHT.match(name))
            groups[factors[name], decays, self._thaws[name], is_matrix and recipe.optimizer.muon].append(
                parameter
            )
        decay = recipe.optimizer.weight_decay
        self.optimizer = AdamWithMuon(
            [
                {
                    "params": members,
                    "factor": factor,
                    "weight_decay": decay * decays,
                    "thaw": thaw,
                    "muon": muon,
                }
                for (factor, decays, thaw, muon), members in groups.items()
            ],
            recipe.optimizer.betas,
        )

    def begin(self, step: int) -> list[nn.Parameter]:
        """Set the rates for a step, counted from 0. Returns the parameters that learn in it."""
        warmup = max(1, round(self._settings.warmup * self._steps))
        learning: list[nn.Parameter] = []
        for group in self.optimizer.param_groups:
            # A part that has just thawed warms up too: Adam's first steps are full-sized.
            ramp = min(1, max(0, step + 1 - group["thaw"]) / warmup)
            group["lr"] = self._settings.rate * group["factor"] * ramp * self._decay(step, warmup)
            for parameter in group["params"]:
                parameter.requires_grad_(step >= group["thaw"])
            learning += group["params"] if step >= group["thaw"] else []
        return learning

    def merge(self) -> None:
        """Fold LoRA into the weights, which leaves the model in its first shape."""
        if self._adapter is not None:
            self._adapter.merge_and_unload()

    def _decay(self, step: int, warmup: int) -> float:
        done = max(0, step - warmup) / max(1, self._steps - warmup)
        return {
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "linear": 1 - done,
            "inverse-sqrt": math.sqrt(warmup / max(warmup, step + 1)),
            "constant": 1.0,
        }[self._settings.schedule]


def check_parts(recipe: Recipe, model: nn.Module) -> None:
    """Name a misspelt part at once. `Tuning` would too, but only after a pass over the data."""
    names = [name for name, _ in model.named_parameters()]
    select(names, [part for stage in recipe.freeze for part in stage.parts], "freeze")
    select(names, list(recipe.optimizer.rates), "optimizer.rates")
    select(names, recipe.lora.parts if recipe.lora else (), "lora.parts")


def select(names: Iterable[str], parts: Sequence[str], key: str) -> list[str]:
    """The names that hold one of the parts as whole words between dots. A part may use * and [0-5]."""
    names = list(names)
    chosen: dict[str, None] = {}
    for part in parts:
        found = [name for name in names if fnmatchcase(f".{name}.", f"*.{part}.*")]
        if not found:
            known = {".".join(name.split(".")[:depth]): None for name in names for depth in (1, 2)}
            raise UsageError(f"{key}: the model has no part {part}. {suggest(part, known)}")
        chosen |= dict.fromkeys(found)
    return list(chosen)


def _rate_factors(names: Sequence[str], settings: Optimizer) -> dict[str, float]:
    """In each stack the top layer has the full rate, and each one below `layer_decay` times the next."""
    depths: dict[str, int] = defaultdict(int)
    for layer in filter(None, map(_LAYER.match, names)):
        depths[layer["owner"]] = max(depths[layer["owner"]], int(layer["index"]) + 1)
    factors = {}
    for name in names:
        if match := _LAYER.match(name):
            below = depths[match["owner"]] - 1 - int(match["index"])
        elif _INPUT_LAYER.search(name):
            below = max((depth for owner, depth in depths.items() if name.startswith(owner)), default=0)
        else:
            below = 0
        factors[name] = settings.layer_decay**below
    for part, factor in settings.rates.items():
        for name in select(names, [part], "optimizer.rates"):
            factors[name] *= factor
    return factors


def _add_lora(task: Task, settings: Lora) -> Any:
    """On the linear layers inside blocks. Of everything else, only the rows of new tokens learn."""
    from peft import LoraConfig, LoraModel

    modules = task.model.named_modules()
    layers = [name for name, module in modules if isinstance(module, nn.Linear) and _LAYER.match(name)]
    config = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        lora_dropout=settings.dropout,
        target_modules="|".join(map(re.escape, select(layers, settings.parts, "lora.parts"))),
    )
    adapter = LoraModel(task.model, config, "default")
    for name, table in task.model.named_parameters():
        if rows := task.new_rows.get(name):
            mask = table.new_zeros(len(table), *[1] * (table.ndim - 1))
            mask[list(rows)] = 1
            table.requires_grad_(True).register_hook(mask.mul)
    return adapter
