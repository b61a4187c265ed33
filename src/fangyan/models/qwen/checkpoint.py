"""A Qwen3-ASR folder, in the makers' original layout or in that of transformers."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import save_file
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.models.digests import file_digest
from fangyan.models.example import calibration_clips, example_speech
from fangyan.models.qwen.model import QwenModel
from fangyan.models.qwen.network import QwenNetwork, empty_network, native_config
from fangyan.models.qwen.prompt import STOCK, Prompt, Replies
from fangyan.models.stored import WEIGHTS, Description, write_description
from fangyan.models.weights import explained, read_tensors, weight_files
from fangyan.runtime.placement import Placement
from fangyan.runtime.prepare import placed_module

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
    """`Checkpoint` describes the attributes. Only a model that was trained here says what it writes."""

    objective: Literal["ctc-attention", "chat"] = "chat"
    training_settings = frozenset({"loss.target", "augmentation.spec_augment"})

    def __init__(self, folder: Path, description: Description | None = None) -> None:
        self.folder, self._settings = folder, json.loads((folder / "config.json").read_bytes())
        self.config = native_config(self._settings)
        self.prompt = Prompt(folder, self.config.get_text_config().vocab_size)
        self._replies = Replies(description["target"], tuple(description["labels"])) if description else None
        self.files = (*weight_files(folder), folder / "config.json")
        self.encoder_depth: int = self.config.to_dict()["audio_config"]["encoder_layers"]

    def load(self, placement: Placement) -> QwenModel:
        network = placed_module(
            placement,
            lambda: " ".join(["qwen3-asr", *map(file_digest, self.files)]),
            empty=partial(empty_network, self.config),
            load=self.read,
            probes=lambda network: QwenModel(self.prompt, STOCK, network, placement).probes(
                calibration_clips()
            ),
        )
        replies = self._replies or QwenModel(self.prompt, STOCK, network, placement).probe_replies(
            example_speech()
        )
        return QwenModel(self.prompt, replies, network, placement)

    def variant(self, tuned: Mapping[str, Tensor], files: Sequence[Path], dither: bool) -> QwenCheckpoint:
        return self  # It has no dither, and no identifier may tune it.

    def read(self, dtype: torch.dtype = torch.float32) -> QwenNetwork:
        """A missing, misshapen or unknown tensor is an error."""
        with explained(self.folder):
            network, stored = empty_network(self.config), read_tensors(self.files[:-1])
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
        save_file(tensors, folder / WEIGHTS, {"format": "pt"})
        write_description(folder, "qwen", asdict(replies), record)
        for name in _COMPANIONS:
            if (self.folder / name).is_file():
                shutil.copyfile(self.folder / name, folder / name)

    def _key(self, name: str) -> str:
        """The name in this folder's files of one of the network's tensors."""
        if "thinker_config" not in self._settings:
            return name
        prefix = next(filter(name.startswith, _ORIGINAL_PREFIXES))
        return _ORIGINAL_PREFIXES[prefix] + name.removeprefix(prefix)


open_checkpoint = QwenCheckpoint
