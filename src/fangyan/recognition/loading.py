"""From a model's name to a recogniser or an identifier that is ready to run."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path

import torch

from fangyan.audio.decode import read_samples
from fangyan.errors import ModelError, UsageError
from fangyan.identification.classifiers import open_classifier
from fangyan.identification.encoders import Encoder, describe_encoder, encoder_of
from fangyan.identification.ensemble import Ensemble, Member
from fangyan.identification.identifier import Identifier
from fangyan.identification.settings import MAX_VIEWS
from fangyan.identification.stored import Source, StoredIdentifier, read_identifiers
from fangyan.models.catalogue import CATALOGUE, DEFAULT_MODEL, Entry, Hub
from fangyan.models.checkpoint import open_checkpoint
from fangyan.models.digests import file_digest
from fangyan.models.dolphin import Dolphin
from fangyan.models.download import locate, resolve
from fangyan.models.family import Checkpoint, Samples
from fangyan.nn.network import Network
from fangyan.qwen.detect import holds_qwen, require_transformers
from fangyan.recognition.decoded import SpeechEngine
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import Device, Precision, require_choice
from fangyan.recognition.probes import calibration_clips, engine_probes
from fangyan.recognition.recognizer import Recognizer
from fangyan.runtime.calibration import Probe
from fangyan.runtime.cores import set_threads
from fangyan.runtime.kernels import best_kernel
from fangyan.runtime.placement import Placement, choose_placement, out_of_memory
from fangyan.runtime.prepare import int8_module


def load(
    model: str | Path = DEFAULT_MODEL,
    *,
    identifier: Sequence[str | Path] | str | Path | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    hub: Hub = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Open a catalogue model, fetching it if need be, or the model in a folder.

    By default it runs in half precision on a CUDA device if there is one, and otherwise in int8 on the CPU.
    `threads` sets PyTorch's thread count, for the whole process. `identifier` is the folder of a trained
    identifier, or several to fuse: it then names the dialect in the model's place.
    """
    placement = set_up(device, precision, hub, threads)
    stored = read_identifiers(identifier) if identifier else []
    folder = locate_model(model, hub)
    engine = open_engine(folder, placement)
    ensemble = _ensemble(stored, hub, placement, {folder: engine}) if stored else None
    return Recognizer(model_name(model), engine, ensemble)


def load_identifier(
    identifier: Sequence[str | Path] | str | Path,
    *,
    models: Sequence[str | Path] = (),
    views: int = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    hub: Hub = "auto",
    threads: int | None = None,
) -> Identifier:
    """Open a trained identifier's folder, or several to fuse, with the encoders that they name.

    `models` says where those encoders are, if they have moved. The scores of `views` changed views of each
    segment are fused with its own.
    """
    placement = set_up(device, precision, hub, threads)
    if not 0 <= views <= MAX_VIEWS:
        raise UsageError(f"The number of views must be from 0 to {MAX_VIEWS}, not {views}.")
    stored = read_identifiers(identifier)
    needed = {source.digest: source.model for each in stored for source in each.encoders}
    moved: dict[Path, SpeechEngine | None] = {}
    for model in [models] if isinstance(models, str | Path) else models:
        moved[folder := locate_model(model, hub)] = None
        if describe_encoder(folder)[0] not in needed:
            raise UsageError(
                f"The identifier was trained on {' and '.join(needed.values())}, not on {model}."
            )
    ensemble = _ensemble(stored, hub, placement, moved, views)
    return Identifier("+".join(str(each.folder) for each in stored), ensemble)


def set_up(device: Device, precision: Precision, hub: Hub, threads: int | None) -> Placement:
    require_choice("device", device, Device)
    require_choice("precision", precision, Precision)
    require_choice("hub", hub, Hub)
    if threads is not None and threads < 1:
        raise UsageError(f"The number of threads must be at least 1, not {threads}.")
    set_threads(threads)
    return choose_placement(device, precision)


def model_name(model: str | Path) -> str:
    source = resolve(model)
    return source.name if isinstance(source, Entry) else str(model)


def locate_model(model: str | Path, hub: Hub) -> Path:
    source = resolve(model)
    if isinstance(source, Entry) and source.family == "qwen":
        require_transformers()  # Before gigabytes are fetched.
    return locate(model, hub)


def open_engine(folder: Path, placement: Placement) -> SpeechEngine:
    try:
        if holds_qwen(folder):
            require_transformers()
            from fangyan.qwen.loading import load_qwen

            return load_qwen(folder, placement, calibration_clips(example_speech()))
        return _own_engine(open_checkpoint(folder), placement)
    except torch.OutOfMemoryError as error:
        raise out_of_memory() from error


def _own_engine(checkpoint: Checkpoint, placement: Placement) -> Engine:
    return Engine(checkpoint.family, _network(checkpoint, placement), placement)


def _ensemble(
    stored: Sequence[StoredIdentifier],
    hub: Hub,
    placement: Placement,
    at_hand: Mapping[Path, SpeechEngine | None],
    views: int = 0,
) -> Ensemble:
    """`at_hand` holds folders to look in first, each with its engine if that is already loaded."""
    folders = {describe_encoder(folder)[0]: folder for folder in at_hand}

    @cache
    def frozen(folder: Path, dithered: bool) -> Encoder:
        if dithered:
            return encoder_of(at_hand.get(folder) or open_engine(folder, placement))
        usual = frozen(folder, True)
        plain = _without_dither(usual.engine)
        return usual if plain is usual.engine else encoder_of(plain)

    def open_encoder(owner: StoredIdentifier, number: int) -> Encoder:
        source = owner.encoders[number]
        if source.digest not in folders:
            folders[source.digest] = _find_encoder(owner, source, hub)
        if not (tuned := owner.tuned_tensors(number)):
            return frozen(folders[source.digest], owner.dithered)
        base = open_checkpoint(folders[source.digest])
        checkpoint = Checkpoint(base.family, (*base.files, owner.weights), lambda: base.read() | tuned)
        engine = _own_engine(checkpoint, placement)
        return encoder_of(engine if owner.dithered else _without_dither(engine))

    members = [
        Member(
            open_classifier(each, placement.device),
            [(open_encoder(each, number), source.layers) for number, source in enumerate(each.encoders)],
        )
        for each in stored
    ]
    return Ensemble(stored[0].labels, members, placement, views)


def _without_dither(engine: SpeechEngine) -> SpeechEngine:
    """The same network behind features that have no dither. It is the same engine if they had none."""
    if not (isinstance(engine, Engine) and isinstance(engine.family, Dolphin) and engine.family.dither):
        return engine
    family = copy(engine.family)
    family.dither = 0.0
    return replace(engine, family=family)


def _find_encoder(owner: StoredIdentifier, source: Source, hub: Hub) -> Path:
    if source.model not in CATALOGUE and not Path(source.model).is_dir():
        problem = "which is not there"
    elif describe_encoder(folder := locate_model(source.model, hub))[0] != source.digest:
        problem = "whose weights have changed since"
    else:
        return folder
    raise ModelError(
        f"{owner.folder} was trained on the model {source.model}, {problem}. "
        "Name its folder once with `fangyan identify --model`, or train the identifier again."
    )


def example_speech() -> Samples:
    with as_file(files("fangyan") / "data" / "example.flac") as path:
        return read_samples(path)


def _network(checkpoint: Checkpoint, placement: Placement) -> Network:
    family = checkpoint.family

    def load_float() -> Network:
        return Network.from_state(family.config, checkpoint.read())

    def empty() -> Network:
        with torch.device("meta"):
            return Network(family.config)

    def probes(network: Network) -> list[Probe]:
        return engine_probes(Engine(family, network, placement), calibration_clips(example_speech()))

    if placement.precision == "int8" and (kernel := best_kernel()):
        identity = " ".join([str(family.config), *map(file_digest, checkpoint.files)])
        return int8_module(identity, empty, load_float, probes, kernel)
    return load_float().to(placement.device, placement.dtype)
