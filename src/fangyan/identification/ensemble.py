"""Naming dialects: by a model's own labels, or by trained identifiers whose scores are fused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.identification.classifiers import Classifier
from fangyan.identification.encoders import Heard, Tap, hear
from fangyan.identification.views import draw_view
from fangyan.models.encoding import Watch, map_encoded
from fangyan.models.interface import DialectResult, SpeechModel
from fangyan.options import Options
from fangyan.runtime.placement import Placement


class DialectClassifier(Protocol):
    placement: Placement
    dialects: tuple[str, ...]
    max_seconds: float

    def classify_dialects(self, speech: Sequence[Samples], options: Options) -> list[DialectResult]:
        """A result for each segment, which lasts from 0.1 s to `max_seconds`. No search is run."""


class OwnLabels:
    """A speech model as a classifier, with the labels that it was trained on."""

    def __init__(self, model: SpeechModel) -> None:
        self._model, self.placement = model, model.placement
        self.dialects, self.max_seconds = model.abilities.dialects, model.abilities.max_seconds

    @torch.inference_mode()
    def classify_dialects(self, speech: Sequence[Samples], options: Options) -> list[DialectResult]:
        def classify(batch: Sequence[int], states: Sequence[Tensor]) -> list[DialectResult]:
            return self._model.classify([speech[index] for index in batch], states, options)

        return map_encoded(classify, self._model, speech, options)


@dataclass(frozen=True)
class Member:
    classifier: Classifier
    reads: Sequence[tuple[SpeechModel, Sequence[int]]]  # Each of its encoders, with the layers that it takes.


class Ensemble:
    """The mean of log probabilities, over identifiers and over views. Each encoder is run once."""

    def __init__(
        self, dialects: tuple[str, ...], members: Sequence[Member], placement: Placement, views: int = 0
    ) -> None:
        self.dialects, self.placement = dialects, placement
        self._members, self._views = members, views
        self.layers: dict[SpeechModel, set[int]] = defaultdict(set)
        for member in members:
            for encoder, layers in member.reads:
                self.layers[encoder].update(layers)
        self.max_seconds = min(encoder.abilities.max_seconds for encoder in self.layers)

    def classify_dialects(self, speech: Sequence[Samples], options: Options) -> list[DialectResult]:
        return [DialectResult(each) for each in self.probabilities(speech, {})]

    @torch.inference_mode()
    def probabilities(
        self, speech: Sequence[Samples], heard: Mapping[SpeechModel, list[Heard]]
    ) -> list[dict[str, float]]:
        scores = self._scores(speech, heard)
        longest = int(self.max_seconds * SAMPLE_RATE)  # A slower view may outgrow the encoder's window.
        for number in range(self._views):
            scores += self._scores([draw_view(each, number, crop=False)[:longest] for each in speech], {})
        rows = (scores / (1 + self._views)).softmax(-1).tolist()
        return [dict(zip(self.dialects, row, strict=True)) for row in rows]

    def _scores(self, speech: Sequence[Samples], known: Mapping[SpeechModel, list[Heard]]) -> Tensor:
        heard = {each: known.get(each) or hear(each, speech, layers) for each, layers in self.layers.items()}

        def steps(member: Member, index: int) -> list[Tensor]:
            return [torch.stack([heard[each][index][at] for at in layers]) for each, layers in member.reads]

        scores = [
            member.classifier.scores([steps(member, index) for index in range(len(speech))]).double()
            for member in self._members
        ]
        return torch.stack(scores).mean(0)


class Listener:
    """An ensemble beside a model that transcribes. If that is one of its encoders, one pass serves both."""

    def __init__(
        self, ensemble: Ensemble, model: SpeechModel | None, speech: Sequence[Samples], options: Options
    ) -> None:
        self._ensemble, self._speech = ensemble, speech
        self._taps: dict[SpeechModel, Tap] = {}
        self._known: dict[int, dict[str, float]] = {}
        shortest = min(map(len, speech))
        # An identifier was trained on the model's usual window.
        usual = replace(options, full_window=False)
        if (
            model
            and model in ensemble.layers
            and model.input_frames(shortest, options) == model.input_frames(shortest, usual)
        ):
            self._taps[model] = Tap(model, speech, ensemble.layers[model])
        self.watch: Watch = next(iter(self._taps.values()), nullcontext)

    def probabilities(self, indices: Sequence[int]) -> list[dict[str, float]]:
        """For segments whose encoder pass is over."""
        if new := [index for index in indices if index not in self._known]:
            heard = {model: [tap.heard[index] for index in new] for model, tap in self._taps.items()}
            found = self._ensemble.probabilities([self._speech[index] for index in new], heard)
            self._known |= zip(new, found, strict=True)
        return [self._known[index] for index in indices]

    def dialects(self, indices: Sequence[int]) -> list[str]:
        return [max(each, key=each.__getitem__) for each in self.probabilities(indices)]
