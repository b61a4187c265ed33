"""A Qwen3-ASR folder, in the makers' original layout or in that of transformers."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.models.checkpoint import _explained
from fangyan.models.stored import DESCRIPTION, FORMAT
from fangyan.qwen.network import QwenNetwork, empty_network, native_config
from fangyan.qwen.prompt import Prompt, Replies

_WEIGHTS = "model.safetensors"
_OUTPUT, _EMBEDDING = "lm_head.weight", "model.language_model.embed_tokens.weight"
_ORIGINAL_PREFIXES = {
    "model.multi_modal_projector.linear_1.": "thinker.audio_tower.proj1.",
    "model.multi_modal_projector.linear_2.": "thinker.audio_tower.proj2.",
    "model.audio_tower.": "thinker.audio_tower.",
    "model.language_model.": "thinker.model.",
    "lm_head.": "thinker.lm_head.",
}
# What other programs need beside the weights.
_COMPANIONS = (
    "config.json",
    *("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt", "added_tokens.json"),
    *("special_tokens_map.json", "chat_template.json", "chat_template.jinja", "generation_config.json"),
    *("preprocessor_config.json", "processor_config.json"),
)


class QwenCheckpoint:
    """Opening reads no weights."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _explained(folder):
            self._settings = json.loads((folder / "config.json").read_bytes())
            self.config = native_config(self._settings)
            self.prompt = Prompt(folder, self.config.get_text_config().vocab_size)
            self.replies = _stored_replies(folder)
            self._shards = _shards(folder)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file on which the network depends."""
        return (*self._shards, self.folder / "config.json")

    def load(self, dtype: torch.dtype = torch.float32) -> QwenNetwork:
        """A missing, misshapen or unknown tensor is an error."""
        with _explained(self.folder):
            network = empty_network(self.config)
            stored = {key: tensor for shard in self._shards for key, tensor in load_file(shard).items()}
        # Of two tied tables, a file may hold either or both.
        tables = [self._key(_EMBEDDING), self._key(_OUTPUT)]
        if self.config.tie_word_embeddings and (found := [key for key in tables if key in stored]):
            stored = dict.fromkeys(tables, stored[found[0]]) | stored
        state = {}
        for name, wanted in network.state_dict().items():
            if (key := self._key(name)) not in stored:
                raise ModelError(f"The model in {self.folder} lacks the tensor {key}.")
            state[name] = tensor = stored.pop(key)
            if tensor.shape != wanted.shape:
                raise ModelError(
                    f"{self.folder}: {key} has the shape {tuple(tensor.shape)}, not {tuple(wanted.shape)}."
                )
        if stored:
            raise ModelError(f"{self.folder} holds {len(stored)} unknown tensors, such as {min(stored)}.")
        if tied := self.config.tie_word_embeddings and state[_OUTPUT].equal(state[_EMBEDDING]):
            del state[_OUTPUT]
        network.load_state_dict(
            {name: tensor.to(dtype) for name, tensor in state.items()}, strict=not tied, assign=True
        )
        if tied:
            network.lm_head.weight = network.get_parameter(_EMBEDDING)
        return network.eval().requires_grad_(False)

    def save_adapted(
        self, folder: Path, state: Mapping[str, Tensor], replies: Replies, record: Mapping[str, Any]
    ) -> None:
        """Write new weights in this model's layout, so that whatever opens this model opens them too."""
        tensors = {self._key(name): each.to("cpu", torch.bfloat16, copy=True) for name, each in state.items()}
        save_file(tensors, folder / _WEIGHTS, {"format": "pt"})
        description = {"format": FORMAT, "family": "qwen", **asdict(replies), "record": record}
        (folder / DESCRIPTION).write_text(json.dumps(description, ensure_ascii=False, indent=1), "utf-8")
        for name in _COMPANIONS:
            if (self.folder / name).is_file():
                shutil.copyfile(self.folder / name, folder / name)

    def _key(self, name: str) -> str:
        """The name in this folder's files of one of the network's tensors."""
        if "thinker_config" not in self._settings:
            return name
        prefix = next(filter(name.startswith, _ORIGINAL_PREFIXES))
        return _ORIGINAL_PREFIXES[prefix] + name.removeprefix(prefix)


def _stored_replies(folder: Path) -> Replies | None:
    """Only a model that was trained here says what it writes."""
    if not (folder / DESCRIPTION).is_file():
        return None
    description = json.loads((folder / DESCRIPTION).read_bytes())
    if description["format"] > FORMAT:
        raise ModelError(f"The model in {folder} was stored by a later release. Upgrade fangyan.")
    return Replies(description["target"], tuple(description["labels"]))


def _shards(folder: Path) -> list[Path]:
    index, names = folder / f"{_WEIGHTS}.index.json", [_WEIGHTS]
    if index.is_file() and not (folder / _WEIGHTS).is_file():
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    shards = [folder / Path(name).name for name in names]
    for shard in shards:
        shard.stat()  # Names a missing one before any work is done.
    return shards
