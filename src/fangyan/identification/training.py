"""From labelled clips to an identifier's folder, and a report on how well it does."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from fangyan.corpus.clip import Clip
from fangyan.corpus.manifest import read_manifest
from fangyan.errors import AudioError, DataError, UsageError
from fangyan.files import check_output
from fangyan.identification.back_ends import linear_training, neural_training, tabpfn
from fangyan.identification.encoders import usual_layers
from fangyan.identification.examples import view_counts
from fangyan.identification.features import Cached, Extractor, extract
from fangyan.identification.folds import assign_folds, group_values
from fangyan.identification.material import Fitted, Material, Track
from fangyan.identification.places import encoder_digest
from fangyan.identification.settings import MAX_LABELS, MAX_MODELS, Settings
from fangyan.identification.stored import Source, StoredIdentifier, identifier_files
from fangyan.models.catalogue import Entry
from fangyan.models.download import resolve
from fangyan.models.registry import locate_model, open_checkpoint
from fangyan.options import Device, Hub, LoadOptions, Precision
from fangyan.runtime.placement import Placement, set_up
from fangyan.scoring import Evaluation, Inputs, Row, evaluate
from fangyan.scoring.terminal import render_text

_FIT = {"linear": linear_training.fit, "tabpfn": tabpfn.fit, "neural": neural_training.fit}


@dataclass(frozen=True)
class Report:
    """Printing it gives the accuracy of each dialect on held-out clips, and the confusion matrix."""

    evaluation: Evaluation
    optimistic: tuple[str, ...]  # The labels with too few groups, whose clips were split singly.
    unreadable: dict[str, str]  # The cause, by key. These clips were left out,
    silent: list[str]  # and so were these.

    def __str__(self) -> str:
        return render_text(self.evaluation)


def _untracked(items: Sequence[int], title: str) -> Iterable[int]:
    return items


def train_identifier(
    manifests: Iterable[str | Path] | str | Path,
    models: Sequence[str | Path] | str | Path,
    output: str | Path,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    encoding: str = "utf-8",
    tier: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    hub: Hub = "auto",
    threads: int | None = None,
    track: Track = _untracked,
) -> Report:
    """Train a classifier over the encoders of `models`, and write it to the folder `output`.

    `track` wraps each long loop, to show progress.
    """
    settings, output = settings or Settings(), Path(output)
    sources = [Path(each) for each in ([manifests] if isinstance(manifests, str | Path) else manifests)]
    models = [models] if isinstance(models, str | Path) else models
    placement = set_up(LoadOptions(device, precision, threads, hub))
    _check_request(models, output, settings, sources, overwrite)
    needs_text = settings.back_end == "neural" and settings.neural.character_loss > 0
    listed = _read_sets(sources, encoding, tier, needs_text)
    clips = [clip for clip in listed if clip.dialect]
    _check_labels(clips, "labelled")
    group_values(clips, settings.group_by)

    extractors = open_extractors(models, settings, placement, hub)
    material, unreadable, silent = gather(clips, extractors, settings, track)
    fitted = _FIT[settings.back_end](material, settings, track)

    notes = [*fitted.notes, *_caveats(material, fitted, settings.group_by)]
    left_out = {
        "no label": len(listed) - len(clips),
        "no speech": len(silent),
        "unreadable audio": len(unreadable),
    }
    notes += [
        f"Left out for {cause}: {count} of {len(listed)} clips." for cause, count in left_out.items() if count
    ]
    evaluation = _evaluate(material, fitted, notes)
    [scores] = evaluation.systems
    record = {
        "settings": asdict(settings),
        "clips": Counter(each.clip.dialect for each in material.cached),
        "held_out_accuracy": {label: figure.accuracy for label, figure in scores.dialects.items()},
        "optimistic": material.folds.optimistic,
    }
    encoders = tuple(
        replace(extractor.source, layers=tuple(layers))
        for extractor, layers in zip(extractors, fitted.layers, strict=True)
    )
    StoredIdentifier(output, settings.back_end, material.labels, encoders).save(
        fitted.tensors, fitted.tuned, record
    )
    return Report(evaluation, material.folds.optimistic, unreadable, silent)


def open_extractors(
    models: Sequence[str | Path], settings: Settings, placement: Placement, hub: Hub = "auto"
) -> list[Extractor]:
    extractors: list[Extractor] = []
    for number, model in enumerate(models):
        folder, entry = locate_model(model, hub), resolve(model)
        checkpoint, digest = open_checkpoint(folder), encoder_digest(folder)
        depth = checkpoint.encoder_depth
        if any(other.source.digest == digest for other in extractors):
            raise UsageError(f"The model {model} is named twice.")
        wanted = tuple(sorted({*settings.layers[number]})) if settings.layers else usual_layers(depth)
        if not wanted or not 1 <= wanted[0] <= wanted[-1] <= depth:
            raise UsageError(f"The encoder of {model} has layers 1 to {depth}.")
        if settings.neural.unfreeze > wanted[-1]:
            raise UsageError(f"Only {wanted[-1]} layers of {model} are run, so no more can be unfrozen.")
        if settings.neural.unfreeze and "unfreeze" not in checkpoint.training_settings:
            raise UsageError(f"The encoder of {model} cannot be unfrozen here. `fangyan train` adapts it.")
        pooled = settings.back_end != "neural"
        # Pooled features are small, so all layers are kept, and choosing others later costs nothing.
        layers = tuple(range(1, depth + 1) if pooled else wanted)
        name = entry.name if isinstance(entry, Entry) else str(entry.resolve())
        extractors.append(Extractor(Source(name, digest, layers), placement, checkpoint.load, pooled))
    return extractors


def gather(
    clips: Sequence[Clip], extractors: Sequence[Extractor], settings: Settings, track: Track = _untracked
) -> tuple[Material, dict[str, str], list[str]]:
    """The usable clips' features, with why each unreadable clip was so, and the keys of silent ones."""
    counts = view_counts(clips)
    cached: list[Cached] = []
    unreadable, silent = {}, []
    for clip in (clips[index] for index in track(range(len(clips)), "Encoding")):
        try:
            found = extract(
                clip, counts[clip.dialect] if settings.views is None else settings.views, extractors
            )
        except AudioError as error:
            unreadable[clip.key] = str(error)
        else:
            if found.kinds:
                cached.append(found)
            else:
                silent.append(clip.key)
    usable = [each.clip for each in cached]
    causes = [
        *(f"{key}: {cause}" for key, cause in unreadable.items()),
        *(f"{key} is silent." for key in silent),
    ]
    _check_labels(usable, "usable", counts, causes)
    return (
        Material(cached, assign_folds(usable, settings.group_by, settings.folds), extractors),
        unreadable,
        silent,
    )


def _read_sets(sources: Sequence[Path], encoding: str, tier: str | None, needs_text: bool) -> list[Clip]:
    """Sets may number their clips alike, so a key that is taken gets its set's path in front."""
    clips: dict[str, Clip] = {}
    for source in sources:
        for clip in read_manifest(source, encoding=encoding, tier=tier, needs_text=needs_text):
            if (other := clips.get(clip.key)) is not None:
                clip = replace(clip, key=f"{source}/{clip.key}")
                if clip.key in clips or (other.audio, other.start) == (clip.audio, clip.start):
                    raise DataError(f"{source} repeats the clip '{other.key}' of an earlier set.")
            clips[clip.key] = clip
    return list(clips.values())


def _check_request(
    models: Sequence[str | Path], output: Path, settings: Settings, sources: Sequence[Path], overwrite: bool
) -> None:
    if not 1 <= len(models) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} models with --model, such as whisper-small.")
    for model in models:
        resolve(model)
    if settings.layers and len(settings.layers) != len(models):
        raise UsageError("Give --layers once for each --model, or not at all.")
    if (nearest := next(place for place in (output, *output.parents) if place.exists())).is_file():
        raise UsageError(f"An identifier is a folder, and {nearest} is a file.")
    for path in identifier_files([output]):
        check_output(path, sources, overwrite)
    if settings.back_end == "tabpfn":
        tabpfn.require_tabpfn()


def _check_labels(
    clips: Sequence[Clip], kind: str, expected: Iterable[str | None] = (), causes: Sequence[str] = ()
) -> None:
    counts = Counter(dict.fromkeys(expected, 0))
    counts.update(clip.dialect for clip in clips)
    if len(counts) < 2:
        found = f"every {kind} clip is {clips[0].dialect}" if clips else "no clip has a dialect"
        raise DataError(f"An identifier needs at least two labels to tell apart, but {found}.")
    if len(counts) > MAX_LABELS:
        raise DataError(f"There are {len(counts):,} labels, and an identifier takes at most {MAX_LABELS}.")
    # Classes are balanced, so one misspelt label would otherwise count as much as a whole dialect.
    if rare := [f"{label} has {count}" for label, count in counts.items() if count < 2]:
        reasons = f" Left out: {len(causes)}, such as {causes[0]}" if causes else ""
        raise DataError(
            f"Each label needs at least two {kind} clips, but {' and '.join(rare)}. "
            f"Add clips, correct the label or remove it.{reasons}"
        )


def _caveats(material: Material, fitted: Fitted, field: str) -> Iterable[str]:
    if len(fitted.answers) < len(material.cached):
        yield f"This back end is slow, so only one fold was held out: {len(fitted.answers)} clips."
    if labels := ", ".join(material.folds.optimistic):
        yield (
            f"The estimate is optimistic for {labels}: with too few values of {field}, clips were split "
            "singly, and the same voice or microphone may be on both sides."
        )


def _evaluate(material: Material, fitted: Fitted, notes: list[str]) -> Evaluation:
    truths, answers = {}, {}
    for index, answer in fitted.answers.items():
        clip, group = material.cached[index].clip, material.folds.group_of_clip[index]
        truths[clip.key], answers[clip.key] = (
            Row(dialect=clip.dialect, speaker=str(group)),
            Row(dialect=answer),
        )
    evaluation = evaluate(Inputs(truths, {"Held-out clips": answers}))
    return replace(evaluation, systems=[replace(evaluation.systems[0], official=None)], notes=notes)
