"""The folder in which an identifier is kept: a description in JSON, and weights in safetensors."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from fangyan.errors import ModelError, UsageError
from fangyan.files import staged
from fangyan.identification.settings import BackEnd
from fangyan.models.digests import file_digest

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2  # Raise it when the folder or the pooling changes, and go on reading the older formats.
_MOST_NAMES = 2  # As in ../runs/kejia. A longer way leads through folders that are nobody else's business.
_DESCRIPTION, _WEIGHTS = "identifier.json", "identifier.safetensors"


@dataclass(frozen=True)
class Source:
    """An encoder that an identifier needs."""

    model: str  # A catalogue name, a repository's id or an absolute path.
    digest: str  # Of its weights.
    layers: tuple[int, ...]  # Counted from 1.


@dataclass(frozen=True)
class StoredIdentifier:
    folder: Path
    back_end: str
    labels: tuple[str, ...]
    encoders: tuple[Source, ...]
    dithered: bool = True  # False in format 1, whose encoders were all given features without dither.

    @property
    def weights(self) -> Path:
        return self.folder / _WEIGHTS

    def classifier_tensors(self) -> dict[str, Tensor]:
        return self._under("classifier.")

    def tuned_tensors(self, encoder: int) -> dict[str, Tensor]:
        """What training changed in an encoder, by the names in its network."""
        return self._under(f"tuned.{encoder}.")

    def save(
        self, classifier: Mapping[str, Tensor], tuned: Mapping[str, Tensor], record: Mapping[str, Any]
    ) -> None:
        """Each name in `tuned` begins with its encoder's number. `record` says how it was all made."""
        from safetensors.torch import save

        tensors = {
            f"{part}.{name}": tensor.detach().cpu().contiguous()
            for part, named in {"classifier": classifier, "tuned": tuned}.items()
            for name, tensor in named.items()
        }
        with staged(self.folder / _DESCRIPTION) as description, staged(self.weights) as weights:
            weights.write_bytes(save(tensors))
            content = {
                "format": FORMAT,
                "back_end": self.back_end,
                "labels": self.labels,
                "encoders": [
                    asdict(each) | {"model": written_place(each.model, self.folder)} for each in self.encoders
                ],
                "weights": file_digest(weights),
                "record": record,
            }
            description.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", "utf-8")

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): each for name, each in self._tensors.items() if name.startswith(prefix)
        }

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        from safetensors.torch import load_file

        return load_file(self.weights)


def written_place(model: str, identifier: Path) -> str:
    """A catalogue name, or the way from the identifier to a model nearby. A far one is placed beside it.

    An identifier's folder may be shared, so full paths stay on this machine.
    """
    if not Path(model).is_absolute():
        return model
    folder, start = Path(model).resolve(), identifier.resolve()
    named = [each for each in (folder, *folder.parents) if not start.is_relative_to(each)]
    if len(named) > _MOST_NAMES or Path.home().resolve() in named or folder.drive != start.drive:
        return f"../{folder.name}"
    way = Path(os.path.relpath(folder, start)).as_posix()
    return way if way.startswith("..") else f"./{way}"


def identifier_files(folders: Sequence[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in (_DESCRIPTION, _WEIGHTS)]


def read_identifiers(folders: Sequence[str | Path] | str | Path) -> list[StoredIdentifier]:
    """One identifier, or several that can be fused. No weights are loaded yet."""
    named = [folders] if isinstance(folders, str | Path) else folders
    if not (found := [_read(Path(folder)) for folder in named]):
        raise UsageError("Name at least one identifier.")
    for other in found:
        if other.labels != found[0].labels:
            raise UsageError(
                f"Only identifiers with the same labels can be fused: {found[0].folder} has "
                f"{', '.join(found[0].labels)}, and {other.folder} has {', '.join(other.labels)}."
            )
    return found


def _read(folder: Path) -> StoredIdentifier:
    path = folder / _DESCRIPTION
    if not path.is_file():
        raise UsageError(
            f"{folder} is not a folder with an {_DESCRIPTION}. `fangyan train-identifier` writes one."
        )
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise ModelError(
                f"The identifier in {folder} is stored in format {content['format']}, and this release "
                f"reads up to format {FORMAT}. Upgrade fangyan."
            )
        encoders = tuple(
            Source(
                str((folder / each["model"]).resolve()) if each["model"].startswith(".") else each["model"],
                bytes.fromhex(each["digest"]).hex(),  # It names a file, so it must not be a path.
                tuple(map(int, each["layers"])),
            )
            for each in content["encoders"]
        )
        labels = tuple(map(str, content["labels"]))
        stored = StoredIdentifier(folder, content["back_end"], labels, encoders, content["format"] > 1)
        if stored.back_end not in get_args(BackEnd):
            raise ValueError(f"there is no {stored.back_end} back end")
        if not stored.weights.is_file() or file_digest(stored.weights) != content["weights"]:
            raise ValueError(f"{_WEIGHTS} is missing, or is not the file that was written with it")
    except (ValueError, TypeError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(f"{path} is damaged: {cause}.") from error
    return stored
