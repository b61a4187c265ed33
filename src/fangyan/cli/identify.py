"""`fangyan identify`."""

from typing import Annotated

from typer import Option

from fangyan.cli.options import IdentifierOption, InputsArgument, with_flags
from fangyan.cli.running import RunOptions, run_job
from fangyan.errors import UsageError
from fangyan.identification.labels import no_labels
from fangyan.identification.settings import MAX_VIEWS
from fangyan.jobs.spec import JobSpec
from fangyan.models.catalogue import DEFAULT_MODEL, Entry
from fangyan.models.download import resolve
from fangyan.options import LoadOptions, Options, select

_MODEL_HELP = (
    f"A model with labels of its own; by default {DEFAULT_MODEL}. "
    "With --identifier, the new place of an encoder that has moved."
)


@with_flags(
    run=select(RunOptions, without=["line_length", "lines"]),
    options=select(Options, "Audio", without=["challenge"]),
    loading=select(LoadOptions),
)
def identify(
    inputs: InputsArgument,
    model: Annotated[list[str] | None, Option(help=_MODEL_HELP)] = None,
    identifier: IdentifierOption = None,
    views: Annotated[
        int, Option(min=0, max=MAX_VIEWS, help="With --identifier: also score this many changed views.")
    ] = 0,
    *,
    run: RunOptions,
    options: Options,
    loading: LoadOptions,
) -> None:
    """Name the dialect of each recording and of each of its segments, without transcribing."""
    if not all(target.format.layout for target in run.targets):
        raise UsageError(
            "Subtitles and RTTM need text: use `fangyan transcribe`, or write text or JSON Lines."
        )
    models = model or ([] if identifier else [DEFAULT_MODEL])
    if not identifier:  # Refuse now, not after a long download.
        if views or len(models) > 1:
            raise UsageError("Only trained identifiers can fuse views or models: pass --identifier.")
        if (
            isinstance(source := resolve(models[0]), Entry)
            and source.family
            and "dialect" not in source.abilities
        ):
            raise no_labels(source.name)
    spec = JobSpec(tuple(models), tuple(identifier or ()), options, loading, dialects_only=True, views=views)
    run_job(spec, inputs, run)
