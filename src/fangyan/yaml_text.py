"""Reading YAML within limits, since a few lines of aliases can stand for billions of values."""

from pathlib import Path
from typing import Any

import yaml

from fangyan.errors import UsageError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_CHARACTERS = 4096  # Of one value.
_CHARACTERS_A_VALUE = 32  # Long text counts as several values.


def read_yaml_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over 1 MB, which is too large for a file of settings.")
    return data


def load_yaml(text: str | bytes, place: str, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """The values in the text. Any fault is a `UsageError` that begins with `place`."""
    try:
        _check_size(text)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{place}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UsageError(f"{place} is not YAML text in UTF-8.") from None
    except (ValueError, LookupError, AttributeError) as error:  # As for the date 2026-13-01.
        raise UsageError(f"{place}: a value cannot be read ({error}). If it is text, quote it.") from None


def _check_size(text: str | bytes) -> None:
    """Measure what the text would expand to, from the parser's events and without building it."""
    count = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # The count and the depth of each finished value.
    unfinished: list[tuple[str | None, int]] = []  # Each open collection's anchor, and the count before it.
    depths = [0]  # Of the deepest item so far, in the document and in each open collection.
    for event in yaml.parse(text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):
        problem, depth = None, 0
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, count))
            depths.append(0)
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = unfinished.pop(), depths.pop() + 1
            anchored[anchor] = (count - before, depth)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (1 + len(event.value) // _CHARACTERS_A_VALUE, 0)
            count += anchored[event.anchor][0]
            if len(event.value) > MAX_CHARACTERS:
                problem = f"a value is longer than {MAX_CHARACTERS:,} characters"
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                problem = f"*{event.anchor} names no value that ends before it. If it is text, quote it"
            size, depth = anchored.get(event.anchor, (0, 0))
            count += size
        depths[-1] = max(depths[-1], depth)
        if count > MAX_VALUES:
            problem = f"there are more than {MAX_VALUES:,} values, counting those that aliases repeat"
        elif len(unfinished) + depth > MAX_DEPTH:
            problem = f"values are nested more than {MAX_DEPTH} deep"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
