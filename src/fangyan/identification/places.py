"""Finding an identifier's encoders, which it knows by a digest of their weights."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from fangyan.errors import ModelError
from fangyan.files import cache_folder, staged
from fangyan.models.digests import file_digest
from fangyan.models.registry import locate_model, open_checkpoint
from fangyan.options import Hub


def encoder_digest(folder: Path) -> str:
    """A digest that names the model wherever it lies. Identifiers can find it there from now on."""
    # Settings files are left out, since hubs differ in them.
    files = [path for path in open_checkpoint(folder).files if path.suffix not in (".json", ".yaml")]
    digest = hashlib.sha256(" ".join(map(file_digest, files)).encode()).hexdigest()
    with suppress(OSError), staged(_record(digest)) as temporary:
        temporary.write_bytes(os.fsencode(folder.resolve()))
    return digest


def find_encoder(model: str, digest: str, identifier: Path, hub: Hub) -> Path:
    """The model where the identifier says it is, or else where this machine last opened it."""
    places = [Path(model) if Path(model).is_absolute() else locate_model(model, hub)]
    with suppress(OSError):
        places.append(Path(os.fsdecode(_record(digest).read_bytes())))
    for place in places:
        with suppress(ModelError):
            if encoder_digest(place) == digest:
                return place
    problem = "whose weights have changed since" if any(map(Path.is_dir, places)) else "which is not there"
    raise ModelError(
        f"{identifier} was trained on the model {model}, {problem}. "
        "Name its folder once with `fangyan identify --model`, or train the identifier again."
    )


def _record(digest: str) -> Path:
    return cache_folder() / "encoders" / digest
