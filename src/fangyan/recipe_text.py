"""Reading the YAML of a recipe, with each mistake named."""

import re
from pathlib import Path
from typing import Any

import yaml

from fangyan.errors import UsageError

_MAX_BYTES = 1 << 20
_WIDE_AFTER_KEY = "(?m)^[ -]*[a-z_]+(：|:\u00a0|:\u3000)".encode()


def read_recipe_text(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        raise UsageError(f"There is no recipe at {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB, so it is not a recipe.")
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise UsageError(f"{path} is not a recipe: expected keys such as model.")
    return values


def parse_yaml(text: str | bytes, place: str) -> Any:
    if found := re.search(_WIDE_AFTER_KEY, data := text.encode() if isinstance(text, str) else text):
        line_number = data.count(b"\n", 0, found.end()) + 1
        raise UsageError(f"{place}, line {line_number}: write a plain colon and space after the key.")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{place}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UsageError(f"{place} is not YAML text in UTF-8.") from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let a repeated section replace the first, and a bare `noise:` turn noise off."""
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            if value.tag.endswith(":null") and not value.value:
                problem = f"{key.value} has no value. Give it one, or {{}} for a section's defaults"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
