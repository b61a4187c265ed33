"""`fangyan train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fangyan
from fangyan.errors import FangyanError

_EXTRA = ("accelerate", "peft", "pydantic", "tensorboard")


def train(
    recipe: Annotated[Path, Argument(help="A YAML file that names the model, the data and the method.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model's folder, in place of the recipe's.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe, as in optimizer.rate=1e-5."),
    ] = None,
    check: Annotated[bool, Option("--check", help="Check the recipe, data and model, then stop.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another run in the folder.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Train a model from scratch or adapt one. Run the same command again to resume."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise FangyanError(
            f"Training needs {', '.join(missing)}. In fangyan's folder: pip install '.[train]'"
        )
    from fangyan.training.recipe_file import parse_changes, read_recipe

    chosen = read_recipe(recipe, parse_changes(settings or []) | ({"output": output} if output else {}))

    from fangyan.training import run

    fangyan.tune_process()
    run.train(chosen, overwrite=overwrite, quiet=quiet, check=check)
