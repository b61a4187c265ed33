"""The checkpoint of a model that is built from fangyan's own layers: loading it, and storing it again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from safetensors.torch import load_file, save_file
from torch import Tensor

from fangyan.models.digests import file_digest
from fangyan.models.example import calibration_clips
from fangyan.models.family import Family
from fangyan.models.network_model import NetworkModel
from fangyan.models.stored import DESCRIPTION, WEIGHTS, Description, write_description
from fangyan.models.weights import Weights, explained
from fangyan.nn.config import ContextConfig, DecoderConfig, NetworkConfig
from fangyan.runtime.placement import Placement
from fangyan.runtime.prepare import placed_module

_OUTPUT, _EMBEDDING = "decoder.output.weight", "decoder.embedding.weight"


class NetworkCheckpoint:
    """`read` gives the state of the family's network, in float32. The first of `files` holds weights."""

    objective: Literal["ctc-attention", "chat"] = "ctc-attention"

    def __init__(self, family: Family, files: Sequence[Path], read: Callable[[], dict[str, Tensor]]) -> None:
        self.family, self.files, self.read = family, tuple(files), explained(files[0].parent)(read)
        self.encoder_depth = family.config.encoder.layers
        causal = ["streaming"] if family.config.encoder.causal else []
        self.training_settings = family.training_settings | {"unfreeze", *causal}

    def load(self, placement: Placement) -> NetworkModel:
        family = self.family
        network = placed_module(
            placement,
            lambda: " ".join([str(family.config), *map(file_digest, self.files)]),
            empty=family.network,
            load=lambda dtype: family.network(self.read()).to(dtype),
            probes=lambda network: NetworkModel(family, network, placement).probes(calibration_clips()),
        )
        return NetworkModel(family, network, placement)

    def variant(self, tuned: Mapping[str, Tensor], files: Sequence[Path], dither: bool) -> NetworkCheckpoint:
        if not tuned and (dither or not self.family.dither):
            return self
        family = self.family if dither else self.family.without_dither()
        return NetworkCheckpoint(
            family, [*self.files, *(files if tuned else ())], lambda: {**self.read(), **tuned}
        )


def save_stored(folder: Path, family: Family, state: Mapping[str, Tensor], record: Description) -> None:
    """Write a trained model. `state` is that of the family's network, and `record` says how it was made."""
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    if family.config.is_tied:
        del tensors[_OUTPUT]
    save_file(tensors, folder / WEIGHTS)
    write_description(folder, family.name, {"network": asdict(family.config), **family.store(folder)}, record)


def open_stored(folder: Path, description: Description, kind: type[Family]) -> NetworkCheckpoint:
    """Open what `save_stored` wrote."""
    sizes = description["network"]
    sizes["encoder"].pop("kind", None)  # Format 1 named the encoder, which follows from the family.
    parts = {"encoder": kind.encoder_config, "decoder": DecoderConfig, "context": ContextConfig}
    config = NetworkConfig(
        **sizes | {name: part(**sizes[name]) for name, part in parts.items() if sizes.get(name)}
    )
    family = kind.restore(folder, config, description)

    def read() -> dict[str, Tensor]:
        weights = Weights(folder / WEIGHTS, load_file(folder / WEIGHTS))
        if config.is_tied:
            weights.tensors[_OUTPUT] = weights[_EMBEDDING]
        return weights.rename(family.network(), None)

    return NetworkCheckpoint(family, (folder / WEIGHTS, folder / DESCRIPTION), read)
