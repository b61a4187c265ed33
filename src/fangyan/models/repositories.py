"""Models that are named by their repository on a hub, and which of a repository's files they need."""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from fnmatch import filter as matching
from pathlib import Path

from fangyan.errors import ModelError
from fangyan.files import cache_folder, staged
from fangyan.models.catalogue import CATALOGUE, Entry

_ID = re.compile(r"[A-Za-z0-9][\w.-]*/\w[\w.-]*", re.ASCII)
# Only data is fetched, and never a repository's code.
_SETTINGS = (
    *("config.json", "generation_config.json", "preprocessor_config.json", "chat_template.json"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt", "added_tokens.json"),
    *("fangyan.json", "vocabulary.json", "train.yaml", "units.txt", "dict.txt", "cmvn.ark"),
)
# For each layout, a file that marks it and the patterns of its weights. The first that fits is taken.
_LAYOUTS = (
    ("train.yaml", ["*.pt"]),
    ("cmvn.ark", ["model.pth.tar"]),
    ("model.safetensors", ["model.safetensors"]),
    ("model.safetensors.index.json", ["model.safetensors.index.json", "model-*-of-*.safetensors"]),
    ("pytorch_model.bin", ["pytorch_model.bin"]),
    ("pytorch_model.bin.index.json", ["pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"]),
)


def is_repository(model: str, folder: Path = Path()) -> bool:
    """Whether it reads as `owner/name`. If `folder` holds such an owner, it is a path, even if mistyped."""
    return bool(_ID.fullmatch(model)) and not (folder / model).parent.exists()


def repository_entry(repository: str) -> Entry:
    """The catalogue's entry if it has one. Any other lists its files only once they have been fetched."""
    for entry in CATALOGUE.values():
        if any(repository.lower() == each.lower() for ids in entry.repositories.values() for each in ids):
            return entry
    files: list[str] = []
    with suppress(OSError, ValueError):
        files = json.loads(_record(repository).read_bytes())
    return Entry(
        repository,
        "",
        0,
        "",
        {"huggingface": (repository,), "modelscope": (repository,)},
        dict.fromkeys(files),
    )


def with_files(entry: Entry, listed: Collection[str]) -> Entry:
    """The entry with those of a repository's files that its model needs, the small ones first."""
    top = sorted(name for name in listed if "/" not in name)
    for marker, patterns in _LAYOUTS:
        if marker in top and (weights := [name for each in patterns for name in matching(top, each)]):
            return replace(
                entry, files=dict.fromkeys([*(name for name in _SETTINGS if name in top), *weights])
            )
    raise ModelError("the repository holds no weights in a layout that fangyan reads")


def remember_files(entry: Entry) -> None:
    """A later load can then tell, without asking the hub, that the cached copy is whole."""
    with suppress(OSError), staged(_record(entry.name)) as temporary:
        temporary.write_text(json.dumps(list(entry.files)))


def _record(repository: str) -> Path:
    return cache_folder() / "repositories" / hashlib.sha256(repository.encode()).hexdigest()
