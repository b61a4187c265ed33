"""`fangyan transcribe`."""

import sys
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fangyan
from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS, KNOWN_LABELS, canonical_label, require_label
from fangyan.models.catalogue import DEFAULT_MODEL, Entry, Hub
from fangyan.models.download import resolve
from fangyan.output.destination import Destination, Format, infer_format
from fangyan.output.writers import one_line
from fangyan.recognition.options import Channels, Device, Options, Precision, Search
from fangyan.results import Segment, Transcript
from fangyan.text.script import Script


def _choice(help: str) -> object:
    return Option(help=help, case_sensitive=False)


def transcribe(
    inputs: Annotated[
        list[Path], Argument(help="Audio or video files, folders or manifests.", readable=False)
    ],
    model: Annotated[str, Option(help="A name from `fangyan models`, or a folder.")] = DEFAULT_MODEL,
    dialect: Annotated[str | None, Option(help="Force this dialect, by label or Chinese name.")] = None,
    format: Annotated[Format | None, _choice("By default, as -o's extension says, or text.")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A file; a folder for the challenge format or for several subtitles."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing output.")] = False,
    script: Annotated[Script, _choice("The characters to write.")] = "simplified",
    channels: Annotated[Channels, _choice("Mix the channels, or transcribe each apart.")] = "mix",
    encoding: Annotated[str, Option(help="The encoding of manifests, such as gb18030.")] = "utf-8",
    device: Annotated[Device, _choice("Where the model runs.")] = "auto",
    precision: Annotated[Precision, _choice("The arithmetic that the model runs in.")] = "auto",
    threads: Annotated[int | None, Option(min=1, help="The number of CPU threads.")] = None,
    hub: Annotated[Hub, _choice("Where to download from; auto tries both.")] = "auto",
    search: Annotated[Search | None, _choice("By default, the search that the model's makers use.")] = None,
    beam: Annotated[int | None, Option(help="The beam width; by default, the makers'.")] = None,
    full_window: Annotated[bool, Option("--full-window", help="Whisper: always pad to 30 s.")] = False,
    no_detect_speech: Annotated[
        bool, Option("--no-detect-speech", help="Decode a clip whole if it fits the model's window.")
    ] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress bar while transcribing.")] = False,
) -> None:
    """Write down what was said, and name the dialect if the model can."""
    from fangyan.corpus.inputs import collect_clips

    format = format or infer_format(output)
    options = Options(
        dialect=dialect,
        script=script,
        channels=channels,
        search=search,
        beam=beam,
        words=format not in ("text", "challenge"),
        full_window=full_window,
        detect_speech=not no_detect_speech,
        challenge=format == "challenge",
    )
    _check_names(model, dialect)
    clips = collect_clips(inputs, encoding=encoding)
    destination = Destination(format, output, clips, inputs, overwrite)

    recognizer = fangyan.load(model, device=device, precision=precision, hub=hub, threads=threads)
    results = recognizer.run(clips, options)
    if format == "challenge":
        _name_missing_labels(recognizer.name, recognizer.dialects)
    if failures := _write_results(results, destination, recognizer.dialects, len(clips), quiet):
        if len(clips) > 1:
            _tell(f"{failures} of {len(clips)} clips failed.")
        raise typer.Exit(1)


def _check_names(model: str, dialect: str | None) -> None:
    """Refuse a wrong name now, not after a long download."""
    source = resolve(model)
    if dialect is None:
        return
    if isinstance(source, Entry):
        require_label(dialect, KNOWN_LABELS if "dialect" in source.abilities else (), source.name)
    else:
        canonical_label(dialect)  # A folder's model may have labels of its own.


def _name_missing_labels(model: str, dialects: Collection[str]) -> None:
    missing = [label for label in CHALLENGE_LABELS if label not in dialects]
    if len(missing) == len(CHALLENGE_LABELS):
        _tell(f"{model} gives none of the challenge's dialect labels, so lid.jsonl is not written.")
    elif missing:
        _tell(f"{model} can never give these labels: {', '.join(missing)}.")


def _write_results(
    results: Iterable[tuple[Clip, Segment | Transcript]],
    destination: Destination,
    dialects: Collection[str],
    clip_count: int,
    quiet: bool,
) -> int:
    """Write each result as it comes, and return the number of clips that failed."""
    from fangyan.cli.progress import ProgressBar

    failures = 0
    with ProgressBar(clip_count, quiet) as bar, closing(destination.writer(bar.stdout(), dialects)) as writer:
        for clip, result in results:
            if isinstance(result, Segment):
                writer.add_segment(clip, result)
                bar.reach(clip, result)
                continue
            writer.finish_clip(result)
            bar.finish_clip()
            if result.error is not None:
                failures += 1
                with bar.hidden():
                    _tell(f"{clip.key}: {result.error}")
    return failures


def _tell(message: str) -> None:
    print(f"fangyan: {one_line(message)}", file=sys.stderr)
