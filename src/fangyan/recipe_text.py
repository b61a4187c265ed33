"""Reading the YAML of a recipe, with each mistake named."""

import re
from pathlib import Path
from typing import Any

import yaml

from fangyan.errors import UsageError
from fangyan.yaml_text import load_yaml, read_yaml_bytes

_WIDE_AFTER_KEY = "(?m)^[ -]*[a-z_]+(：|:\u00a0|:\u3000)".encode()


def read_recipe_text(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        raise UsageError(f"There is no recipe at {path}.")
    values = parse_yaml(read_yaml_bytes(path), str(path))
    if not isinstance(values, dict):
        raise UsageError(f"{path} is not a recipe: expected keys such as model.")
    return values


def parse_yaml(text: str | bytes, place: str) -> Any:
    if found := re.search(_WIDE_AFTER_KEY, data := text.encode() if isinstance(text, str) else text):
        line_number = data.count(b"\n", 0, found.end()) + 1
        raise UsageError(f"{place}, line {line_number}: write a plain colon and space after the key.")
    return load_yaml(text, place, _Loader)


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
