"""`fangyan train-identifier`."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fangyan
from fangyan.cli.options import (
    EncodingOption,
    OverwriteOption,
    QuietOption,
    TierOption,
    choice,
    tell,
    with_flags,
)
from fangyan.errors import UsageError, suggest
from fangyan.identification.settings import BackEnd, NeuralSettings, Settings
from fangyan.models.catalogue import CATALOGUE
from fangyan.models.repositories import is_repository
from fangyan.options import LoadOptions, select

_DEFAULT = NeuralSettings()
_RECIPE_KEYS = ("model", "back_end", "layers", "group_by", "folds", "views", "tier", *vars(_DEFAULT))
_RANGE = re.compile(r"(\d{1,3})(?:-(\d{1,3}))?")


def _neural(help: str) -> object:
    return Option(help=help, rich_help_panel="Neural back end")


def _apply_recipe(context: typer.Context, path: Path | None) -> None:
    """A recipe's values become the defaults of the options, which check them as if they had been typed."""
    if path is None:
        return
    from fangyan.recipe_text import read_recipe_text

    defaults: dict[str, Any] = {}
    for written, value in read_recipe_text(path).items():
        if (key := str(written).lower().replace("-", "_")) not in _RECIPE_KEYS:
            raise UsageError(f"{path}: unknown key {written}. {suggest(key, _RECIPE_KEYS)}")
        if key == "model":
            defaults[key] = [_beside(path, str(each)) for each in _listed(value)]
        elif key == "layers":
            defaults[key] = [",".join(map(str, _listed(each))) for each in _listed(value)]
        elif key == "tier":
            defaults[key] = ",".join(map(str, _listed(value)))
        elif value is not None:
            defaults[key] = str(value)
    context.default_map = defaults


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _beside(recipe: Path, model: str) -> str:
    """A model's folder is relative to the recipe that names it."""
    folder = recipe.parent / os.path.expanduser(model)  # noqa: PTH111 (Path's raises for an unknown user)
    is_published = model in CATALOGUE or is_repository(model, recipe.parent)
    return str(folder) if not is_published and (folder.exists() or "/" in model) else model


@with_flags(loading=select(LoadOptions))
def train_identifier(
    manifests: Annotated[list[Path], Argument(help="Manifests or corpus folders with dialect labels.")],
    model: Annotated[list[str], Option(help="A model whose encoder to read. Repeat it to use several.")],
    output: Annotated[Path, Option("--output", "-o", help="The identifier's folder.")],
    recipe: Annotated[
        Path | None, Option(help="A YAML file of these options.", is_eager=True, callback=_apply_recipe)
    ] = None,
    back_end: Annotated[BackEnd, choice("The classifier.")] = "linear",
    layers: Annotated[
        list[str] | None, Option(help="Such as 8-11 or 6,9, once for each model. By default they are chosen.")
    ] = None,
    group_by: Annotated[str, Option(help="The field whose clips stay together in one fold.")] = "speaker",
    folds: Annotated[int, Option(help="For cross-validation.")] = 5,
    views: Annotated[
        int | None, Option(help="Changed views of each clip. By default, more for rare labels.")
    ] = None,
    epochs: Annotated[int, _neural("Passes over the examples.")] = _DEFAULT.epochs,
    rate: Annotated[float, _neural("The peak learning rate.")] = _DEFAULT.rate,
    unfreeze: Annotated[int, _neural("Also train this many top encoder layers.")] = _DEFAULT.unfreeze,
    hard_negatives: Annotated[
        float, _neural("A margin against the likeliest wrong labels.")
    ] = _DEFAULT.hard_negatives,
    family_loss: Annotated[float, _neural("The weight of the dialect's family.")] = _DEFAULT.family_loss,
    character_loss: Annotated[float, _neural("The weight of character CTC.")] = _DEFAULT.character_loss,
    unit_loss: Annotated[float, _neural("The weight of acoustic-unit CTC.")] = _DEFAULT.unit_loss,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
    tier: TierOption = None,
    quiet: QuietOption = False,
    *,
    loading: LoadOptions,
) -> None:
    """Train a dialect classifier on your own labelled clips, over the inner layers of speech encoders."""
    if layers and len(model) == 1:
        layers = [",".join(layers)]
    neural = NeuralSettings(epochs, rate, unfreeze, hard_negatives, family_loss, character_loss, unit_loss)
    settings = Settings(back_end, [_layers(text) for text in layers or ()], group_by, folds, views, neural)

    from rich.console import Console
    from rich.progress import track as show

    from fangyan.identification import training

    def track(items: Sequence[int], title: str) -> Iterable[int]:
        console = Console(stderr=True)
        return show(
            items, title, console=console, transient=True, disable=quiet or not console.is_interactive
        )

    fangyan.tune_process()
    report = training.train_identifier(
        manifests,
        model,
        output,
        settings,
        overwrite=overwrite,
        encoding=encoding,
        tier=tier,
        track=track,
        **vars(loading),
    )
    for key, cause in (dict.fromkeys(report.silent, "it holds no speech.") | report.unreadable).items():
        tell(f"{key} was left out: {cause}")
    print(report)
    tell(f"The identifier is in {output}.")
    if report.unreadable:
        raise typer.Exit(1)


def _layers(text: str) -> list[int]:
    layers: list[int] = []
    for part in text.replace(" ", "").split(","):
        if not (match := _RANGE.fullmatch(part)) or int(match[1]) > int(match[2] or match[1]):
            raise UsageError(f"--layers takes numbers and rising ranges, such as 8-11 or 6,9; not '{text}'.")
        layers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return layers
