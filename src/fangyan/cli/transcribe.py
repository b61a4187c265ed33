"""`fangyan transcribe`."""

import os
from collections.abc import Collection, Sequence
from typing import Annotated

from typer import Option

from fangyan.cli.names import check_names
from fangyan.cli.options import (
    ChannelsOption,
    DeviceOption,
    DialectOption,
    EncodingOption,
    EngineOption,
    FormatOption,
    HotwordMethodOption,
    HotwordsOption,
    HubOption,
    IdentifierOption,
    InputsArgument,
    LanguageOption,
    ModelOption,
    OutputOption,
    OverwriteOption,
    PrecisionOption,
    PromptOption,
    QuietOption,
    RateOption,
    ScriptOption,
    SkipExistingOption,
    ThreadsOption,
    TierOption,
    TrackOption,
    WorkersOption,
    choice,
    existing_choice,
    hotword_methods,
    tell,
    track_choice,
)
from fangyan.cli.results import finish_if_complete, name_missing_labels, started, write_results
from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import AudioError
from fangyan.hotwords.phrases import Hotwords
from fangyan.identification.labels import forced_and_identified
from fangyan.identification.stored import identifier_files
from fangyan.jobs.job import Job
from fangyan.jobs.task import Task
from fangyan.models.catalogue import DEFAULT_MODEL, Entry
from fangyan.models.download import cached_folder, resolve
from fangyan.output.destination import Destination
from fangyan.output.formats import choose_targets
from fangyan.recognition.options import Options, Search


def transcribe(
    inputs: InputsArgument,
    model: ModelOption = DEFAULT_MODEL,
    dialect: DialectOption = None,
    language: LanguageOption = "auto",
    prompt: PromptOption = None,
    identifier: IdentifierOption = None,
    hotwords: HotwordsOption = None,
    hotword_method: HotwordMethodOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    skip_existing: SkipExistingOption = False,
    script: ScriptOption = "simplified",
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
    search: Annotated[Search | None, choice("By default, the search that the model's makers use.")] = None,
    beam: Annotated[int | None, Option(help="The beam width; by default, the makers'.")] = None,
    full_window: Annotated[bool, Option("--full-window", help="Whisper: always pad to 30 s.")] = False,
    no_detect_speech: Annotated[
        bool, Option("--no-detect-speech", help="Decode a clip whole if it fits the model's window.")
    ] = False,
    quiet: QuietOption = False,
) -> None:
    """Write down what was said, and name the dialect if the model can."""
    from fangyan.corpus.inputs import collect_clips

    existing = existing_choice(overwrite, skip_existing)
    targets = choose_targets(format or [], output or [])
    formats = {target.format for target in targets}
    options = Options(
        dialect=dialect,
        language=language,
        prompt=prompt,
        script=script,
        channels=channels,
        track=track_choice(track),
        rate=rate,
        search=search,
        beam=beam,
        words=not formats <= {"text", "challenge"},
        full_window=full_window,
        detect_speech=not no_detect_speech,
        challenge="challenge" in formats,
        hotwords=Hotwords.read(hotwords, encoding) if hotwords else None,
        hotword_methods=hotword_methods(hotword_method),
    )
    check_names(model, dialect)
    if dialect and identifier:
        raise forced_and_identified()
    clips = collect_clips(inputs, encoding=encoding, tier=tier)
    read = [*inputs, *identifier_files(identifier or []), *filter(None, [hotwords])]
    destinations = [Destination(target, clips, read) for target in targets]
    paths = tuple(each.path for each in destinations if each.path)
    task = Task((model,), tuple(identifier or ()), options, device, precision, hub, threads, paths)
    with Job(destinations, clips, inputs, existing) as job:
        if finish_if_complete(job):
            return
        if engine == "local":  # A cluster may have files that this machine lacks.
            _require_audio_before_download(model, clips)
        with started(engine, task, workers, job) as running:
            if options.challenge:
                _warn_of_labels("+".join(map(str, identifier or [])) or running.name, running.dialects)
            write_results(job, running, quiet, count_gaps=True)


def _require_audio_before_download(model: str, clips: Sequence[Clip]) -> None:
    if any(clip.audio and os.access(clip.audio, os.F_OK) for clip in clips):
        return
    if isinstance(source := resolve(model), Entry) and not cached_folder(source):
        others = ", nor does any other of the recordings" if len(clips) > 1 else ""
        raise AudioError(f"{clips[0].audio} does not exist{others}, so {source.name} was not downloaded.")


def _warn_of_labels(model: str, dialects: Collection[str]) -> None:
    if set(dialects).isdisjoint(CHALLENGE_LABELS):
        tell(f"{model} gives none of the challenge's dialect labels, so lid.jsonl is not written.")
    else:
        name_missing_labels(model, dialects)
