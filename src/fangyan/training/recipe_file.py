"""Reading a recipe from YAML, with every mistake named before any work starts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from fangyan.errors import UsageError, suggest
from fangyan.models.catalogue import CATALOGUE
from fangyan.training.recipe import Recipe

_MAX_BYTES = 1 << 20
_LENGTH_KEYS = {"steps": "epochs", "epochs": "steps"}


def read_recipe(path: Path, changes: Mapping[str, Any] | None = None) -> Recipe:
    """`changes` replace the values of dotted keys, such as `optimizer.rate`.

    Paths in the file are relative to it, and paths in `changes` to the working directory.
    """
    changes = changes or {}
    if not path.is_file():
        raise UsageError(f"There is no recipe at {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB, so it is not a recipe.")
    values = _parse(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise UsageError(f"{path} is not a recipe: expected keys such as model, data and output.")
    for key, value in changes.items():
        values.pop(_LENGTH_KEYS.get(key), None)
        _assign(values, key, value)
    try:
        recipe = Recipe.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n  ".join([f"{path} cannot be used:", *_explain(error)])) from None
    given = {Path(text) for text in _strings(list(changes.values()))}
    if isinstance(recipe.model, str) and recipe.model not in CATALOGUE:
        folder = _rebased(Path(recipe.model), path.parent, given)
        if folder.exists() or "/" in recipe.model:
            recipe = recipe.model_copy(update={"model": Path(recipe.model)})
    return _rebased(recipe, path.parent, given)


def parse_changes(settings: Sequence[str]) -> dict[str, Any]:
    """From `key=value` texts, with values in YAML."""
    changes = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, such as optimizer.rate=1e-5, not '{setting}'.")
        changes[key.strip()] = _parse(value, f"--set {key}")
    return changes


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let a repeated section silently replace the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, place: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{place}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UsageError(f"{place} is not YAML text in UTF-8.") from None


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


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _rebased(value: Any, folder: Path, kept: set[Path]) -> Any:
    if isinstance(value, Path):
        return value.expanduser() if value in kept else folder / value.expanduser()
    if isinstance(value, tuple):
        return tuple(_rebased(each, folder, kept) for each in value)
    if isinstance(value, BaseModel):
        return value.model_copy(update={key: _rebased(each, folder, kept) for key, each in value})
    return value
