"""A model that knows what is said in one recording, and makes the mistakes that a test asks for."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import fangyan
from fangyan.models.interface import Abilities, Decoded
from fangyan.runtime.placement import choose_placement
from fangyan.search.align import TokenTime
from fangyan.search.hypothesis import Hypothesis
from tests.media import example_speech, silence

RATE = 16_000
PHRASE_SECONDS, GAP_SECONDS = 2.2, 0.4


@dataclass(frozen=True)
class Turn:
    text: str
    start: float
    language: str


class ScriptedModel:
    """Each turn is the same sound. `writes` takes the turns that are audible, and gives those to write."""

    frame_seconds = 0.02
    abilities = Abilities(("attention",), languages=("zh", "yue", "en"), takes_prompt=True, times_words=True)

    def __init__(self, texts, writes=lambda turns, options: turns, has_times=True):
        sound = np.r_[example_speech()[: round(PHRASE_SECONDS * RATE)], silence(GAP_SECONDS)]
        noise = np.random.default_rng(0).normal(0, 1e-4, len(texts) * len(sound))
        self.samples = (np.tile(sound, len(texts)) + noise).astype(np.float32)
        self.turns = [
            Turn(text, number * len(sound) / RATE, "en" if text.isascii() else "zh")
            for number, text in enumerate(texts)
        ]
        self.placement = choose_placement("cpu", "float32")
        self.recognizer = fangyan.Recognizer("scripted", self)
        self.decodings = 0
        self._writes, self._has_times = writes, has_times

    def transcribe(self, **options):
        """Without added marks, unless they are asked for."""
        return self.recognizer.transcribe(self.samples, RATE, **{"punctuation": "off"} | options)

    def prepare(self, options):
        return ()

    def input_frames(self, samples, options):
        return samples // 160

    def features(self, samples, full_window):
        return samples

    def encode(self, features):
        return features

    def decode(self, speech, states, options, *_):
        self.decodings += len(speech)
        return [self._decode(samples, options) for samples in speech]

    def _decode(self, samples, options):
        places = np.flatnonzero(self.samples == samples[0])
        [offset] = [at / RATE for at in places if np.array_equal(self.samples[at : at + 9], samples[:9])]
        audible = [each for each in self.turns if 0 < each.start + 1 - offset < len(samples) / RATE]
        written, pieces, times = self._writes(audible, options), [], []
        for turn in written:
            words = [f" {word}" for word in turn.text.split()] if turn.language == "en" else list(turn.text)
            edges = np.linspace(0, PHRASE_SECONDS, len(words) + 1) + max(0, turn.start - offset)
            pieces += [word.encode() for word in words]
            times += [TokenTime(start, end, 0.9) for start, end in pairwise(edges)]
        return Decoded(
            Hypothesis(tuple(range(len(pieces))), -0.1 * len(pieces)),
            pieces,
            times if self._has_times else None,
            language=written[0].language if written else "zh",
            prompt=options.prompt or "",
        )
