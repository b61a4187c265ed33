"""The work that the streams of one recogniser share: each method takes the utterances of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from fangyan.audio.features import HOP
from fangyan.errors import ModelError
from fangyan.identification.ensemble import Ensemble
from fangyan.models.family import Request
from fangyan.nn.branchformer import BranchformerEncoder
from fangyan.nn.surroundings import EncoderCache
from fangyan.recognition.coverage import check_coverage
from fangyan.recognition.cutting import Stretch
from fangyan.recognition.decoded import Checked, Decoded, Named, SpeechEngine
from fangyan.recognition.decoding import decode_stretches
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import Options
from fangyan.search.ctc import BLANK
from fangyan.search.hypothesis import Hypothesis
from fangyan.streaming.utterance import Utterance


@dataclass(frozen=True, eq=False)
class WholeUtterances:
    """Any model can stream, by decoding each utterance when it ends."""

    engine: SpeechEngine
    ensemble: Ensemble | None

    def new_cache(self, chunk: int) -> EncoderCache | None:
        return None

    def encode(self, utterances: Sequence[Utterance]) -> None:
        """Do what can be done with the samples so far."""

    def finish(self, utterances: Sequence[Utterance], options: Options) -> None:
        """Give each ended utterance its result, or its error."""
        _sparing_others(partial(self._decode, options=options), utterances)

    def _decode(self, utterances: Sequence[Utterance], options: Options) -> None:
        stretches = [Stretch.of(each.span) for each in utterances]
        for utterance, result in zip(utterances, self._checked(utterances, stretches, options), strict=True):
            utterance.result = result

    def _checked(
        self, utterances: Sequence[Utterance], stretches: Sequence[Stretch], options: Options
    ) -> list[Checked]:
        return decode_stretches(self.engine, self.ensemble, stretches, options)


@dataclass(frozen=True, eq=False)
class ChunkByChunk(WholeUtterances):
    """A causal encoder keeps pace with the speech, so only the search is left for the end."""

    engine: Engine
    encoder: BranchformerEncoder

    def new_cache(self, chunk: int) -> EncoderCache:
        return EncoderCache(chunk, self._most_frames)

    @property
    def _most_frames(self) -> int:
        return round(self.engine.max_seconds / self.engine.family.frame_seconds)

    @cached_property
    def _position_terms(self) -> Tensor:
        return torch.stack(list(self.encoder.position_terms(self._most_frames)))

    def encode(self, utterances: Sequence[Utterance]) -> None:
        engine = self.engine
        work = [
            (each, each.cache, waiting)
            for each in utterances
            if each.cache and len(waiting := each.waiting())
        ]
        features = [engine.family.features(waiting, full_window=False) for *_, waiting in work]
        # Like the steps of a beam search, chunks are bound by reading the weights, and gain from company.
        for batch in engine.batches([len(each) for each in features], beam_search=True):
            placed = [features[index].to(engine.placement.device, engine.placement.dtype) for index in batch]
            encoded = self.encoder.extend(placed, [work[index][1] for index in batch], self._position_terms)
            for index, states in zip(batch, encoded, strict=True):
                work[index][0].states.append(states)
        _sparing_others(self._follow_paths, [each for each, *_ in work if not each.ended])

    def guess(self, utterance: Utterance) -> Decoded:
        """The text so far, by greedy CTC."""
        merged = utterance.path.unique_consecutive()
        tokens = tuple(merged[merged != BLANK].tolist())
        pieces = [self.engine.family.vocabulary.spell(token) for token in tokens]
        return Decoded(Hypothesis(tokens, utterance.path_score), pieces)

    def name_dialect(self, utterance: Utterance, options: Options) -> Named:
        """From as much as has been encoded."""
        if self.ensemble:
            return self.ensemble.name_dialects([utterance.span.samples], options)[0]
        engine = self.engine
        cache = engine.remember([torch.cat(utterance.states)])
        request = Request(utterance.span.samples, options.dialect, options.language)
        [opening] = engine.family.open(engine.network.decoder, cache, [request])
        return Named(opening.dialect_probabilities, opening.region)

    def _follow_paths(self, utterances: Sequence[Utterance]) -> None:
        newest = [each.states[-1] for each in utterances]
        scores, tokens = (each.cpu() for each in self.engine.ctc_log_probs(torch.cat(newest)).max(-1))
        counts = [len(each) for each in newest]
        for utterance, score, path in zip(
            utterances, scores.split(counts), tokens.split(counts), strict=True
        ):
            utterance.path = torch.cat([utterance.path, path])
            utterance.path_score += float(score.sum())

    def _checked(
        self, utterances: Sequence[Utterance], stretches: Sequence[Stretch], options: Options
    ) -> list[Checked]:
        options, found = replace(options, words=True), {}
        search = options.search or self.engine.family.default_search
        lengths = [len(each.span.samples) // HOP for each in utterances]
        for batch in self.engine.batches(lengths, beam_search=search == "attention"):
            speech = [utterances[index].span.samples for index in batch]
            states = [torch.cat(utterances[index].states) for index in batch]
            results = self.engine.finish(speech, states, options)
            for index, samples, encoded, result in zip(batch, speech, states, results, strict=True):
                if result.hypothesis.stuck:
                    [result] = self.engine.finish([samples], [encoded], options, break_loops=True)
                if self.ensemble:  # It was trained on whole passes, so it makes its own.
                    [named] = self.ensemble.name_dialects([samples], options)
                    result = replace(result, dialect_probabilities=named.dialect_probabilities)
                found[index] = result
        return check_coverage(self.engine, stretches, [found[index] for index in sorted(found)], options)


def live_model(engine: SpeechEngine, ensemble: Ensemble | None) -> WholeUtterances:
    if isinstance(engine, Engine) and engine.network.ctc is not None:
        encoder = engine.network.encoder
        if isinstance(encoder, BranchformerEncoder) and encoder.causal:
            return ChunkByChunk(engine, ensemble, encoder)
    return WholeUtterances(engine, ensemble)


def _sparing_others(work: Callable[[Sequence[Utterance]], None], utterances: Sequence[Utterance]) -> None:
    """An utterance that overflows must not cost the other streams their results."""
    try:
        if utterances:
            work(utterances)
    except ModelError as error:
        if len(utterances) == 1:
            utterances[0].error = error
            return
        for each in utterances:
            _sparing_others(work, [each])
