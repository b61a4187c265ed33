"""`fangyan identify`."""

from typing import Annotated

from typer import Option

from fangyan.cli.options import (
    ChannelsOption,
    DeviceOption,
    DialectFormatOption,
    EncodingOption,
    EngineOption,
    HubOption,
    IdentifierOption,
    InputsArgument,
    OutputOption,
    OverwriteOption,
    PrecisionOption,
    QuietOption,
    RateOption,
    SkipExistingOption,
    ThreadsOption,
    TierOption,
    TrackOption,
    WorkersOption,
    existing_choice,
    track_choice,
)
from fangyan.cli.results import finish_if_complete, name_missing_labels, started, write_results
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.identification.labels import no_labels
from fangyan.identification.settings import MAX_VIEWS
from fangyan.identification.stored import identifier_files
from fangyan.jobs.job import Job
from fangyan.jobs.task import Task
from fangyan.models.catalogue import DEFAULT_MODEL, Entry
from fangyan.models.download import resolve
from fangyan.output.destination import Destination
from fangyan.output.formats import SUBTITLE_FORMATS, choose_targets
from fangyan.recognition.options import Options

_MODEL_HELP = (
    f"A model with labels of its own; by default {DEFAULT_MODEL}. "
    "With --identifier, the new place of an encoder that has moved."
)


def identify(
    inputs: InputsArgument,
    model: Annotated[list[str] | None, Option(help=_MODEL_HELP)] = None,
    identifier: IdentifierOption = None,
    views: Annotated[
        int, Option(min=0, max=MAX_VIEWS, help="With --identifier: also score this many changed views.")
    ] = 0,
    format: DialectFormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    skip_existing: SkipExistingOption = False,
    channels: ChannelsOption = "mix",
    track: TrackOption = None,
    rate: RateOption = None,
    encoding: EncodingOption = "utf-8",
    tier: TierOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    threads: ThreadsOption = None,
    engine: EngineOption = "local",
    workers: WorkersOption = None,
    hub: HubOption = "auto",
    quiet: QuietOption = False,
) -> None:
    """Name the dialect of each recording and of each of its segments, without transcribing."""
    from fangyan.corpus.inputs import collect_clips

    existing = existing_choice(overwrite, skip_existing)
    targets = choose_targets(format or [], output or [])
    formats = {target.format for target in targets}
    if not formats.isdisjoint(SUBTITLE_FORMATS):
        raise UsageError("Subtitles need text: use `fangyan transcribe`, or write text or JSON Lines.")
    models = model or ([] if identifier else [DEFAULT_MODEL])
    if not identifier:
        _check_own_labels(models, views)
    clips = collect_clips(inputs, encoding=encoding, tier=tier)
    read = [*inputs, *identifier_files(identifier or [])]
    destinations = [Destination(target, clips, read, dialects_only=True) for target in targets]
    options = Options(
        channels=channels, track=track_choice(track), rate=rate, challenge="challenge" in formats
    )
    task = Task(
        tuple(models),
        tuple(identifier or ()),
        options,
        device,
        precision,
        hub,
        threads,
        tuple(each.path for each in destinations if each.path),
        dialects_only=True,
        views=views,
    )
    with Job(destinations, clips, inputs, existing) as job:
        if finish_if_complete(job):
            return
        with started(engine, task, workers, job) as running:
            if options.challenge and set(running.dialects).isdisjoint(CHALLENGE_LABELS):
                labels = ", ".join(running.dialects)
                raise UsageError(f"{running.name} gives none of the challenge's labels, only {labels}.")
            name_missing_labels(running.name, running.dialects)
            write_results(job, running, quiet)


def _check_own_labels(models: list[str], views: int) -> None:
    """Refuse now, not after a long download."""
    if views or len(models) > 1:
        raise UsageError("Only trained identifiers can fuse views or models: pass --identifier.")
    source = resolve(models[0])
    if isinstance(source, Entry) and "dialect" not in source.abilities:
        raise no_labels(source.name)
