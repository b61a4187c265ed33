"""Reading the makers' weight files, strictly, into our modules' names."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.nn.config import NetworkConfig
from fangyan.nn.network import Network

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
        self, config: NetworkConfig, names: NameTable | None, unused: Iterable[str] = ()
    ) -> dict[str, Tensor]:
        """The network's state. A missing, misshapen or unknown tensor is an error, bar `unused` prefixes.

        Without `names`, the tensors already have the network's own.
        """
        with torch.device("meta"):
            wanted = Network(config).state_dict()
        state, taken = {}, set()
        for name, model in wanted.items():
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
