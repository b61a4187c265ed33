"""Reading the makers' weight files, strictly, into our modules' names."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fangyan.errors import ModelError
from fangyan.models.catalogue import WEIGHT_NAMES
from fangyan.models.pickles import read_pickle

# Our module or tensor, with {} for a block's number, to the makers'. Several of theirs are stacked into one.
NameTable = Mapping[str, str | tuple[str, ...]]


class Weights:
    """A checkpoint's tensors by the makers' names. Every complaint names the file and the key."""

    def __init__(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        self.path = path
        self.tensors = dict(tensors)

    def __getitem__(self, key: str) -> Tensor:
        if not isinstance(self.tensors.get(key), Tensor):
            raise ModelError(f"{self.path} lacks the tensor {key}.")
        return self.tensors[key]

    def count(self, prefix: str) -> int:
        """How many numbered blocks follow the prefix."""
        return len({key.removeprefix(prefix).split(".")[0] for key in self.tensors if key.startswith(prefix)})

    def pop(self, key: str) -> Tensor:
        tensor = self[key].float()
        del self.tensors[key]
        return tensor

    def add_zero_bias(self, module: str) -> None:
        """Give a layer that has no bias a neutral one, so that it can be stacked with layers that do."""
        self.tensors.setdefault(f"{module}.bias", torch.zeros(len(self[f"{module}.weight"])))

    def rename(
        self, network: nn.Module, names: NameTable | None, unused: Iterable[str] = ()
    ) -> dict[str, Tensor]:
        """The network's state. A missing, misshapen or unknown tensor is an error, bar `unused` prefixes.

        Without `names`, the tensors already have the network's own.
        """
        state, taken = {}, set()
        for name, model in network.state_dict().items():
            keys = [name] if names is None else _sources(name, names)
            parts = [self._fit(key, (len(model) // len(keys), *model.shape[1:])) for key in keys]
            state[name] = parts[0] if len(parts) == 1 else torch.cat(parts)
            taken.update(keys)
        unused = tuple(unused)
        if unknown := [key for key in self.tensors if key not in taken and not key.startswith(unused)]:
            raise ModelError(f"{self.path} holds {len(unknown)} unknown tensors, such as {unknown[0]}.")
        return state

    def _fit(self, key: str, shape: tuple[int, ...]) -> Tensor:
        tensor = self[key]
        # A pointwise convolution is a linear layer with a trailing axis of one.
        if [size for size in tensor.shape if size != 1] != [size for size in shape if size != 1]:
            raise ModelError(f"{self.path}: {key} has the shape {tuple(tensor.shape)}, not {shape}.")
        return tensor.reshape(shape).float()


def _sources(name: str, names: NameTable) -> list[str]:
    numbers = re.findall(r"\.(\d+)\.", name)
    template = re.sub(r"\.\d+\.", ".{}.", name)
    module, _, leaf = template.rpartition(".")
    theirs, suffix = (names[template], "") if template in names else (names[module], f".{leaf}")
    return [source.format(*numbers) + suffix for source in ((theirs,) if isinstance(theirs, str) else theirs)]


def within(ours: str, theirs: str, names: NameTable) -> NameTable:
    """A table for the parts of a module, made absolute."""
    return {
        f"{ours}.{name}": tuple(
            f"{theirs}.{part}" for part in ((parts,) if isinstance(parts, str) else parts)
        )
        for name, parts in names.items()
    }


def feed_forward(ours: str, norm: str, up: str, down: str) -> NameTable:
    return {f"{ours}.norm": norm, f"{ours}.up": up, f"{ours}.down": down}


def decoder_attention(own: str, cross: str, layers: tuple[str, str, str, str]) -> NameTable:
    """Both attentions of a decoder block, given the makers' names for query, key, value and output."""
    query, key, value, out = layers
    return {
        **within("own", own, {"qkv": (query, key, value), "out": out}),
        **within("cross", cross, {"query": query, "key_value": (key, value), "out": out}),
    }


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a model's files into a `ModelError` that names the cause."""
    try:
        yield
    except FileNotFoundError as error:
        raise ModelError(f"The model is incomplete: {error.filename or error} is missing.") from error
    except KeyError as error:
        raise ModelError(
            f"The model in {folder} is not of a supported kind: it lacks the setting {error}."
        ) from error
    except (ValueError, TypeError, AttributeError, SafetensorError) as error:
        raise ModelError(f"The model in {folder} has a damaged file: {error}") from error


def weight_files(folder: Path) -> list[Path]:
    """The weights in a folder that transformers wrote: safetensors or a pickle, whole or in shards."""
    for name in WEIGHT_NAMES:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            return [folder / Path(shard).name for shard in sorted(shards)]
    raise FileNotFoundError(f"{folder / WEIGHT_NAMES[0]}")


def read_tensors(files: Iterable[Path]) -> dict[str, Tensor]:
    parts = (load_file(path) if path.suffix == ".safetensors" else read_pickle(path) for path in files)
    return {key: tensor for part in parts for key, tensor in part.items()}


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file of settings that a published folder may lack."""
    return json.loads(path.read_bytes()) if path.is_file() else {}
