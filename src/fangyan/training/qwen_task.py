"""Training Qwen3-ASR to write a label and the text in one reply, or a code for the label alone."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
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
from fangyan.models.family import Samples
from fangyan.qwen.checkpoint import QwenCheckpoint
from fangyan.qwen.engine import QwenEngine, probe_replies
from fangyan.qwen.network import QwenNetwork, embed, features, reply_logits
from fangyan.qwen.prompt import Prompt, Replies
from fangyan.recognition.decoded import Decoded, Identify, Watch
from fangyan.recognition.loading import example_speech
from fangyan.recognition.options import Options
from fangyan.runtime.placement import Placement
from fangyan.search.hypothesis import Hypothesis
from fangyan.training.recipe import Recipe
from fangyan.training.task import Examples, Material, Task, Tensors, Utterance

_Example = tuple[Tensor, Tensor, Tensor]  # Features, the reply's tokens and the weight of each.


@dataclass
class QwenExamples(Examples):
    prompt: Prompt
    replies: Replies
    label_weight: float

    def unfit(self, clip: Clip) -> str | None:
        if self.replies.target != "label":
            return super().unfit(clip)
        return None if clip.dialect in self.replies.labels else "no label that is being trained"

    def example(
        self, utterance: Utterance, augment: Callable[[Tensor], Tensor], rng: np.random.Generator | None
    ) -> _Example:
        prompt, label = self.prompt, utterance.dialect
        if label is not None and label in self.replies.labels:
            opening, weight = self.replies.opening(prompt, label), self.label_weight
        else:
            # Not learnt, or a clip without a label would teach the model to give none.
            opening, weight = prompt.opening("Chinese"), 0.0
        text = () if self.replies.target == "label" else (*prompt.encode(utterance.text), prompt.end)
        weights = torch.tensor([weight] * len(opening) + [1.0] * len(text))
        return augment(features(utterance.samples)), torch.tensor([*opening, *text]), weights

    def collate(self, examples: Sequence[_Example]) -> Tensors:
        clips, replies, weights = map(list, zip(*examples, strict=True))
        return {
            "features": pad_sequence(clips, batch_first=True),
            "frames": torch.tensor(list(map(len, clips))),
            "reply": pad_sequence(replies, batch_first=True),
            "weights": pad_sequence(weights, batch_first=True),
            "tokens": torch.tensor(list(map(len, replies))),
        }


class _LabelValidation(QwenEngine):
    """Lets validation score a model that writes no text."""

    searches = ()

    def decode(
        self,
        speech: Sequence[Samples],
        options: Options,
        watch: Watch = nullcontext,
        identify: Identify | None = None,
    ) -> list[Decoded]:
        return [
            Decoded(Hypothesis((), 0.0), (), dialect_probabilities=named.dialect_probabilities)
            for named in self.name_dialects(speech, options)
        ]


class QwenTask(Task):
    model: QwenNetwork

    def __init__(self, recipe: Recipe, checkpoint: QwenCheckpoint, material: Material) -> None:
        _check_settings(recipe, material)
        self._checkpoint, self._prompt = checkpoint, checkpoint.prompt
        self._smoothing = recipe.loss.label_smoothing or 0.0
        self.model, self.base_files = checkpoint.load(), checkpoint.files
        known = checkpoint.replies or probe_replies(self.model, self._prompt, example_speech())
        self._replies = _grown(known, recipe, material.labels)
        self.examples = QwenExamples(self._prompt, self._replies, recipe.loss.dialect)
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
        logits = reply_logits(self.model, embed(self.model, prompt.before_audio, clips, fed), lengths)
        said = torch.arange(reply.shape[1], device=reply.device) < batch["tokens"][:, None]
        loss = F.cross_entropy(logits.float(), reply[said], reduction="none", label_smoothing=self._smoothing)
        return {"loss": torch.zeros_like(weights).masked_scatter(said, loss).mul(weights).sum(1)}

    def engine(self, placement: Placement) -> QwenEngine:
        kind = _LabelValidation if self._replies.target == "label" else QwenEngine
        return kind(self._prompt, self._replies, self.model, placement)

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


def _check_settings(recipe: Recipe, material: Material) -> None:
    foreign = {
        "streaming": recipe.streaming,
        "padding_seconds": recipe.padding_seconds,
        "dropout": recipe.dropout,
        "loss.timestamps": recipe.loss.timestamps,
    }
    if given := [key for key, value in foreign.items() if value]:
        raise UsageError(f"{given[0]} does not apply to Qwen3-ASR.")
    if recipe.loss.target == "label" and len(material.labels) < 2:
        raise UsageError("loss.target: label needs training clips of at least two dialects.")
