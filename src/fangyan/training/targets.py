"""The features and token targets of a model that is built from fangyan's own layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.corpus.clip import Clip
from fangyan.models.family import Family, Lesson, Target
from fangyan.nn.context import NO_PHRASE
from fangyan.training.corpus import seconds
from fangyan.training.phrase_lists import PhraseLists
from fangyan.training.recipe import Recipe
from fangyan.training.task import Examples, Sample, Tensors, TrainingData


@dataclass(frozen=True)
class Example:
    features: Tensor
    text: list[int]  # The CTC target.
    target: Target
    phrases: Sequence[list[int]] = ()  # For the encoder's hotword module.


class NetworkExamples(Examples):
    def __init__(self, family: Family, recipe: Recipe, data: TrainingData) -> None:
        self._family, self._settings, self.max_seconds = family, recipe.loss, family.max_seconds
        self._method = recipe.hotwords and recipe.hotwords.method
        texts = [clip.text for clip in data.training if clip.text]
        self._lists = recipe.hotwords and PhraseLists(recipe.hotwords, texts)

    def unfit(self, clip: Clip) -> str | None:
        if not clip.text:
            return "no text"
        family, tokens = self._family, self._family.vocabulary.encode(clip.text)
        frames = int(seconds(clip) / family.frame_seconds) - 2
        if family.config.ctc:
            fits = len(tokens) + sum(first == second for first, second in pairwise(tokens)) <= frames
        else:
            fits = len(tokens) < family.token_limit(frames, seconds(clip))
        return None if fits else "more text than the audio can hold"

    def example(
        self, sample: Sample, augment: Callable[[Tensor], Tensor], rng: np.random.Generator | None
    ) -> Example:
        family, phrases, spoken = self._family, [], sample.text
        if self._lists:
            # In validation a clip always gets the same list.
            chance = rng or np.random.default_rng(list(sample.text.encode()))
            written, listed = self._lists.draw(sample.text, chance)
            sample = replace(sample, text=written)
            # A cut through an alphabetic word may need a piece that the model lacks.
            phrases = [
                family.vocabulary.encode(each) for each in listed if not family.vocabulary.missing([each])
            ]
        text = family.vocabulary.encode(sample.text)
        target = Target().add([0, 0], 0)  # A model without a decoder has no use for one.
        if decoder := family.config.decoder:
            shown = phrases if self._method == "prompt" else []
            timestamps = 0 if self._lists else self._settings.timestamps
            lesson = Lesson(
                sample.text, sample.dialect, sample.spans, shown, self._settings.dialect, timestamps, rng
            )
            target = family.target(lesson).add([family.rules.end])
            if room := decoder.positions:
                del target.tokens[room + 1 :], target.weights[room + 1 :]  # Joined clips may overrun.
        if self._method == "prompt":  # The CTC head sees no prompt, so it cannot know of a respelling.
            text = family.vocabulary.encode(spoken)
        return Example(augment(family.features(sample.samples, full_window=False)), text, target, phrases)

    def collate(self, examples: Sequence[Example]) -> Tensors:
        def padded(rows: Sequence[Sequence[float]], dtype: torch.dtype, value: int = 0) -> Tensor:
            return pad_sequence([torch.tensor(row, dtype=dtype) for row in rows], True, value)

        targets = [each.target for each in examples]
        regions = [target.region or (0, [-1]) for target in targets]
        hotwords = {}
        if self._method == "encoder":
            phrases = [NO_PHRASE, *(phrase for each in examples for phrase in each.phrases)]
            owners = torch.tensor([-1, *(row for row, each in enumerate(examples) for _ in each.phrases)])
            hotwords = {
                "phrases": padded(phrases, torch.long, -1),
                "listed": (owners == torch.arange(len(examples))[:, None]) | (owners < 0),
            }
        return hotwords | {
            "features": pad_sequence([each.features for each in examples], batch_first=True),
            "frames": torch.tensor([len(each.features) for each in examples]),
            "text": padded([each.text for each in examples], torch.long),
            "text_lengths": torch.tensor([len(each.text) for each in examples]),
            "sequence": padded([target.tokens for target in targets], torch.long),
            "weights": padded([target.weights[1:] for target in targets], torch.float32),
            "region_places": torch.tensor([place - 1 for place, _ in regions]),
            "region_tokens": padded([tokens for _, tokens in regions], torch.long, -1),
            "tokens": torch.tensor([len(each.text) + 1 for each in examples]),
        }
