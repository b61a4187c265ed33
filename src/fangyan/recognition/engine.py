"""From stretches of speech to tokens: one encoder pass, then the dialect, the search and the times."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import get_args

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.pauses import pause_frames
from fangyan.models.family import Family, Opening, Samples
from fangyan.nn.cache import DecoderCache
from fangyan.nn.network import Network
from fangyan.recognition.decoded import Decoded, Named, Watch
from fangyan.recognition.options import Options, Search
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime, align_attention, align_ctc
from fangyan.search.beam import attention_beam
from fangyan.search.ctc import ctc_greedy, ctc_prefix_beam
from fangyan.search.hypothesis import Hypothesis, log_probabilities
from fangyan.search.rescore import rescore

_CTC_BEAM = 10


@dataclass(frozen=True)
class Engine:
    family: Family
    network: Network
    placement: Placement

    @property
    def dialects(self) -> tuple[str, ...]:
        return self.family.dialects

    @property
    def searches(self) -> tuple[str, ...]:
        return get_args(Search) if self.family.config.ctc else ("attention",)

    @property
    def max_seconds(self) -> float:
        return self.family.max_seconds

    @torch.inference_mode()
    def decode(
        self, speech: Sequence[Samples], options: Options, watch: Watch = nullcontext
    ) -> list[Decoded]:
        """A stretch on which the decoder gets stuck is decoded again, with repetition forbidden."""
        results = self._decode_all(speech, options, watch, break_loops=False)
        if stuck := [index for index, result in enumerate(results) if result.hypothesis.stuck]:
            again = [speech[index] for index in stuck]
            retried = self._decode_all(
                again, replace(options, full_window=True), nullcontext, break_loops=True
            )
            for index, result in zip(stuck, retried, strict=True):
                results[index] = result
        return results

    @torch.inference_mode()
    def name_dialects(self, speech: Sequence[Samples], options: Options) -> list[Named]:
        features = [self.family.features(samples, options.full_window) for samples in speech]
        openings: dict[int, Opening] = {}
        for batch in self.batches([len(each) for each in features]):
            _, cache = self.encode([features[index] for index in batch])
            found = self.family.open(self.network.decoder, cache, None, always_chinese=options.challenge)
            openings |= zip(batch, found, strict=True)
        return [Named(each.dialect_probabilities, each.region) for _, each in sorted(openings.items())]

    def encode(self, features: Sequence[Tensor]) -> tuple[list[Tensor], DecoderCache]:
        """Each clip's encoder output (frames, width), and an empty decoder cache over them all."""
        device, dtype = self.placement.device, self.placement.dtype
        states, memories = [], []
        for group in [features] if self.placement.pads else [[each] for each in features]:
            lengths = torch.tensor([len(each) for each in group], device=device)
            padded = pad_sequence(list(group), batch_first=True).to(device, dtype)
            encoded, lengths = self.network.encoder(padded, lengths)
            memories.append(self.network.decoder.remember(encoded, lengths))
            states += [each[:length] for each, length in zip(encoded, memories[-1].lengths, strict=True)]
        return states, DecoderCache(memories)

    def _decode_all(
        self, speech: Sequence[Samples], options: Options, watch: Watch, break_loops: bool
    ) -> list[Decoded]:
        features = [self.family.features(samples, options.full_window) for samples in speech]
        search = options.search or self.family.default_search
        results: dict[int, Decoded] = {}
        for batch in self.batches([len(each) for each in features], beam_search=search == "attention"):
            with watch(batch):
                states, cache = self.encode([features[index] for index in batch])
            chosen = [speech[index] for index in batch]
            results |= zip(
                batch, self._decode_batch(chosen, states, cache, options, break_loops), strict=True
            )
            del states, cache  # Before the next batch is encoded.
        return [results[index] for index in range(len(speech))]

    def batches(self, lengths: Sequence[int], beam_search: bool = False) -> Iterator[list[int]]:
        # Without padding, only the steps of a beam search gain from company.
        most = self.placement.batch_clips if self.placement.pads or beam_search else 1
        batch: list[int] = []
        for index in sorted(range(len(lengths)), key=lengths.__getitem__):
            if batch and (
                len(batch) == most or (len(batch) + 1) * lengths[index] > self.placement.batch_frames
            ):
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch

    def _decode_batch(
        self,
        speech: Sequence[Samples],
        states: Sequence[Tensor],
        cache: DecoderCache,
        options: Options,
        break_loops: bool,
    ) -> list[Decoded]:
        family, decoder = self.family, self.network.decoder
        search = options.search or family.default_search
        openings = family.open(decoder, cache, options.dialect, always_chinese=options.challenge)
        prefixes = [opening.prefix for opening in openings]
        needs_ctc = self.network.ctc is not None and (options.words or search != "attention")
        ctc = [self._ctc_log_probs(each) for each in states] if needs_ctc else []

        if search == "attention":
            limits = [
                family.token_limit(len(frames), len(samples) / SAMPLE_RATE)
                for frames, samples in zip(states, speech, strict=True)
            ]
            rules = replace(family.rules, width=options.beam or family.rules.width)
            hypotheses = attention_beam(decoder, cache, prefixes, limits, rules, break_loops)
        elif search == "ctc-greedy":
            hypotheses = [ctc_greedy(each) for each in ctc]
        else:
            candidates = [ctc_prefix_beam(each, options.beam or _CTC_BEAM) for each in ctc]
            hypotheses = [each[0] for each in candidates]
            if search == "rescore":
                hypotheses = rescore(decoder, cache, prefixes, candidates, family.rules.end)

        def align(index: int) -> list[TokenTime]:
            tokens = hypotheses[index].tokens
            if ctc:
                return align_ctc(ctc[index], tokens)
            pauses = pause_frames(speech[index], family.frame_seconds)
            alone = DecoderCache(cache.memories).select([index])
            return align_attention(decoder, alone, prefixes[index], tokens, family.alignment_heads, pauses)

        return [
            self._result(opening, hypothesis, align(index) if options.words and hypothesis.tokens else None)
            for index, (opening, hypothesis) in enumerate(zip(openings, hypotheses, strict=True))
        ]

    def _result(self, opening: Opening, hypothesis: Hypothesis, times: list[TokenTime] | None) -> Decoded:
        def seconds(frames: float) -> float:
            aligned = frames * self.family.frame_seconds
            # Near the start the shift is eased in, since clamping would put several tokens at zero.
            return max(aligned + self.family.time_shift, aligned / 2)

        return Decoded(
            hypothesis,
            [self.family.vocabulary.spell(token) for token in hypothesis.tokens],
            times and [TokenTime(seconds(time.start), seconds(time.end), time.probability) for time in times],
            opening.region,
            opening.dialect_probabilities,
        )

    def _ctc_log_probs(self, states: Tensor) -> Tensor:
        assert self.network.ctc is not None
        suppressed = torch.tensor(self.family.ctc_suppressed, dtype=torch.long, device=states.device)
        return log_probabilities(self.network.ctc(states)).index_fill_(-1, suppressed, -math.inf)
