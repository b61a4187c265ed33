"""The chat objective: a language model learns to reply with a label and the text, or a label code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.corpus.clip import Clip
from fangyan.errors import UsageError
from fangyan.models.qwen.checkpoint import QwenCheckpoint
from fangyan.models.qwen.model import QwenModel
from fangyan.models.qwen.network import QwenNetwork, embed, encode_audio, features, reply_logits
from fangyan.models.qwen.prompt import Prompt, Replies
from fangyan.runtime.placement import Placement, choose_placement
from fangyan.training.recipe import Recipe
from fangyan.training.task import Examples, Sample, Task, Tensors, TrainingData

_Example = tuple[Tensor, Tensor, Tensor]  # Features, the reply's tokens and the weight of each.


@dataclass
class ChatExamples(Examples):
    prompt: Prompt
    replies: Replies
    label_weight: float

    def unfit(self, clip: Clip) -> str | None:
        if self.replies.target != "label":
            return super().unfit(clip)
        return None if clip.dialect in self.replies.labels else "no label that is being trained"

    def example(
        self, sample: Sample, augment: Callable[[Tensor], Tensor], rng: np.random.Generator | None
    ) -> _Example:
        prompt, label = self.prompt, sample.dialect
        if label is not None and label in self.replies.labels:
            opening, weight = self.replies.opening(prompt, label), self.label_weight
        else:
            # Not learnt, or a clip without a label would teach the model to give none.
            opening, weight = prompt.opening("Chinese"), 0.0
        text = () if self.replies.target == "label" else (*prompt.encode(sample.text), prompt.end)
        weights = torch.tensor([weight] * len(opening) + [1.0] * len(text))
        return augment(features(sample.samples)), torch.tensor([*opening, *text]), weights

    def collate(self, examples: Sequence[_Example]) -> Tensors:
        clips, replies, weights = map(list, zip(*examples, strict=True))
        return {
            "features": pad_sequence(clips, batch_first=True),
            "frames": torch.tensor(list(map(len, clips))),
            "reply": pad_sequence(replies, batch_first=True),
            "weights": pad_sequence(weights, batch_first=True),
            "tokens": torch.tensor(list(map(len, replies))),
        }


class ChatTask(Task):
    model: QwenNetwork

    def __init__(self, recipe: Recipe, checkpoint: QwenCheckpoint, data: TrainingData) -> None:
        if recipe.loss.target == "label" and len(data.labels) < 2:
            raise UsageError("loss.target: label needs training clips of at least two dialects.")
        self._checkpoint, self._prompt = checkpoint, checkpoint.prompt
        self._smoothing = recipe.loss.label_smoothing or 0.0
        base = checkpoint.load(choose_placement("cpu", "float32"))
        self.model, self.base_files = base.network, checkpoint.files
        self._replies = _grown(base.replies, recipe, data.labels)
        self.examples = ChatExamples(self._prompt, self._replies, recipe.loss.dialect)
        self.model.requires_grad_(True)
        if recipe.runtime.gradient_checkpointing:
            self.model.activation_checkpointing_enable()
            # Or gradients would be carried back through an encoder that is frozen.
            self.model.disable_input_require_grads()

    def losses(self, batch: Tensors, rng: np.random.Generator | None) -> Tensors:
        prompt, reply, weights = self._prompt, batch["reply"], batch["weights"]
        lengths = batch["tokens"].tolist()
        clips = [
            each[:frames] for each, frames in zip(batch["features"], batch["frames"].tolist(), strict=True)
        ]
        fed = [
            (*prompt.after_audio, *row[: size - 1]) for row, size in zip(reply.tolist(), lengths, strict=True)
        ]
        logits = reply_logits(
            self.model, embed(self.model, prompt.before_audio, encode_audio(self.model, clips), fed), lengths
        )
        said = torch.arange(reply.shape[1], device=reply.device) < batch["tokens"][:, None]
        loss = F.cross_entropy(logits.float(), reply[said], reduction="none", label_smoothing=self._smoothing)
        return {"loss": torch.zeros_like(weights).masked_scatter(said, loss).mul(weights).sum(1)}

    def speech_model(self, placement: Placement) -> QwenModel:
        return QwenModel(self._prompt, self._replies, self.model, placement)

    def save(self, folder: Path, record: Mapping[str, Any]) -> None:
        self._checkpoint.save_adapted(folder, self.model.state_dict(), self._replies, record)


def _grown(known: Replies, recipe: Recipe, labels: Sequence[str]) -> Replies:
    """The base model keeps its labels, and their codes, as long as it keeps its way of replying."""
    if not labels and known.target == "language":
        return known
    kept = known.labels if known.target == recipe.loss.target else ()
    if not kept and not labels:
        raise UsageError("The base model writes label codes only. To teach it text, the clips need labels.")
    return Replies(recipe.loss.target, tuple(dict.fromkeys([*kept, *labels])))
