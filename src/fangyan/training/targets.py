"""The features and token targets of Dolphin, FireRed and Whisper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.corpus.clip import Clip
from fangyan.models.dolphin import NO_REGION, PROMPT_BRACKETS, Dolphin
from fangyan.models.family import Family
from fangyan.models.firered import FireRed
from fangyan.models.whisper import Whisper
from fangyan.nn.context import NO_PHRASE
from fangyan.text.encoding import WIDE
from fangyan.training.corpus import seconds
from fangyan.training.phrase_lists import PhraseLists
from fangyan.training.recipe import Recipe
from fangyan.training.task import Examples, Material, Tensors, Utterance

TIME_TOKEN = re.compile(r"<(\d+\.\d\d)>")


@dataclass
class Target:
    """What the decoder reads, and how much its prediction of each token counts."""

    tokens: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    # The place of the region token, and all the tokens that would be right there.
    region: tuple[int, Sequence[int]] | None = None

    def add(self, tokens: Sequence[int], weight: float = 1.0) -> Target:
        self.tokens += tokens
        self.weights += [weight] * len(tokens)
        return self


@dataclass(frozen=True)
class Example:
    features: Tensor
    text: list[int]  # The CTC target.
    target: Target
    phrases: Sequence[list[int]] = ()  # For the encoder's hotword module.


class NetworkExamples(Examples):
    def __init__(self, family: Family, recipe: Recipe, material: Material) -> None:
        self._family, self._settings, self.max_seconds = family, recipe.loss, family.max_seconds
        self._method = recipe.hotwords and recipe.hotwords.method
        texts = [clip.text for clip in material.training if clip.text]
        self._lists = recipe.hotwords and PhraseLists(recipe.hotwords, texts)
        ids = family.vocabulary.ids
        self._times = {float(m[1]): ids[name] for name in ids if (m := TIME_TOKEN.fullmatch(name))}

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
        self, utterance: Utterance, augment: Callable[[Tensor], Tensor], rng: np.random.Generator | None
    ) -> Example:
        family, phrases, spoken = self._family, [], utterance.text
        if self._lists:
            # In validation a clip always gets the same list.
            chance = rng or np.random.default_rng(list(utterance.text.encode()))
            written, listed = self._lists.draw(utterance.text, chance)
            utterance = replace(utterance, text=written)
            # A cut through an alphabetic word may need a piece that the model lacks.
            phrases = [
                family.vocabulary.encode(each) for each in listed if not family.vocabulary.missing([each])
            ]
        text = family.vocabulary.encode(utterance.text)
        if isinstance(family, Dolphin):
            target = self._dolphin_target(
                family, utterance, text, phrases if self._method == "prompt" else [], rng
            )
        else:
            assert isinstance(family, Whisper | FireRed)
            # Whisper's prefix is given, not learnt, so it does not learn to call every language Chinese.
            target = Target().add(family.prefix if isinstance(family, Whisper) else [family.start], 0)
            target.add(text)
        target.add([family.rules.end])
        if room := family.config.decoder.positions:
            del target.tokens[room + 1 :], target.weights[room + 1 :]  # Joined clips may overrun.
        if self._method == "prompt":  # The CTC head sees no prompt, so it cannot know of a respelling.
            text = family.vocabulary.encode(spoken)
        return Example(augment(family.features(utterance.samples, full_window=False)), text, target, phrases)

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

    def _dolphin_target(
        self,
        family: Dolphin,
        utterance: Utterance,
        text: list[int],
        prompt: Sequence[list[int]],
        rng: np.random.Generator | None,
    ) -> Target:
        token = family.vocabulary.id
        target = Target().add([token("<sos>")], 0)
        # A prompt model names the dialect without its brackets, and writes the text with them.
        if prompt or (family.takes_prompt and (rng is None or rng.random() < 0.5)):
            opening, closing = map(token, PROMPT_BRACKETS)
            target.add([opening, *(each for phrase in prompt for each in phrase), closing], 0)
        is_chinese = utterance.dialect or re.search(f"[{WIDE}]", utterance.text)
        target.add([token("<zh>" if is_chinese else "<en>")])

        own = [token(f"<{name}>") for name, label in family.regions.items() if label == utterance.dialect]
        # Decoding may follow any of a label's regions, and any region at all if the label is unknown.
        possible = own or [token(f"<{name}>") for name in family.regions] or [token(NO_REGION)]
        target.region = (len(target.tokens), own) if own else None
        chosen = possible[0 if rng is None else rng.integers(len(possible))]
        target.add([chosen], self._settings.dialect if own else 0).add([token("<asr>")])

        if rng is None or rng.random() >= self._settings.timestamps or self._lists:
            return target.add([token("<notimestamp>")], 0).add(text)
        for start, end, words in utterance.spans:
            target.add([self._time(start), *family.vocabulary.encode(words), self._time(end)])
        return target

    def _time(self, moment: float) -> int:
        return self._times[min(self._times, key=lambda time: abs(time - moment))]
