"""Where an identifier's encoders are. Its folder may be shared, so full paths stay on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from fangyan.errors import ModelError
from fangyan.files import cache_folder, staged
from fangyan.models.catalogue import CATALOGUE

_MOST_NAMES = 2  # As in ../runs/kejia. A longer way leads through folders that are nobody else's business.


def written_place(model: str, identifier: Path) -> str:
    """A catalogue name, or the way from the identifier to a model nearby. A far one is placed beside it."""
    if model in CATALOGUE:
        return model
    folder, start = Path(model).resolve(), identifier.resolve()
    named = [each for each in (folder, *folder.parents) if not start.is_relative_to(each)]
    if len(named) > _MOST_NAMES or Path.home().resolve() in named or folder.drive != start.drive:
        return f"../{folder.name}"
    way = Path(os.path.relpath(folder, start)).as_posix()
    return way if way.startswith("..") else f"./{way}"


def present_place(written: str, digest: str, identifier: Path) -> str:
    """The written place, unless the model is not there and is still where this machine last opened it."""
    from fangyan.identification.encoders import describe_encoder

    if written in CATALOGUE:
        return written
    places = [(identifier / written).resolve()]
    with suppress(OSError):
        places.append(Path(os.fsdecode(_record(digest).read_bytes())))
    for place in places:
        with suppress(ModelError):
            if describe_encoder(place)[0] == digest:
                return str(place)
    return str(next(filter(Path.is_dir, reversed(places)), places[0]))


def remember_place(digest: str, folder: Path) -> None:
    with suppress(OSError), staged(_record(digest)) as temporary:
        temporary.write_bytes(os.fsencode(folder.resolve()))


def _record(digest: str) -> Path:
    return cache_folder() / "encoders" / bytes.fromhex(digest).hex()  # A stored digest must not be a path.
