"""The `SpeechModel` of Qwen3-ASR, whose reply opens with a language or a label and goes on to the text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.features import HOP
from fangyan.dialects import CANTONESE_LABEL, CHALLENGE_LABELS
from fangyan.errors import UsageError
from fangyan.languages import AUTO, CANTONESE, CHINESE, LANGUAGE_NAMES, clear_language, is_chinese
from fangyan.models.interface import Abilities, Decoded, DialectResult
from fangyan.models.qwen.context import Context
from fangyan.models.qwen.network import (
    QwenNetwork,
    audio_tokens,
    decoder_of,
    embed,
    encode_audio,
    features,
    reply_logits,
)
from fangyan.models.qwen.prompt import STOCK, Prompt, Replies, Tokens
from fangyan.nn.cache import KVCache
from fangyan.options import Options
from fangyan.runtime.batching import padded_groups
from fangyan.runtime.calibration import Outputs, Probe, spoken_frames
from fangyan.runtime.placement import Placement
from fangyan.search.beam import BeamRules, attention_beam
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.rescore import token_scores

_TOKENS_PER_SECOND = 25  # Fast speech in rare characters, which take three tokens each.
_FRAMES_PER_SLOT = 3  # A second has 100 frames, and takes 13 slots of the cache for audio and 25 for text.
_LEAST_LABEL_SHARE = 0.1  # Of what follows "language Chinese". A model that never learnt labels is far below.
# Long enough that text, and not only audio, decides which layers of the language model may run in int8.
_EXAMPLE_TEXT = (
    "今天天气很好，我们一起去公园散步吧。晚上想吃点儿啥子？火锅、面条还是饺子都要得。"
    "佢哋听日朝早八点半喺火车站等你，唔好迟到。The meeting starts at nine."
)


class QwenModel:
    """`SpeechModel` describes the methods."""

    frame_seconds = 1 / audio_tokens(100)

    def __init__(self, prompt: Prompt, replies: Replies, network: QwenNetwork, placement: Placement) -> None:
        self.prompt, self.replies, self.network, self.placement = prompt, replies, network, placement
        self.encoder_blocks, self._labels = network.model.audio_tower.layers, tuple(replies.labels)
        self.abilities = Abilities(
            searches=() if replies.target == "label" else ("attention",),
            dialects=self._labels,
            languages=(CHINESE, CANTONESE, *LANGUAGE_NAMES),
            hotword_methods=("prompt",),
            takes_prompt=True,
        )
        self._context: tuple[object, Context | None] = (None, None)

    def input_frames(self, samples: int, options: Options) -> int:
        context = self._hotwords(options)
        return samples // HOP + _FRAMES_PER_SLOT * len(context.before_audio if context else ())

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        return features(samples)

    def encode(self, features: Sequence[Tensor]) -> list[Tensor]:
        groups = [features] if self.placement.pads else [[each] for each in features]
        return [states for group in groups for states in encode_audio(self.network, group)]

    def split_block_output(self, output: Any, speech: Sequence[Samples]) -> Iterable[Tensor]:
        """A batch's frames lie end to end, with no padding."""
        if not self.placement.pads:
            return output[:1]
        return output[0].split([audio_tokens(len(features(each))) for each in speech])

    def classify(
        self, speech: Sequence[Samples], states: Sequence[Tensor], options: Options
    ) -> list[DialectResult]:
        return [
            DialectResult(None if _is_silent(scores) and not options.labels else self._told(scores, options))
            for scores in self._score(self._prefill(states), self._openings())
        ]

    def prepare(self, options: Options) -> tuple[str, ...]:
        if options.beam not in (None, 1):
            raise UsageError("Qwen3-ASR is decoded greedily, as its makers do: leave out the beam.")
        self._hotwords(options)
        return ()

    def decode(
        self,
        speech: Sequence[Samples],
        states: Sequence[Tensor],
        options: Options,
        break_loops: bool = False,
        dialects: Sequence[str] = (),
    ) -> list[Decoded]:
        """With hotwords each segment is decoded twice. The list has no say in its dialect or its silence."""
        limits = [math.ceil(_TOKENS_PER_SECOND * (len(each) / SAMPLE_RATE + 1)) for each in speech]
        before = self.prompt.with_context(options.prompt or "")
        results = self.reply(states, limits, options, before, break_loops)
        spoken = [index for index, result in enumerate(results) if result.pieces]
        if (context := self._hotwords(options)) and spoken:
            again = [states[index] for index in spoken], [limits[index] for index in spoken]
            for index, new in zip(
                spoken, self.reply(*again, options, context.before_audio, break_loops), strict=True
            ):
                if not new.hypothesis.stuck and context.improves(results[index].text, new.text):
                    results[index] = replace(results[index], hypothesis=new.hypothesis, pieces=new.pieces)
        return results

    def reply(
        self,
        states: Sequence[Tensor],
        limits: Sequence[int],
        options: Options,
        before: Tokens,
        break_loops: bool,
    ) -> list[Decoded]:
        """Score each way in which a reply may open, and continue the chosen one greedily."""
        cache = self._prefill(states, before)
        all_scores = self._score(cache, self._openings(self._language_starts))
        languages = [self._language(scores, options) for scores in all_scores]
        prefixes = {
            index: (self.prompt.after_audio[-1], *self._opening(language, self._choose(scores, options)))
            for index, (scores, language) in enumerate(zip(all_scores, languages, strict=True))
            if options.dialect or not _is_silent(scores)
        }
        hypotheses = dict.fromkeys(range(len(states)), Hypothesis((), 0.0))
        if prefixes:
            found = attention_beam(
                decoder_of(self.network),
                cache.fresh(*prefixes),
                list(prefixes.values()),
                [limits[index] for index in prefixes],
                self._rules,
                break_loops,
            )
            hypotheses |= zip(prefixes, found, strict=True)
        return [
            Decoded(
                hypothesis,
                list(map(self.prompt.vocabulary.spell, hypothesis.tokens)),
                dialect_probabilities=self._told(scores, options) if is_chinese(language) else None,
                language=language,
                prompt=options.prompt or "",
                doubted=[(0, math.inf)] if break_loops else [],
            )
            for hypothesis, scores, language in zip(hypotheses.values(), all_scores, languages, strict=True)
        ]

    @torch.inference_mode()
    def probe_replies(self, samples: Samples) -> Replies:
        """Tell the challenge baseline from a stock model, whose files look the same.

        After "language Chinese" a stock model goes on to the text, and the baseline to one of 16 labels.
        """
        baseline, bare = Replies("joint", CHALLENGE_LABELS), self.prompt.opening("Chinese")
        openings = [bare[:-1], bare, *(baseline.opening(self.prompt, label) for label in baseline.labels)]
        [scores] = self._score(self._prefill(self.encode([features(samples)])), openings)
        shares = (scores[1:] - scores[0]).exp()
        return baseline if shares[1:].sum() > max(float(shares[0]), _LEAST_LABEL_SHARE) else STOCK

    def probes(self, clips: Sequence[Samples]) -> list[Probe]:
        return [partial(self.outputs, clip) for clip in clips]

    def outputs(self, samples: Samples) -> Outputs:
        """What the network makes of a clip, when it is given a fixed reply."""
        prompt, [audio] = self.prompt, self.encode([features(samples)])
        reply = (*prompt.opening("Chinese"), *prompt.encode(_EXAMPLE_TEXT))
        inputs = embed(self.network, prompt.before_audio, [audio], [prompt.after_audio + reply])
        frames = spoken_frames(audio, samples, len(samples) / SAMPLE_RATE / len(audio))
        return Outputs(frames, reply_logits(self.network, inputs, [len(reply)]))

    @cached_property
    def _rules(self) -> BeamRules:
        end, other_end = ends = self.prompt.ends
        suppressed = tuple(sorted({*self.prompt.vocabulary.specials()} - {*ends}))
        return BeamRules(width=1, end=end, other_end=other_end, spare_candidates=7, suppressed=suppressed)

    @cached_property
    def _language_starts(self) -> list[Tokens]:
        """Each other language's opening, as far as the first token of its name. These cost no more slots."""
        shared = len(self.prompt.encode("language"))
        return [self.prompt.opening(name)[: shared + 1] for name in LANGUAGE_NAMES.values()]

    def _hotwords(self, options: Options) -> Context | None:
        key, context = self._context
        if key != (wanted := (options.hotwords, options.prompt)):
            context = (
                Context(self.prompt, options.hotwords.phrases, options.prompt or "")
                if options.hotwords
                else None
            )
            self._context = wanted, context
        return context

    def _prefill(self, states: Sequence[Tensor], before: Tokens = ()) -> KVCache:
        """Read all but the last token before the reply. That one is the root of every reply."""
        closings = [self.prompt.after_audio[:-1]] * len(states)
        inputs = embed(self.network, before or self.prompt.before_audio, states, closings)
        return KVCache(
            [decoder_of(self.network).prefill(*each) for each in padded_groups(inputs, self.placement)]
        )

    def _opening(self, language: str, label: str) -> Tokens:
        if language in LANGUAGE_NAMES:
            return self.prompt.opening(LANGUAGE_NAMES[language])
        return self.replies.opening(self.prompt, label)

    def _openings(self, others: Iterable[Tokens] = ()) -> list[Tokens]:
        """Each label's opening, then any others and, last, the makers' opening for silence."""
        own = (self.replies.opening(self.prompt, label) for label in self._labels)
        return [*own, *others, self.prompt.opening("None")]

    def _score(self, cache: KVCache, openings: Sequence[Tokens]) -> list[Tensor]:
        """For each segment, the log-probability of each whole opening."""
        count = len(cache.memory_lengths)
        found = token_scores(
            decoder_of(self.network), cache, [self.prompt.after_audio[-1:]] * count, [openings] * count
        )
        return [torch.stack([each.sum() for each in scores]) for scores in found]

    def _probabilities(self, scores: Tensor) -> dict[str, float]:
        return dict(zip(self._labels, scores[: len(self._labels)].double().softmax(0).tolist(), strict=True))

    def _choose(self, scores: Tensor, options: Options) -> str:
        allowed = self._labels
        if self.replies.target != "language":
            allowed = tuple(label for label in allowed if label in options.labels) or allowed
        if options.language == CANTONESE and CANTONESE_LABEL in allowed:
            allowed = (CANTONESE_LABEL,)
        return options.dialect or max(allowed, key=self._probabilities(scores).__getitem__)

    def _told(self, scores: Tensor, options: Options) -> dict[str, float] | None:
        # Or a stock model's every clip would go to Cantonese, its only label in the challenge.
        if options.labels and self._choose(scores, options) not in options.labels:
            return None
        return self._probabilities(scores)

    def _language(self, scores: Tensor, options: Options) -> str:
        if options.language not in (AUTO, CHINESE):
            return options.language
        if options.language == AUTO and not options.dialect and self.replies.target == "language":
            shares, labels = scores[:-1].double().softmax(0).tolist(), len(self._labels)
            probabilities = {CHINESE: sum(shares[:labels])} | dict(
                zip(LANGUAGE_NAMES, shares[labels:], strict=True)
            )
            if not _is_silent(scores) and not is_chinese(language := clear_language(probabilities)):
                return language
        return CANTONESE if self._choose(scores, options) == CANTONESE_LABEL else CHINESE


def _is_silent(scores: Tensor) -> bool:
    return bool(scores[-1].exp() > 0.5)
