"""Reading a recipe from YAML, with every mistake named before any work starts."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fangyan.errors import UsageError, suggest
from fangyan.models.catalogue import CATALOGUE
from fangyan.models.repositories import is_repository
from fangyan.recipe_text import parse_yaml, read_recipe_text
from fangyan.training.recipe import Recipe

_LENGTH_KEYS = {"steps": "epochs", "epochs": "steps"}


def read_recipe(path: str | Path, changes: Mapping[str, Any] | None = None) -> Recipe:
    """`changes` replace the values of dotted keys, such as `optimizer.rate`.

    Paths in the file are relative to it, and paths in `changes` to the working directory.
    """
    path, changes = Path(path), changes or {}
    values = read_recipe_text(path)
    for key, value in changes.items():
        values.pop(_LENGTH_KEYS.get(key), None)
        _assign(values, key, value)
    try:
        recipe = Recipe.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n  ".join([f"{path} cannot be used:", *_explain(error)])) from None
    if isinstance(recipe.model, str) and recipe.model not in CATALOGUE:
        folder = _rebased(Path(recipe.model), path.parent, changes, "model")
        if folder.exists() or ("/" in recipe.model and not is_repository(recipe.model, folder.parent.parent)):
            recipe = recipe.model_copy(update={"model": Path(recipe.model)})
    return _rebased(recipe, path.parent, changes)


def parse_changes(settings: Sequence[str]) -> dict[str, Any]:
    """From `key=value` texts, with values in YAML."""
    changes = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as optimizer.rate=1e-5, not '{setting}'.")
        changes[key.strip()] = parse_yaml(value, f"--set {key}")
    return changes


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if values.get(section) is None:
            values[section] = {}
        values = values[section]
        if not isinstance(values, dict):
            raise UsageError(f"Cannot set {key}: set {section} as a whole.")
    values[last] = value


def _explain(error: ValidationError) -> Iterator[str]:
    for problem in error.errors():
        place, kind = problem["loc"], problem["type"]
        key = ".".join(map(str, place))
        if kind == "extra_forbidden":
            yield f"Unknown key {key}. {suggest(str(place[-1]), _section(place[:-1]).model_fields)}"
        elif kind == "missing":
            yield f"{key} is missing."
        elif kind == "model_type":
            yield f"{key} takes the keys {', '.join(_section(place).model_fields)}."
        elif kind != "too_short" or not problem["input"]:  # A list also comes out short if its items fail.
            yield f"{key}{': ' * bool(key)}{problem['msg'].removeprefix('Value error, ').rstrip('.')}."


def _section(place: Sequence[str | int]) -> type[BaseModel]:
    section: type[BaseModel] = Recipe
    for key in place:
        if isinstance(key, str):
            kind: Any = section.model_fields[key].annotation
            section = next(each for each in (kind, *get_args(kind)) if hasattr(each, "model_fields"))
    return section


def _rebased(value: Any, folder: Path, changed: Container[str], key: str = "") -> Any:
    """With every path put under `folder`, except in the dotted keys that were `changed`."""
    folder = Path() if key in changed else folder
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if isinstance(value, tuple):
        return tuple(_rebased(each, folder, changed, key) for each in value)
    if isinstance(value, BaseModel):
        fields = {name: _rebased(each, folder, changed, f"{key}.{name}".lstrip(".")) for name, each in value}
        return value.model_copy(update=fields)
    return value
