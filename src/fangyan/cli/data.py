"""`fangyan data`: check, split and convert corpora."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from fangyan.cli.convert import asks_for_finishing, convert_results, finishing_flags
from fangyan.cli.options import EncodingOption, OverwriteOption, TierOption, with_flags
from fangyan.corpus.export import Layout, encode, render, save
from fangyan.errors import DataError, UsageError, suggest
from fangyan.files import is_stream
from fangyan.options import Options, select
from fangyan.output.formats import FORMAT_OF_SUFFIX, FORMATS
from fangyan.output.sink import write_utf8
from fangyan.output.style import LineOptions
from fangyan.output.targets import Target

if TYPE_CHECKING:
    from fangyan.corpus.check import Report
    from fangyan.corpus.clip import Clip

app = typer.Typer(no_args_is_help=True, help="Check, split and convert corpora, and convert results.")

_PROBLEMS_SHOWN = 20  # Of each kind.
_LAYOUTS: dict[str, Layout] = {each: each for each in get_args(Layout)}
_LAYOUT_OF_SUFFIX = {".jsonl": "jsonl", ".csv": "csv", ".tsv": "tsv", ".list": "wenet"}
# Here `jsonl` means a manifest, so the JSON Lines of `transcribe` need another name.
_RESULT_FORMATS = {"results" if name == "jsonl" else name: each for name, each in FORMATS.items()}

Manifest = Annotated[Path, typer.Argument(metavar="MANIFEST", help="A list of clips or a corpus folder.")]


@app.callback()
def _start() -> None:
    write_utf8(sys.stdout)


@app.command()
@with_flags(options=select(Options, "track", "rate"))
def check(
    manifests: Annotated[
        list[Path], typer.Argument(metavar="MANIFEST...", help="One list or folder for each set.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every problem.")] = False,
    encoding: EncodingOption = "utf-8",
    tier: TierOption = None,
    *,
    options: Options,
) -> None:
    """Count hours and speakers, and find bad audio, implausible text and leaks between sets."""
    import json
    from dataclasses import asdict

    from rich.console import Console
    from rich.progress import Progress

    from fangyan.corpus.check import check_sets
    from fangyan.corpus.manifest import read_manifest

    sets = {str(path): read_manifest(path, encoding=encoding, tier=tier) for path in manifests}
    if len(sets) < len(manifests):
        raise UsageError("The same set is named twice.")
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Reading audio", total=sum(map(len, sets.values())))
        report = check_sets(sets, lambda: progress.advance(task), track=options.track, rate=options.rate)
    if as_json:
        print(json.dumps(asdict(report), ensure_ascii=False, indent=2))
    else:
        _print_report(report)
    raise typer.Exit(1 if report.problems else 0)


@app.command()
def split(
    manifest: Manifest,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for train, dev and test.jsonl.")],
    dev: Annotated[float, typer.Option(help="The share of speakers for validation; 0 for none.")] = 0.1,
    test: Annotated[
        float | None, typer.Option(help="The share of speakers for testing: 0.1, or 0 with --held-out.")
    ] = None,
    held_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The test set: a manifest, or a speaker or key on each line."),
    ] = None,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="An earlier split whose sets to keep; by default, the output's."),
    ] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Ignore the split in the output folder.")] = False,
    seed: Annotated[int, typer.Option(help="The same seed gives the same split.")] = 0,
    group_by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Keep clips together by this field, not by speaker.")
    ] = None,
    by_clip: Annotated[bool, typer.Option("--by-clip", help="Let one speaker be in several sets.")] = False,
    encoding: EncodingOption = "utf-8",
    tier: TierOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Divide a corpus into sets that share no speaker. A speaker keeps their set as the corpus grows."""
    from fangyan.corpus.manifest import read_manifest
    from fangyan.corpus.split import SETS, split_clips

    if group_by and by_clip:
        raise UsageError("Pass either --group-by or --by-clip, not both.")
    if keep and afresh:
        raise UsageError("Pass either --keep or --afresh, not both.")
    _require_folder(output)
    folder = keep or (output if overwrite and not afresh else None)
    lists = [file for name in SETS if folder and (file := folder / f"{name}.jsonl").is_file()]
    if keep and not lists:
        raise UsageError(f"{keep} holds no train.jsonl, dev.jsonl or test.jsonl to keep.")
    try:
        earlier = {file.stem: read_manifest(file, audio="optional", needs_text=False) for file in lists}
    except DataError as error:
        raise DataError(f"Cannot keep the earlier sets, which --afresh would ignore. {error}") from None
    clips = read_manifest(manifest, encoding=encoding, tier=tier, audio="optional")
    grouping = None if by_clip else group_by or "speaker"
    shares = {"test": (0 if held_out else 0.1) if test is None else test, "dev": dev}
    listed = _held_out_names(held_out, encoding) if held_out else []
    sets = split_clips(clips, shares, seed=seed, group_by=grouping, held_out=listed, earlier=earlier)
    # A set left from an earlier split would overlap the new ones.
    files: dict[Path, str | None] = {output / "dev.jsonl": None, output / "test.jsonl": None}
    for name, members in sets.items():
        files |= render(members, "jsonl", output / f"{name}.jsonl")
    save(files, [*_inputs(manifest, clips), *filter(None, [held_out])], overwrite)
    if earlier:
        print(f"Kept the sets in {folder}. With --afresh, the seed and shares alone decide.", file=sys.stderr)
    _print_split(sets)
    for name, share in shares.items():
        if share and not held_out and (actual := len(sets[name]) / len(clips)) > 2.5 * share:
            advice = "With few or uneven groups, try another --seed, or choose them with --held-out."
            print(f"{name} has {actual:.0%} of the clips. {advice}", file=sys.stderr)


@app.command()
@with_flags(options=finishing_flags(), subtitles=select(LineOptions))
def convert(
    manifest: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A list of clips, a corpus folder or a file of results.")
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="PATH", help="A file, a folder, or - for standard output."),
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--format",
            "--to",
            metavar="FORMAT",
            help=f"For a corpus: {', '.join(_LAYOUTS)}. For results: also {', '.join(_RESULT_FORMATS)}. "
            "By default, what the output's suffix says.",
        ),
    ] = None,
    encoding: EncodingOption = "utf-8",
    tier: TierOption = None,
    overwrite: OverwriteOption = False,
    *,
    options: Options,
    subtitles: LineOptions,
) -> None:
    """Write a corpus in another layout, or stored results as subtitles or text. No audio is decoded."""
    finishes = asks_for_finishing(options)
    chosen = name.lower() if name else _implied_format(Path(output), finishes)
    if chosen in _RESULT_FORMATS:
        convert_results(manifest, Target(_RESULT_FORMATS[chosen], output), options, subtitles, overwrite)
    elif chosen not in _LAYOUTS:
        raise UsageError(f"Unknown format '{name}'. {suggest(chosen, [*_LAYOUTS, *_RESULT_FORMATS])}")
    elif finishes:
        raise UsageError(
            f"A corpus's text is not finished on the way to {chosen}. Finish results with --to results, "
            "and then convert that file."
        )
    else:
        _convert_corpus(manifest, Path(output), _LAYOUTS[chosen], encoding, tier, overwrite)


def _implied_format(output: Path, finishes: bool) -> str:
    suffix = output.suffix.lower()
    format = FORMAT_OF_SUFFIX.get(suffix)
    if format and format.name not in _LAYOUTS:
        return format.name
    layout = _LAYOUT_OF_SUFFIX.get(suffix, "jsonl" if _is_piped(output) else None)
    if finishes and (format or layout == "jsonl"):
        return "results"
    if layout is None:
        others = [suffix for suffix, each in FORMAT_OF_SUFFIX.items() if each.name not in _LAYOUTS]
        suffixes = ", ".join([*_LAYOUT_OF_SUFFIX, *others])
        raise UsageError(f"Pass --format, or end the output's name with {suffixes}.")
    return layout


def _is_piped(output: Path) -> bool:
    return str(output) == "-" or is_stream(output)


def _convert_corpus(
    manifest: Path, output: Path, layout: Layout, encoding: str, tier: str | None, overwrite: bool
) -> None:
    from fangyan.corpus.manifest import read_manifest

    is_piped = _is_piped(output)
    if layout == "kaldi" and is_piped:
        raise UsageError("Kaldi's layout is several files. Name a folder to write into.")
    if layout == "kaldi":
        _require_folder(output)
    elif output.suffix.lower() == ".gz":
        raise UsageError("Output is not compressed. Name it without .gz.")
    clips = read_manifest(manifest, encoding=encoding, tier=tier, audio="optional")
    files = render(clips, layout, output, movable=not is_piped)
    if str(output) == "-":
        sys.stdout.buffer.write(encode(files[output] or ""))
        return
    save(files, _inputs(manifest, clips), overwrite)
    print(f"Wrote {len(clips)} clips to {output}.", file=sys.stderr)


def _held_out_names(path: Path, encoding: str) -> list[str]:
    from fangyan.corpus.manifest import read_manifest
    from fangyan.corpus.rows import JSON_SUFFIXES, SHEET_SUFFIXES, numbered_lines, read_text, suffix_of

    if path.is_dir() or suffix_of(path) in JSON_SUFFIXES + SHEET_SUFFIXES:
        return [clip.key for clip in read_manifest(path, encoding=encoding, audio=False, needs_text=False)]
    if not (names := [line for _, line in numbered_lines(read_text(path, encoding))]):
        raise DataError(f"{path} names no speaker or key to hold out.")
    return names


def _require_folder(output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is a file. Name a folder to write into.")


def _inputs(manifest: Path, clips: Sequence[Clip]) -> list[Path]:
    from fangyan.corpus.manifest import list_files
    from fangyan.corpus.sidecars import sidecar_files

    texts = sidecar_files(manifest) if manifest.is_dir() else []
    return [*list_files(manifest), *texts, *{clip.audio for clip in clips if clip.audio}]


def _print_report(report: Report) -> None:
    for name in dict.fromkeys(summary.set for summary in report.dialects):
        rows = [summary for summary in report.dialects if summary.set == name]
        print(_printable(name))
        _print_table(
            ["dialect", "clips", "hours", "speakers", "no speaker", "no text"],
            (
                [
                    row.dialect,
                    row.clips,
                    f"{row.hours:.3f}",
                    row.speakers,
                    row.without_speaker,
                    row.without_text,
                ]
                for row in rows
            ),
        )
        print(f"{sum(row.clips for row in rows)} clips, {sum(row.hours for row in rows):.3f} hours\n")
    for kind, count in Counter(problem.kind for problem in report.problems).items():
        print(f"{kind}: {count}")
        for problem in [problem for problem in report.problems if problem.kind == kind][:_PROBLEMS_SHOWN]:
            print(_printable(f"  {problem.set}: {problem.subject}: {problem.detail}"))
        if count > _PROBLEMS_SHOWN:
            print(f"  and {count - _PROBLEMS_SHOWN} more; --json lists them all")
    if not report.problems:
        print("No problems found.")


def _print_split(sets: dict[str, list[Clip]]) -> None:
    from itertools import combinations

    from fangyan.corpus.overlap import shared_speakers

    counts = {name: Counter(clip.dialect for clip in clips) for name, clips in sets.items()}
    dialects = sorted(set().union(*counts.values()), key=str)
    _print_table(["clips", *sets], ([label, *(counts[name][label] for name in sets)] for label in dialects))
    for name in sets:
        if absent := ", ".join(label or "unlabelled" for label in dialects if not counts[name][label]):
            print(_printable(f"{name} has no {absent}: too few speakers or groups."), file=sys.stderr)
    for first, second in combinations(sets, 2):
        if speakers := shared_speakers(sets[first], sets[second]):
            print(f"Speakers in both {first} and {second}: {len(speakers)}.", file=sys.stderr)


def _print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*("unlabelled" if cell is None else _printable(str(cell)) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def _printable(text: str) -> str:
    """Text from a manifest must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
