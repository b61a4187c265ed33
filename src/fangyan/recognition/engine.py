"""From stretches of speech to tokens: one encoder pass, then the dialect, the search and the times."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import get_args

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.pauses import pause_frames
from fangyan.hotwords.biasing import Bias, Biaser
from fangyan.models.family import Family, Opening, Request, Samples
from fangyan.nn.cache import DecoderCache
from fangyan.nn.network import Network
from fangyan.recognition.decoded import Decoded, Identify, Named, Watch
from fangyan.recognition.options import Options, Search
from fangyan.recognition.searching import Batch
from fangyan.runtime.lanes import side_by_side
from fangyan.runtime.placement import Placement
from fangyan.search.align import TokenTime, align_attention, align_ctc
from fangyan.search.hypothesis import Hypothesis, log_probabilities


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
        if not self.family.transcribes:
            return ()
        return get_args(Search) if self.family.config.ctc else ("attention",)

    @property
    def max_seconds(self) -> float:
        return self.family.max_seconds

    @property
    def hotword_methods(self) -> tuple[str, ...]:
        return self.biaser.methods

    @property
    def languages(self) -> tuple[str, ...]:
        return self.family.languages

    @property
    def follows_text(self) -> bool:
        return self.family.follows_text

    @cached_property
    def biaser(self) -> Biaser:
        return Biaser(self.family, self.network)

    @torch.inference_mode()
    def decode(
        self,
        speech: Sequence[Samples],
        options: Options,
        watch: Watch = nullcontext,
        identify: Identify | None = None,
    ) -> list[Decoded]:
        """A stretch on which the decoder gets stuck is decoded again, with repetition forbidden."""
        if options.hotwords:
            self.biaser.compile(options.hotwords)  # Once, before threads would each do so.
        # Only a family that would translate Cantonese needs to hear from an identifier.
        identify = identify if self.follows_text else None
        results = self._decode_all(speech, range(len(speech)), options, watch, identify)
        if stuck := [index for index, result in results.items() if result.hypothesis.stuck]:
            whole_window = replace(options, full_window=True)
            results |= self._decode_all(speech, stuck, whole_window, nullcontext, identify, break_loops=True)
        return [results[index] for index in range(len(speech))]

    @torch.inference_mode()
    def name_dialects(self, speech: Sequence[Samples], options: Options) -> list[Named]:
        def name(batch: Sequence[int], features: Sequence[Tensor]) -> list[Opening]:
            cache = self.encode(features)[1]
            requests = [Request(speech[index], language=options.forced_language) for index in batch]
            return self.family.open(self.network.decoder, cache, requests)

        openings = self.over_batches(name, speech, options.full_window)
        return [Named(each.dialect_probabilities, each.region) for each in openings]

    def encode(self, features: Sequence[Tensor]) -> tuple[list[Tensor], DecoderCache]:
        """Each clip's encoder output (frames, width), and an empty decoder cache over them all."""
        states = self.encoder_states(features)
        return states, self.remember(states)

    def encoder_states(self, features: Sequence[Tensor]) -> list[Tensor]:
        states = []
        for group in self._groups(features):
            encoded, lengths = self.network.encoder(*group)
            states += [each[:length] for each, length in zip(encoded, lengths.tolist(), strict=True)]
        return states

    def remember(self, states: Sequence[Tensor]) -> DecoderCache:
        return DecoderCache([self.network.decoder.remember(*group) for group in self._groups(states)])

    def _groups(self, sequences: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Padded batches and their lengths: one for all, or one for each where padding only costs."""
        device, dtype = self.placement.device, self.placement.dtype
        for group in [sequences] if self.placement.pads else [[each] for each in sequences]:
            lengths = torch.tensor([len(each) for each in group], device=device)
            yield pad_sequence(list(group), batch_first=True).to(device, dtype), lengths

    def _decode_all(
        self,
        speech: Sequence[Samples],
        wanted: Sequence[int],
        options: Options,
        watch: Watch,
        identify: Identify | None,
        break_loops: bool = False,
    ) -> dict[int, Decoded]:
        def encode(batch: Sequence[int], features: Sequence[Tensor]) -> list[Tensor]:
            with watch(batch):
                return self.encoder_states(features)

        def finish(batch: Sequence[int], states: Sequence[Tensor]) -> list[Decoded]:
            dialects = identify(batch) if identify else ()
            return self.finish([speech[index] for index in batch], states, options, break_loops, dialects)

        full_window = options.full_window
        if self.placement.pads or (options.search or self.family.default_search) != "attention":
            found = self.over_batches(
                lambda batch, each: finish(batch, encode(batch, each)), speech, full_window, only=wanted
            )
            return dict(zip(wanted, found, strict=True))
        results: dict[int, Decoded] = {}
        lengths = self._frames([speech[index] for index in wanted], full_window)
        for places in self.batches(lengths, beam_search=True):
            batch = [wanted[place] for place in places]
            states = self.over_batches(encode, speech, full_window, only=batch)
            results |= zip(batch, finish(batch, states), strict=True)
        return results

    def over_batches[Result](
        self,
        work: Callable[[Sequence[int], Sequence[Tensor]], Sequence[Result]],
        speech: Sequence[Samples],
        full_window: bool,
        only: Sequence[int] | None = None,
    ) -> list[Result]:
        """A result for each stretch, or `only` some. `work` takes the indices and features of a batch."""
        chosen = range(len(speech)) if only is None else only
        lengths = self._frames([speech[index] for index in chosen], full_window)

        def prepared(batch: Sequence[int]) -> tuple[Sequence[int], list[Tensor]]:
            return batch, [self.family.features(speech[index], full_window) for index in batch]

        if self.placement.precision == "int8":
            costs = dict(zip(chosen, lengths, strict=True))
            results = side_by_side(lambda index: work(*prepared([index]))[0], costs)
        else:
            results = {}
            batches = ([chosen[place] for place in batch] for batch in self.batches(lengths))
            for batch, features in self.placement.feed(map(prepared, batches)):
                results |= zip(batch, work(batch, features), strict=True)
        return [results[index] for index in chosen]

    def _frames(self, speech: Sequence[Samples], full_window: bool) -> list[int]:
        return [self.family.window(len(samples), full_window) * 100 // SAMPLE_RATE for samples in speech]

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

    @torch.inference_mode()
    def finish(
        self,
        speech: Sequence[Samples],
        states: Sequence[Tensor],
        options: Options,
        break_loops: bool = False,
        dialects: Sequence[str] = (),
    ) -> list[Decoded]:
        """Everything that follows the encoder, for one batch. `dialects` are an identifier's labels."""
        family, decoder = self.family, self.network.decoder
        search = options.search or family.default_search
        needs_ctc = options.words or options.hotwords or options.beam == 1 or search != "attention"
        ctc = self._ctc_of_each(states) if needs_ctc and self.network.ctc else []
        biases = [Bias(each) for each in states]
        if hotwords := options.hotwords and self.biaser.compile(options.hotwords):
            biases = [
                self.biaser.bias(hotwords, options.hotword_methods, each, posteriors, search == "attention")
                for each, posteriors in zip_longest(states, ctc)
            ]
        for index, bias in enumerate(biases):
            if bias.reaches_ctc:
                ctc[index] = self.ctc_log_probs(bias.states)
        cache = self.remember([bias.states for bias in biases])
        requests = [
            Request(samples, dialect or options.dialect, options.forced_language, options.prompt)
            for samples, dialect in zip_longest(speech, dialects)
        ]
        openings = family.open(decoder, cache, requests)
        prefixes = [
            family.prompted(each.prefix, bias.prompt) for each, bias in zip(openings, biases, strict=True)
        ]
        seconds = [len(samples) / SAMPLE_RATE for samples in speech]
        positions = family.config.decoder.positions or sys.maxsize
        limits = [
            min(family.token_limit(len(frames), length), positions - len(prefix))
            for frames, length, prefix in zip(states, seconds, prefixes, strict=True)
        ]
        timed_frames = [
            round(length / family.frame_seconds) if opening.is_timed else None
            for opening, length in zip(openings, seconds, strict=True)
        ]
        graphs = [bias.graph for bias in biases]
        batch = Batch(
            decoder,
            family.rules,
            cache,
            prefixes,
            limits,
            ctc,
            [bias.reaches_ctc for bias in biases],
            graphs,
            hotwords or None,
            self.placement.accelerated,
            timed_frames,
        )
        hypotheses = batch.search(search, options.beam, break_loops)
        texts = [each.tokens for each in hypotheses]
        ctc_times = align_ctc(ctc, texts) if ctc and options.words else []

        def align(index: int) -> list[TokenTime]:
            if ctc:
                return ctc_times[index]
            pauses = pause_frames(speech[index], family.frame_seconds)
            return align_attention(
                decoder, batch.alone(index), prefixes[index], texts[index], family.alignment_heads, pauses
            )

        return [
            self._result(
                replace(opening, foreign=((0, seconds[index]),)) if break_loops else opening,
                hypothesis,
                align(index) if options.words and hypothesis.tokens else None,
            )
            for index, (opening, hypothesis) in enumerate(zip(openings, hypotheses, strict=True))
        ]

    def _result(self, opening: Opening, hypothesis: Hypothesis, times: list[TokenTime] | None) -> Decoded:
        def seconds(frames: float) -> float:
            aligned = frames * self.family.frame_seconds
            # Near the start the shift is eased in, since clamping would put several tokens at zero.
            return max(aligned + self.family.time_shift, aligned / 2)

        tokens, pieces = hypothesis.tokens, [self.family.vocabulary.spell(each) for each in hypothesis.tokens]
        if opening.is_timed:  # Time tokens have served the search and the alignment, and leave a space.
            kept = [index for index, piece in enumerate(pieces) if piece]
            hypothesis = replace(hypothesis, tokens=tuple(tokens[index] for index in kept))
            pieces = [pieces[index] if pieces[index - 1] else b" " + pieces[index] for index in kept]
            times = times and [times[index] for index in kept]
        return Decoded(
            hypothesis,
            pieces,
            times and [TokenTime(seconds(time.start), seconds(time.end), time.probability) for time in times],
            opening.region,
            opening.dialect_probabilities,
            opening.language,
            opening.prompt,
            opening.foreign,
            opening.style_prompt,
            self.family.mixes_scripts,
        )

    def _ctc_of_each(self, states: Sequence[Tensor]) -> list[Tensor]:
        if not self.placement.pads:
            return [self.ctc_log_probs(each) for each in states]
        return list(self.ctc_log_probs(torch.cat(list(states))).split(list(map(len, states))))

    def ctc_log_probs(self, states: Tensor) -> Tensor:
        assert self.network.ctc is not None
        suppressed = torch.tensor(self.family.ctc_suppressed, dtype=torch.long, device=states.device)
        return log_probabilities(self.network.ctc(states)).index_fill_(-1, suppressed, -math.inf)
