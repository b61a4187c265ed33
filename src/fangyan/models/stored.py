"""The folder in which a trained model is kept: settings in JSON, weights in safetensors, a vocabulary."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.models.dolphin import Dolphin
from fangyan.models.family import Checkpoint, Family
from fangyan.models.firered import FireRed
from fangyan.models.weights import Weights
from fangyan.models.whisper import Whisper, WhisperSettings
from fangyan.nn.config import ContextConfig, DecoderConfig, EncoderConfig, NetworkConfig
from fangyan.text.vocabulary import ByteVocabulary, Vocabulary

# Raise it when an older release would misread the folder, and go on reading the older formats.
FORMAT = 2  # Format 1 had no dither.
DESCRIPTION = "fangyan.json"
_WEIGHTS, _NAMES, _TOKENIZER = "model.safetensors", "vocabulary.json", "tokenizer.json"
_OUTPUT, _EMBEDDING = "decoder.output.weight", "decoder.embedding.weight"


def save_stored(folder: Path, family: Family, state: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    """`state` is that of `Network(family.config)`, and `record` says how it was made."""
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    if family.config.decoder.tied:
        del tensors[_OUTPUT]
    save_file(tensors, folder / _WEIGHTS)
    if isinstance(family.vocabulary, ByteVocabulary):
        shutil.copyfile(family.vocabulary.path, folder / _TOKENIZER)
    else:
        _write_json(folder / _NAMES, family.vocabulary.names)
    description = {
        "format": FORMAT,
        "family": family.name,
        "network": asdict(family.config),
        "regions": family.regions if isinstance(family, Dolphin) else {},
        "dither": family.dither if isinstance(family, Dolphin) else 0.0,
        "settings": asdict(family.settings) if isinstance(family, Whisper) else {},
        "record": record,
    }
    _write_json(folder / DESCRIPTION, description)


def open_stored(folder: Path) -> Checkpoint:
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description["format"] > FORMAT:
        raise ModelError(
            f"The model in {folder} is stored in format {description['format']}, and this release reads "
            f"up to format {FORMAT}. Upgrade fangyan."
        )
    sizes = description["network"]
    parts = {"encoder": EncoderConfig, "decoder": DecoderConfig, "context": ContextConfig}
    config = NetworkConfig(
        **sizes | {name: kind(**sizes[name]) for name, kind in parts.items() if sizes.get(name)}
    )

    def read() -> dict[str, Tensor]:
        weights = Weights(folder / _WEIGHTS, load_file(folder / _WEIGHTS))
        if config.decoder.tied:
            weights.tensors[_OUTPUT] = weights[_EMBEDDING]
        return weights.rename(config, None)

    return Checkpoint(_family(folder, config, description), (folder / _WEIGHTS, folder / DESCRIPTION), read)


def _family(folder: Path, config: NetworkConfig, description: Mapping[str, Any]) -> Family:
    size = config.decoder.vocabulary
    if description["family"] == Whisper.name:
        settings = WhisperSettings(**description["settings"])
        return Whisper(config, ByteVocabulary(folder / _TOKENIZER, size), settings)
    vocabulary = Vocabulary(json.loads((folder / _NAMES).read_bytes()))
    if len(vocabulary) != size:
        raise ModelError(f"{folder / _NAMES} lists {len(vocabulary)} tokens, but the model has {size}.")
    if description["family"] == Dolphin.name:
        return Dolphin(config, vocabulary, description["regions"], float(description.get("dither", 0)))
    if description["family"] == FireRed.name:
        return FireRed(config, vocabulary)
    raise ModelError(f"The model in {folder} is of an unknown family, {description['family']}.")


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", "utf-8")
