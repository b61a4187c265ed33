"""The `fangyan` command: its subcommands, and how failures become exit statuses."""

import atexit
import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from fangyan.cli import data
from fangyan.cli.align import align
from fangyan.cli.identify import identify
from fangyan.cli.messages import warnings_as_messages
from fangyan.cli.models import models
from fangyan.cli.score import score
from fangyan.cli.serve import serve
from fangyan.cli.stream import stream
from fangyan.cli.train import train
from fangyan.cli.train_identifier import train_identifier
from fangyan.cli.transcribe import transcribe
from fangyan.errors import FangyanError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(transcribe)
app.command()(identify)
app.command()(align)
app.command()(stream)
app.command()(serve)
app.command()(score)
app.command()(train)
app.command()(train_identifier)
app.add_typer(data.app, name="data")
app.command()(models)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fangyan {version('fangyan')}")
        raise typer.Exit


@app.callback()
def _describe(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Name the Chinese dialect in a recording and write down what was said."""


def main() -> None:
    # torch brings objects by the hundred thousand. Searching them for cycles slows both start and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with warnings_as_messages():
            app(prog_name="fangyan")
    except (FangyanError, OSError) as error:
        print(f"fangyan: {error}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, FangyanError) else 1)
