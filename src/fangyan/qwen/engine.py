"""From stretches of speech to Qwen3-ASR's label and text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.dialects import CANTONESE_LABEL, CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.languages import AUTO, CANTONESE, CHINESE, clear_language, is_chinese
from fangyan.models.family import Samples
from fangyan.qwen.context import Context
from fangyan.qwen.network import QwenNetwork, features
from fangyan.qwen.prompt import LANGUAGE_NAMES, STOCK, Prompt, Replies, Tokens
from fangyan.qwen.search import Group, write_text
from fangyan.recognition.decoded import Decoded, Identify, Named, Watch
from fangyan.recognition.options import HotwordMethod, Options
from fangyan.runtime.placement import Placement

_TOKENS_PER_SECOND = 25  # Fast speech in rare characters, which take three tokens each.
_FRAMES_PER_SLOT = 3  # A second has 100 frames, and takes 13 slots of the cache for audio and 25 for text.
_LEAST_LABEL_SHARE = 0.1  # Of what follows "language Chinese". A model that never learnt labels is far below.


@dataclass(frozen=True)
class QwenEngine:
    prompt: Prompt
    replies: Replies
    network: QwenNetwork
    placement: Placement

    searches: ClassVar[tuple[str, ...]] = ("attention",)
    hotword_methods: ClassVar[tuple[HotwordMethod, ...]] = ("prompt",)
    languages: ClassVar[tuple[str, ...]] = (CHINESE, CANTONESE, *LANGUAGE_NAMES)
    follows_text = True
    max_seconds = 30.0

    @property
    def dialects(self) -> tuple[str, ...]:
        return tuple(self.replies.labels)

    @torch.inference_mode()
    def name_dialects(self, speech: Sequence[Samples], options: Options) -> list[Named]:
        results: dict[int, Named] = {}
        for batch in self._batches(speech, range(len(speech))):
            for indices in self._groups(batch):
                group = self._read([speech[index] for index in indices], room=0)
                for index, scores in zip(indices, group.scores, strict=True):
                    is_mute = _is_silent(scores) and not options.challenge
                    results[index] = Named(None if is_mute else self._told(scores, options))
        return [results[index] for index in range(len(speech))]

    @torch.inference_mode()
    def decode(
        self,
        speech: Sequence[Samples],
        options: Options,
        watch: Watch = nullcontext,
        identify: Identify | None = None,
    ) -> list[Decoded]:
        """With hotwords each stretch is decoded twice. The list has no say in its dialect or its silence.

        The model tells Cantonese by itself, so it does not call `identify`.
        """
        if self.replies.target == "label":
            raise UsageError("This model was trained to name the dialect only, so it cannot transcribe.")
        if options.beam not in (None, 1):
            raise UsageError("Qwen3-ASR is decoded greedily, as its makers do: leave out the beam.")
        context = (
            Context(self.prompt, options.hotwords.phrases, options.prompt or "") if options.hotwords else None
        )
        steering = self.prompt.with_context(options.prompt) if options.prompt else ()
        results = self._decode_all(speech, range(len(speech)), options, watch, steering)
        if context:
            spoken = [index for index, result in results.items() if result.pieces]
            prompted = self._decode_all(speech, spoken, options, nullcontext, context.before_audio)
            for index, result in prompted.items():
                if context.improves(results[index].text, result.text):
                    results[index] = replace(
                        results[index], hypothesis=result.hypothesis, pieces=result.pieces
                    )
        return [results[index] for index in range(len(speech))]

    def _decode_all(
        self,
        speech: Sequence[Samples],
        wanted: Iterable[int],
        options: Options,
        watch: Watch,
        before_audio: Tokens = (),
    ) -> dict[int, Decoded]:
        """A stretch on which the model gets stuck is decoded again, with repetition forbidden."""
        results: dict[int, Decoded] = {}
        for batch in self._batches(speech, wanted, len(before_audio)):
            results |= self._decode_batch(speech, batch, options, watch, before_audio)
            if stuck := [index for index in batch if results[index].hypothesis.stuck]:
                results |= self._decode_batch(speech, stuck, options, nullcontext, before_audio, True)
        if options.language == AUTO:
            for index, language in [(index, each.language) for index, each in results.items()]:
                if language and not is_chinese(language):
                    forced = options.in_language(language)
                    results |= self._decode_all(speech, [index], forced, nullcontext, before_audio)
        return results

    def _batches(
        self, speech: Sequence[Samples], wanted: Iterable[int], context_tokens: int = 0
    ) -> Iterator[list[int]]:
        """Longest first, so that a batch's first clip tells how many fit."""
        order = sorted(wanted, key=lambda index: -len(speech[index]))
        while order:
            frames = 100 * len(speech[order[0]]) / SAMPLE_RATE + _FRAMES_PER_SLOT * context_tokens
            size = max(1, min(int(self.placement.batch_frames / frames), self.placement.batch_clips))
            yield order[:size]
            order = order[size:]

    def _groups(self, batch: list[int]) -> list[list[int]]:
        return [batch] if self.placement.pads else [[index] for index in batch]

    def _read(
        self, speech: Sequence[Samples], room: int, before_audio: Tokens = (), others: Iterable[Tokens] = ()
    ) -> Group:
        """Scores each label's opening, then any others and, last, the makers' opening for silence."""
        openings = [*map(self._opening, self.dialects), *others, self.prompt.opening("None")]
        return Group(self.network, self.prompt, list(map(features, speech)), openings, room, before_audio)

    def _opening(self, label: str) -> Tokens:
        return self.replies.opening(self.prompt, label)

    def _probabilities(self, scores: Tensor) -> dict[str, float]:
        return dict(
            zip(self.dialects, scores[: len(self.dialects)].double().softmax(0).tolist(), strict=True)
        )

    def _choose(self, scores: Tensor, options: Options) -> str:
        allowed = self.dialects
        if options.challenge and self.replies.target != "language":
            allowed = tuple(label for label in allowed if label in CHALLENGE_LABELS) or allowed
        if options.language == CANTONESE and CANTONESE_LABEL in allowed:
            allowed = (CANTONESE_LABEL,)
        return options.dialect or max(allowed, key=self._probabilities(scores).__getitem__)

    def _told(self, scores: Tensor, options: Options) -> dict[str, float] | None:
        # Or a stock model's every clip would go to Cantonese, its only label in the challenge.
        if options.challenge and self._choose(scores, options) not in CHALLENGE_LABELS:
            return None
        return self._probabilities(scores)

    @cached_property
    def _language_starts(self) -> list[Tokens]:
        """Each other language's opening, as far as the first token of its name. These cost no more slots."""
        shared = len(self.prompt.encode("language"))
        return [self.prompt.opening(name)[: shared + 1] for name in LANGUAGE_NAMES.values()]

    def _language(self, scores: Tensor, options: Options) -> str:
        if options.language != AUTO:
            return options.language
        if options.forced_language == AUTO and not options.dialect and self.replies.target == "language":
            shares, labels = scores[:-1].double().softmax(0).tolist(), len(self.dialects)
            probabilities = {
                CHINESE: sum(shares[:labels]),
                **dict(zip(LANGUAGE_NAMES, shares[labels:], strict=True)),
            }
            if not _is_silent(scores) and not is_chinese(language := clear_language(probabilities)):
                return language
        return CANTONESE if self._choose(scores, options) == CANTONESE_LABEL else CHINESE

    def _decode_batch(
        self,
        speech: Sequence[Samples],
        batch: list[int],
        options: Options,
        watch: Watch = nullcontext,
        before_audio: Tokens = (),
        break_loops: bool = False,
    ) -> dict[int, Decoded]:
        """A stretch that proves to be in another language comes back with that language, and no text yet."""
        forced = (
            self.prompt.opening(LANGUAGE_NAMES[options.language])
            if options.language in LANGUAGE_NAMES
            else None
        )
        others = [forced] if forced else self._language_starts
        groups, languages = [], []
        for indices in self._groups(batch):
            clips = [speech[index] for index in indices]
            limits = [math.ceil(_TOKENS_PER_SECOND * (len(clip) / SAMPLE_RATE + 1)) for clip in clips]
            with watch(indices):
                groups.append(group := self._read(clips, max(limits), before_audio, others))
            for row, scores in enumerate(group.scores):
                languages.append(self._language(scores, options))
                if (_is_silent(scores) and not options.dialect) or not (forced or is_chinese(languages[-1])):
                    limits[row] = 0
            group.begin(
                [forced or self._opening(self._choose(scores, options)) for scores in group.scores], limits
            )
        write_text(self.network, self.prompt, groups, break_loops)
        hypotheses = [line.result for group in groups for line in group.lines if line.result]
        told = [self._told(scores, options) for group in groups for scores in group.scores]
        return {
            index: Decoded(
                hypothesis,
                list(map(self.prompt.vocabulary.spell, hypothesis.tokens)),
                dialect_probabilities=None if forced else probabilities,
                language=language,
                prompt=options.prompt or "",
                doubted=[(0, math.inf)] if break_loops else [],
            )
            for index, hypothesis, probabilities, language in zip(
                batch, hypotheses, told, languages, strict=True
            )
        }


def _is_silent(scores: Tensor) -> bool:
    return bool(scores[-1].exp() > 0.5)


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
