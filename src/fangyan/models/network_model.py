"""The `SpeechModel` of every family that is built from fangyan's own layers."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from fangyan.audio import SAMPLE_RATE, Samples
from fangyan.audio.features import HOP
from fangyan.audio.pauses import pause_frames
from fangyan.hotwords.biasing import Bias, Biaser
from fangyan.languages import CHINESE
from fangyan.models.family import DecoderPrefix, Family, Request
from fangyan.models.interface import Abilities, Decoded, DialectResult
from fangyan.models.searching import DecoderSearch, ctc_search
from fangyan.nn.cache import KVCache
from fangyan.nn.encoder_context import EncoderCache
from fangyan.nn.network import Network
from fangyan.options import Options, Search
from fangyan.runtime.batching import padded_groups
from fangyan.runtime.calibration import Outputs, Probe, spoken_frames
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime, align_attention, align_ctc
from fangyan.search.hypothesis import Hypothesis, log_probabilities


class NetworkModel:
    """A network, run as its family says. `SpeechModel` describes the methods."""

    def __init__(self, family: Family, network: Network, placement: Placement) -> None:
        self.family, self.network, self.placement = family, network, placement
        self.encoder_blocks, self.frame_seconds = network.encoder.blocks, family.frame_seconds
        self._biaser = Biaser(family.vocabulary, network.context, family.takes_hotword_prompt)
        ctc, decoder = network.ctc is not None, network.decoder is not None
        possible: dict[Search, bool] = {family.default_search: True}
        possible |= {"ctc-greedy": ctc, "ctc-beam": ctc, "rescore": ctc and decoder, "attention": decoder}
        self.abilities = Abilities(
            searches=tuple(name for name in possible if possible[name] and family.transcribes),
            dialects=family.dialects,
            languages=family.languages,
            hotword_methods=self._biaser.methods,
            takes_prompt=family.takes_prompt,
            times_words=True,
            streams=ctc and family.config.encoder.causal,
            mixes_scripts=family.mixes_scripts,
            max_seconds=family.max_seconds,
        )

    def input_frames(self, samples: int, options: Options) -> int:
        return self.family.window(samples, options.full_window) // HOP

    def features(self, samples: Samples, full_window: bool) -> Tensor:
        return self.family.features(samples, full_window)

    def encode(self, features: Sequence[Tensor]) -> list[Tensor]:
        states = []
        for group in padded_groups(features, self.placement):
            encoded, lengths = self.network.encoder(*group)
            states += [each[:length] for each, length in zip(encoded, lengths.tolist(), strict=True)]
        return states

    def encode_chunks(self, features: Sequence[Tensor], caches: Sequence[EncoderCache]) -> Sequence[Tensor]:
        placed = [each.to(self.placement.device, self.placement.dtype) for each in features]
        return self.network.encoder.extend(placed, caches)

    def spell(self, token: int) -> bytes:
        return self.family.vocabulary.spell(token)

    def split_block_output(self, output: Any, speech: Sequence[Samples]) -> Iterable[Tensor]:
        return output

    def precompute_cross_kv(self, states: Sequence[Tensor]) -> KVCache:
        """An empty KV cache for the decoder, over each segment's encoder output."""
        if (decoder := self.network.decoder) is None:
            return KVCache([])
        return KVCache([decoder.precompute_cross_kv(*each) for each in padded_groups(states, self.placement)])

    def ctc_log_probs(self, states: Tensor) -> Tensor:
        assert self.network.ctc is not None
        suppressed = torch.tensor(self.family.ctc_suppressed, dtype=torch.long, device=states.device)
        return log_probabilities(self.network.ctc(states)).index_fill_(-1, suppressed, -math.inf)

    def classify(
        self, speech: Sequence[Samples], states: Sequence[Tensor], options: Options
    ) -> list[DialectResult]:
        prefixes = self._prefixes(speech, self.precompute_cross_kv(states), options)
        return [DialectResult(each.dialect_probabilities, each.region) for each in prefixes]

    def prepare(self, options: Options) -> tuple[str, ...]:
        return self._biaser.compile(options.hotwords).unwritten if options.hotwords else ()

    def decode(
        self,
        speech: Sequence[Samples],
        states: Sequence[Tensor],
        options: Options,
        break_loops: bool = False,
        dialects: Sequence[str] = (),
    ) -> list[Decoded]:
        search = options.search or self.family.default_search
        ctc, biases = self._biased_ctc(states, options, search)
        cache = self.precompute_cross_kv([bias.states for bias in biases])
        prefixes = [
            replace(prefix, tokens=self.family.with_hotwords(prefix.tokens, bias.prompt))
            for prefix, bias in zip(self._prefixes(speech, cache, options, dialects), biases, strict=True)
        ]
        if search in ("ctc-greedy", "ctc-beam"):
            hypotheses = [each[0] for each in ctc_search(ctc, biases, options, search == "ctc-greedy")]
        else:
            searcher = self._decoder_search(speech, cache, prefixes, ctc, biases, options)
            hypotheses = searcher.rescore() if search == "rescore" else searcher.attend(break_loops)
        times = self._align(speech, cache, prefixes, ctc, hypotheses) if options.words else []
        if break_loops:
            prefixes = [replace(each, foreign=((0, math.inf),)) for each in prefixes]
        return [self._result(*each) for each in zip_longest(prefixes, hypotheses, times)]

    @torch.inference_mode()
    def probes(self, clips: Sequence[Samples]) -> list[Probe]:
        """For each of some clips that hold the same words, a run on which int8 is compared with float32."""
        quickest = Options(
            search="ctc-greedy" if self.network.ctc else None, beam=1, words=False, language=CHINESE
        )
        states = self.encode([self.features(clips[0], full_window=False)])
        [prefix] = self._prefixes(clips[:1], self.precompute_cross_kv(states), quickest)
        [heard] = self.decode(clips[:1], states, quickest)
        return [
            partial(self.outputs, clip, [*prefix.tokens, *heard.hypothesis.tokens[:40]]) for clip in clips
        ]

    def outputs(self, samples: Samples, tokens: Sequence[int]) -> Outputs:
        """What the network makes of a clip, when its decoder is given `tokens`."""
        ctc, decoder, logits = self.network.ctc, self.network.decoder, None
        [states] = self.encode([self.features(samples, full_window=False)])
        if decoder:
            # A model may make nothing of synthetic speech, and each layer's check needs tokens that differ.
            size = len(self.family.vocabulary)
            fed = torch.tensor([[*tokens, *range(size // 2, size, max(1, size // 16))]])
            logits = decoder.output(decoder(fed, self.precompute_cross_kv([states])))[0, : len(tokens)]
        return Outputs(
            spoken_frames(states, samples, self.frame_seconds), logits, ctc(states) if ctc else None
        )

    def _prefixes(
        self, speech: Sequence[Samples], cache: KVCache, options: Options, dialects: Sequence[str] = ()
    ) -> list[DecoderPrefix]:
        requests = [
            Request(samples, dialect or options.dialect, options.language, options.prompt)
            for samples, dialect in zip_longest(speech, dialects)
        ]
        return self.family.build_prefix(self.network.decoder, cache, requests)

    def _biased_ctc(
        self, states: Sequence[Tensor], options: Options, search: Search
    ) -> tuple[list[Tensor], list[Bias]]:
        """Each segment's CTC log-probabilities, if anything will need them, and what hotwords change."""
        ctc: list[Tensor] = []
        is_needed = options.words or options.hotwords or options.beam == 1 or search != "attention"
        if is_needed and self.network.ctc:
            for group in [states] if self.placement.pads else [[each] for each in states]:
                ctc += self.ctc_log_probs(torch.cat(list(group))).split(list(map(len, group)))
        if not options.hotwords:
            return ctc, [Bias(each) for each in states]
        compiled = self._biaser.compile(options.hotwords)
        biases = [
            self._biaser.bias(compiled, options.hotword_methods, each, posteriors, search == "attention")
            for each, posteriors in zip_longest(states, ctc)
        ]
        for index, bias in enumerate(biases):
            if bias.reaches_ctc:
                ctc[index] = self.ctc_log_probs(bias.states)
        return ctc, biases

    def _decoder_search(
        self,
        speech: Sequence[Samples],
        cache: KVCache,
        prefixes: Sequence[DecoderPrefix],
        ctc: Sequence[Tensor],
        biases: Sequence[Bias],
        options: Options,
    ) -> DecoderSearch:
        family, decoder = self.family, self.network.decoder
        assert decoder and family.config.decoder
        positions, limits, timed_frames = family.config.decoder.positions or sys.maxsize, [], []
        for samples, prefix, bias in zip(speech, prefixes, biases, strict=True):
            seconds = len(samples) / SAMPLE_RATE
            limits.append(min(family.token_limit(len(bias.states), seconds), positions - len(prefix.tokens)))
            timed_frames.append(round(seconds / family.frame_seconds) if prefix.is_timed else None)
        return DecoderSearch(
            decoder=decoder,
            rules=family.rules,
            cache=cache,
            prefixes=[each.tokens for each in prefixes],
            limits=limits,
            timed_frames=timed_frames,
            ctc=ctc,
            biases=biases,
            options=options,
            hotwords=self._biaser.compile(options.hotwords) if options.hotwords else None,
            cuda_graphs=self.placement.accelerated,
        )

    def _align(
        self,
        speech: Sequence[Samples],
        cache: KVCache,
        prefixes: Sequence[DecoderPrefix],
        ctc: Sequence[Tensor],
        hypotheses: Sequence[Hypothesis],
    ) -> list[list[TokenTime]]:
        """Forced alignment of each text: by CTC if there is a head, and else by cross-attention."""
        texts, decoder, heads = (
            [each.tokens for each in hypotheses],
            self.network.decoder,
            self.family.alignment_heads,
        )
        if ctc:
            return align_ctc(ctc, texts)
        assert decoder
        return [
            align_attention(
                decoder,
                cache.fresh(index),
                prefix.tokens,
                text,
                heads,
                pause_frames(samples, self.frame_seconds),
            )
            if text
            else []
            for index, (samples, prefix, text) in enumerate(zip(speech, prefixes, texts, strict=True))
        ]

    def _result(
        self, prefix: DecoderPrefix, hypothesis: Hypothesis, times: list[TokenTime] | None
    ) -> Decoded:
        def seconds(frames: float) -> float:
            aligned = frames * self.frame_seconds
            # Near the start the shift is eased in, since clamping would put several tokens at zero.
            return max(aligned + self.family.time_shift, aligned / 2)

        tokens, pieces = hypothesis.tokens, list(map(self.spell, hypothesis.tokens))
        if prefix.is_timed:  # Time tokens have served the search and the alignment, and leave a space.
            kept = [index for index, piece in enumerate(pieces) if piece]
            hypothesis = replace(hypothesis, tokens=tuple(tokens[index] for index in kept))
            pieces = [pieces[index] if pieces[index - 1] else b" " + pieces[index] for index in kept]
            times = times and [times[index] for index in kept]
        return Decoded(
            hypothesis,
            pieces,
            [TokenTime(seconds(each.start), seconds(each.end), each.probability) for each in times or ()]
            or None,
            region=prefix.region,
            dialect_probabilities=prefix.dialect_probabilities,
            language=prefix.language,
            prompt=prefix.prompt,
            style_prompt=prefix.style_prompt,
            doubted=prefix.foreign,
        )
