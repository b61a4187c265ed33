"""The work that the streams of one recogniser share: each method takes the utterances of them all."""

from collections.abc import Callable, Sequence
from typing import cast

import torch

from fangyan.audio.segmenter import SpeechSegment
from fangyan.errors import ModelError
from fangyan.identification.ensemble import Ensemble
from fangyan.models.interface import Decoded, DialectResult, SpeechModel, StreamingModel
from fangyan.nn.encoder_context import EncoderCache
from fangyan.options import Options
from fangyan.recognition.coverage import decode_and_check
from fangyan.runtime.batching import isolating_failures, length_batches
from fangyan.search.ctc import BLANK
from fangyan.search.hypothesis import Hypothesis
from fangyan.streaming.utterance import Utterance


class LiveModel:
    """Any model can decode each utterance when it ends. One that `streams` keeps pace with the speech."""

    def __init__(self, model: SpeechModel, ensemble: Ensemble | None) -> None:
        self.abilities, self._ensemble = model.abilities, ensemble
        self._model = cast(StreamingModel, model)  # Only an utterance with a cache is encoded in chunks.

    def new_cache(self, chunk: int) -> EncoderCache | None:
        most_frames = round(self.abilities.max_seconds / self._model.frame_seconds)
        return EncoderCache(chunk, most_frames) if self.abilities.streams else None

    def encode(self, utterances: Sequence[Utterance]) -> None:
        """Encode the chunks that have arrived, and follow the greedy CTC path through them."""
        model = self._model
        work = [
            (each, each.cache, waiting)
            for each in utterances
            if each.cache and len(waiting := each.waiting())
        ]
        features = [model.features(waiting, full_window=False) for *_, waiting in work]
        # Like the steps of a beam search, chunks are bound by reading the weights, and gain from company.
        for batch in length_batches(dict(enumerate(map(len, features))), model.placement, decoding=True):
            encoded = model.encode_chunks(
                [features[index] for index in batch], [work[index][1] for index in batch]
            )
            for index, states in zip(batch, encoded, strict=True):
                work[index][0].states.append(states)
        _noting_errors(self._follow_paths, [each for each, *_ in work if not each.ended])

    def finish(self, utterances: Sequence[Utterance], options: Options) -> None:
        """Give each ended utterance its result, or its error."""

        def decode(batch: Sequence[Utterance]) -> Sequence[Utterance]:
            speech = [SpeechSegment.of(each.span) for each in batch]
            encoded = [torch.cat(each.states) for each in batch] if self.abilities.streams else None
            results = decode_and_check(self._model, speech, options, self._ensemble, encoded)
            for utterance, result in zip(batch, results, strict=True):
                utterance.result = result
            return batch

        _noting_errors(decode, utterances)

    def guess(self, utterance: Utterance) -> Decoded:
        """The text so far, by greedy CTC."""
        merged = utterance.path.unique_consecutive()
        tokens = tuple(merged[merged != BLANK].tolist())
        return Decoded(Hypothesis(tokens, utterance.path_score), list(map(self._model.spell, tokens)))

    def classify(self, utterance: Utterance, options: Options) -> DialectResult:
        """The dialect, from as much as has been encoded."""
        if self._ensemble:
            return self._ensemble.classify_dialects([utterance.span.samples], options)[0]
        return self._model.classify([utterance.span.samples], [torch.cat(utterance.states)], options)[0]

    def _follow_paths(self, utterances: Sequence[Utterance]) -> Sequence[Utterance]:
        newest = [each.states[-1] for each in utterances]
        counts = [len(each) for each in newest]
        scores, paths = (
            each.cpu().split(counts) for each in self._model.ctc_log_probs(torch.cat(newest)).max(-1)
        )
        for utterance, score, path in zip(utterances, scores, paths, strict=True):
            utterance.path = torch.cat([utterance.path, path])
            utterance.path_score += float(score.sum())
        return utterances


def _noting_errors(
    work: Callable[[Sequence[Utterance]], Sequence[Utterance]], utterances: Sequence[Utterance]
) -> None:
    for utterance, outcome in zip(utterances, isolating_failures(work, utterances), strict=True):
        if isinstance(outcome, ModelError):
            utterance.error = outcome
