"""From stretches of speech to Qwen3-ASR's label and text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.models.family import Samples
from fangyan.qwen.network import QwenNetwork, features
from fangyan.qwen.prompt import STOCK, Prompt, Replies, Tokens
from fangyan.qwen.search import Group, write_text
from fangyan.recognition.decoded import Decoded
from fangyan.recognition.options import Options
from fangyan.runtime.placement import Placement

_TOKENS_PER_SECOND = 25  # Fast speech in rare characters, which take three tokens each.
_LEAST_LABEL_SHARE = 0.1  # Of what follows "language Chinese". A model that never learnt labels is far below.


@dataclass(frozen=True)
class QwenEngine:
    prompt: Prompt
    replies: Replies
    network: QwenNetwork
    placement: Placement

    searches: ClassVar[tuple[str, ...]] = ("attention",)
    max_seconds = 30.0

    @property
    def dialects(self) -> tuple[str, ...]:
        return tuple(self.replies.labels)

    @torch.inference_mode()
    def identify(self, speech: Sequence[Samples]) -> list[dict[str, float]]:
        """Each stretch's probability of each of `dialects`. No text is decoded."""
        results: dict[int, dict[str, float]] = {}
        for batch in self._batches(speech):
            for indices in self._groups(batch):
                group = self._read([speech[index] for index in indices], room=0)
                results |= zip(indices, map(self._probabilities, group.scores), strict=True)
        return [results[index] for index in range(len(speech))]

    @torch.inference_mode()
    def decode(self, speech: Sequence[Samples], options: Options) -> list[Decoded]:
        """A stretch on which the model gets stuck is decoded again, with repetition forbidden."""
        if self.replies.target == "label":
            raise UsageError("This model was trained to name the dialect only, so it cannot transcribe.")
        if options.beam not in (None, 1):
            raise UsageError("Qwen3-ASR is decoded greedily, as its makers do: leave out the beam.")
        results: dict[int, Decoded] = {}
        for batch in self._batches(speech):
            results |= self._decode_batch(speech, batch, options, break_loops=False)
            if stuck := [index for index in batch if results[index].hypothesis.stuck]:
                results |= self._decode_batch(speech, stuck, options, break_loops=True)
        return [results[index] for index in range(len(speech))]

    def _batches(self, speech: Sequence[Samples]) -> Iterator[list[int]]:
        """Longest first, so that a batch's first clip tells how many fit."""
        order = sorted(range(len(speech)), key=lambda index: -len(speech[index]))
        while order:
            fitting = self.placement.batch_frames * SAMPLE_RATE // 100 // len(speech[order[0]])
            size = max(1, min(fitting, self.placement.batch_clips))
            yield order[:size]
            order = order[size:]

    def _groups(self, batch: list[int]) -> list[list[int]]:
        return [batch] if self.placement.pads else [[index] for index in batch]

    def _read(self, speech: Sequence[Samples], room: int) -> Group:
        """Scores each label's opening and, last, the makers' opening for silence."""
        openings = [*map(self._opening, self.dialects), self.prompt.opening("None")]
        return Group(self.network, self.prompt, list(map(features, speech)), openings, room)

    def _opening(self, label: str) -> Tokens:
        return self.replies.opening(self.prompt, label)

    def _probabilities(self, scores: Tensor) -> dict[str, float]:
        return dict(zip(self.dialects, scores[:-1].double().softmax(0).tolist(), strict=True))

    def _choose(self, probabilities: dict[str, float], options: Options) -> str:
        allowed = self.dialects
        if options.challenge and self.replies.target != "language":
            allowed = tuple(label for label in allowed if label in CHALLENGE_LABELS) or allowed
        return options.dialect or max(allowed, key=probabilities.__getitem__)

    def _decode_batch(
        self, speech: Sequence[Samples], batch: list[int], options: Options, break_loops: bool
    ) -> dict[int, Decoded]:
        groups, told = [], []
        for indices in self._groups(batch):
            clips = [speech[index] for index in indices]
            limits = [math.ceil(_TOKENS_PER_SECOND * (len(clip) / SAMPLE_RATE + 1)) for clip in clips]
            groups.append(group := self._read(clips, room=max(limits)))
            openings = []
            for row, scores in enumerate(group.scores):
                probabilities = self._probabilities(scores)
                label = self._choose(probabilities, options)
                openings.append(self._opening(label))
                # Or a stock model's every clip would go to Cantonese, its only label in the challenge.
                told.append(None if options.challenge and label not in CHALLENGE_LABELS else probabilities)
                if scores[-1].exp() > 0.5 and not options.dialect:
                    limits[row] = 0
            group.begin(openings, limits)
        write_text(self.network, self.prompt, groups, break_loops)
        hypotheses = [line.result for group in groups for line in group.lines if line.result]
        return {
            index: Decoded(
                hypothesis,
                list(map(self.prompt.vocabulary.spell, hypothesis.tokens)),
                dialect_probabilities=probabilities,
            )
            for index, hypothesis, probabilities in zip(batch, hypotheses, told, strict=True)
        }


@torch.inference_mode()
def probe_replies(network: QwenNetwork, prompt: Prompt, speech: Samples) -> Replies:
    """Tell the challenge baseline from a stock model, whose files look the same.

    After "language Chinese" a stock model goes on to the text, and the baseline to one of 16 labels.
    """
    baseline = Replies("joint", CHALLENGE_LABELS)
    bare = prompt.opening("Chinese")
    openings = [bare[:-1], bare, *(baseline.opening(prompt, label) for label in baseline.labels)]
    [scores] = Group(network, prompt, [features(speech)], openings, room=0).scores
    shares = (scores[1:] - scores[0]).exp()
    return baseline if shares[1:].sum() > max(float(shares[0]), _LEAST_LABEL_SHARE) else STOCK
