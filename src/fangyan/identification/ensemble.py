"""Trained identifiers at work: each encoder is run once, and all scores are fused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.identification.classifiers import Classifier
from fangyan.identification.encoders import Encoder, Heard, Tap
from fangyan.identification.views import draw_view
from fangyan.models.family import Samples
from fangyan.recognition.decoded import Decoded, Named, SpeechEngine
from fangyan.recognition.options import Options
from fangyan.runtime.placement import Placement


@dataclass(frozen=True)
class Member:
    classifier: Classifier
    reads: Sequence[tuple[Encoder, Sequence[int]]]  # Each of its encoders, with the layers that it takes.


class Ensemble:
    """The mean of log probabilities, over identifiers and over views."""

    def __init__(
        self, dialects: tuple[str, ...], members: Sequence[Member], placement: Placement, views: int = 0
    ) -> None:
        self.dialects, self.placement = dialects, placement
        self._members, self._views = members, views
        self._layers: dict[Encoder, set[int]] = defaultdict(set)
        for member in members:
            for encoder, layers in member.reads:
                self._layers[encoder].update(layers)
        self.max_seconds = min(encoder.engine.max_seconds for encoder in self._layers)

    def name_dialects(self, speech: Sequence[Samples], options: Options) -> list[Named]:
        return [Named(each) for each in self._probabilities(speech, {})]

    def decode(self, engine: SpeechEngine, speech: Sequence[Samples], options: Options) -> list[Decoded]:
        """The engine's results with our dialects. If it is one of our encoders, its pass serves both."""
        own = next((encoder for encoder in self._layers if encoder.engine is engine), None)
        taps = (
            {own: Tap(own, speech, self._layers[own])}
            if own and own.serves(speech, options.full_window)
            else {}
        )
        named: dict[int, dict[str, float]] = {}

        def identify(indices: Sequence[int]) -> list[str]:
            if new := [index for index in indices if index not in named]:
                heard = {encoder: [tap.heard[index] for index in new] for encoder, tap in taps.items()}
                named.update(
                    zip(new, self._probabilities([speech[index] for index in new], heard), strict=True)
                )
            return [max(named[index], key=named[index].__getitem__) for index in indices]

        results = engine.decode(speech, options, next(iter(taps.values()), nullcontext), identify)
        identify(range(len(speech)))
        return [replace(result, dialect_probabilities=named[index]) for index, result in enumerate(results)]

    @torch.inference_mode()
    def _probabilities(
        self, speech: Sequence[Samples], heard: Mapping[Encoder, list[Heard]]
    ) -> list[dict[str, float]]:
        scores = self._scores(speech, heard)
        longest = int(self.max_seconds * SAMPLE_RATE)  # A slower view may outgrow the encoder's window.
        for number in range(self._views):
            scores += self._scores([draw_view(each, number, crop=False)[:longest] for each in speech], {})
        rows = (scores / (1 + self._views)).softmax(-1).tolist()
        return [dict(zip(self.dialects, row, strict=True)) for row in rows]

    def _scores(self, speech: Sequence[Samples], known: Mapping[Encoder, list[Heard]]) -> Tensor:
        heard = {each: known.get(each) or each.hear(speech, layers) for each, layers in self._layers.items()}

        def steps(member: Member, index: int) -> list[Tensor]:
            return [torch.stack([heard[each][index][at] for at in layers]) for each, layers in member.reads]

        scores = [
            member.classifier.scores([steps(member, index) for index in range(len(speech))]).double()
            for member in self._members
        ]
        return torch.stack(scores).mean(0)
