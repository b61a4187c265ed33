"""From a model's name to a recogniser or an identifier that is ready to run."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from fangyan.api.identifier import Identifier
from fangyan.api.recognizer import Recognizer
from fangyan.errors import UsageError
from fangyan.identification.classifiers import open_classifier
from fangyan.identification.ensemble import Ensemble, Member
from fangyan.identification.places import encoder_digest, find_encoder
from fangyan.identification.settings import MAX_VIEWS
from fangyan.identification.stored import StoredIdentifier, read_identifiers
from fangyan.models.catalogue import DEFAULT_MODEL
from fangyan.models.download import model_name
from fangyan.models.interface import Checkpoint, SpeechModel
from fangyan.models.registry import locate_model, open_checkpoint
from fangyan.options import Device, Hub, LoadOptions, Precision
from fangyan.runtime.placement import Placement, set_up


def load(
    model: str | Path = DEFAULT_MODEL,
    *,
    identifier: Sequence[str | Path] | str | Path | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    hub: Hub = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Open a model by its catalogue name, its hub repository's id or its folder, fetching it if need be.

    By default it runs in half precision on a CUDA device if there is one, and otherwise in int8 on the CPU.
    `threads` sets PyTorch's thread count, for the whole process. `identifier` is the folder of a trained
    identifier, or several to fuse: it then names the dialect in the model's place.
    """
    placement = set_up(LoadOptions(device, precision, threads, hub))
    stored = read_identifiers(identifier) if identifier else []
    folder = locate_model(model, hub)
    loaded = open_checkpoint(folder).load(placement)
    ensemble = _ensemble(stored, hub, placement, {folder: loaded}) if stored else None
    return Recognizer(model_name(model), loaded, ensemble, hub)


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
    segment are fused with its own. The other arguments are those of `load`.
    """
    placement = set_up(LoadOptions(device, precision, threads, hub))
    if not 0 <= views <= MAX_VIEWS:
        raise UsageError(f"The number of views must be from 0 to {MAX_VIEWS}, not {views}.")
    stored = read_identifiers(identifier)
    needed = {source.digest: source.model for each in stored for source in each.encoders}
    moved: dict[Path, SpeechModel | None] = {}
    for model in [models] if isinstance(models, str | Path) else models:
        moved[folder := locate_model(model, hub)] = None
        if encoder_digest(folder) not in needed:
            raise UsageError(
                f"The identifier was trained on {' and '.join(needed.values())}, not on {model}."
            )
    ensemble = _ensemble(stored, hub, placement, moved, views)
    return Identifier("+".join(str(each.folder) for each in stored), ensemble)


def _ensemble(
    stored: Sequence[StoredIdentifier],
    hub: Hub,
    placement: Placement,
    at_hand: Mapping[Path, SpeechModel | None],
    views: int = 0,
) -> Ensemble:
    """`at_hand` holds folders to look in first, each with its model if that is already loaded."""
    folders, opened = {encoder_digest(folder): folder for folder in at_hand}, cache(open_checkpoint)
    loaded: dict[Checkpoint, SpeechModel] = {opened(folder): each for folder, each in at_hand.items() if each}

    def encoder(owner: StoredIdentifier, number: int) -> SpeechModel:
        source = owner.encoders[number]
        if source.digest not in folders:
            folders[source.digest] = find_encoder(source.model, source.digest, owner.folder, hub)
        tuned = owner.tuned_tensors(number)
        checkpoint = opened(folders[source.digest]).variant(tuned, [owner.weights], owner.dithered)
        if checkpoint not in loaded:
            loaded[checkpoint] = checkpoint.load(placement)
        return loaded[checkpoint]

    members = [
        Member(
            open_classifier(each, placement.device),
            [(encoder(each, number), source.layers) for number, source in enumerate(each.encoders)],
        )
        for each in stored
    ]
    return Ensemble(stored[0].labels, members, placement, views)
