"""Running the search that the options ask for, on a batch that has been encoded."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from torch import Tensor

from fangyan.hotwords.compiled import CompiledHotwords
from fangyan.hotwords.respelling import respell
from fangyan.nn.cache import DecoderCache
from fangyan.nn.decoder import Decoder
from fangyan.runtime.graphs import RecordedSteps
from fangyan.search.beam import BeamRules, attention_beam
from fangyan.search.context import ContextGraph
from fangyan.search.ctc import ctc_greedy, ctc_prefix_beam
from fangyan.search.draft import drafted_greedy
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.rescore import rescore

_CTC_BEAM = 10
_CTC_SHARE = 0.5  # In rescoring with hotwords, where the decoder alone holds rare names too unlikely.
_LEAST_HOTWORD_BEAM = 4  # A phrase can give its bonus back only if its rivals are still there.


@dataclass(frozen=True)
class Batch:
    """Each sequence has an entry for each clip, except that `ctc` is empty if no search will need it."""

    decoder: Decoder
    rules: BeamRules
    cache: DecoderCache
    prefixes: Sequence[Sequence[int]]
    limits: Sequence[int]
    ctc: Sequence[Tensor]
    biased_ctc: Sequence[bool]  # Whether the CTC head heard the encoder's hotword module.
    graphs: Sequence[ContextGraph | None]
    hotwords: CompiledHotwords | None
    fixed_shapes: bool
    timed_frames: Sequence[int | None] = ()  # The length of each clip whose prefix asks for time tokens.

    def search(self, name: str, beam: int | None, break_loops: bool) -> list[Hypothesis]:
        least = _LEAST_HOTWORD_BEAM if self.hotwords else 1
        if name == "attention":
            return self._attend(replace(self.rules, width=max(beam or self.rules.width, least)), break_loops)
        if name == "ctc-greedy" and not self.hotwords:
            return [ctc_greedy(each) for each in self.ctc]
        width = max(beam or _CTC_BEAM, least)
        found = [
            ctc_prefix_beam(each, width, graph) for each, graph in zip(self.ctc, self.graphs, strict=True)
        ]
        if name != "rescore":
            return [each[0] for each in found]
        for candidates, log_probs, graph in zip(found, self.ctc, self.graphs, strict=True):
            if graph:  # Every candidate may hold a phrase, and the decoder must be able to refuse it.
                plain = ctc_greedy(log_probs)
                candidates.append(replace(plain, bonus=graph.read(plain.tokens).earned))
        shares = [
            _CTC_SHARE if graph or biased else 0
            for graph, biased in zip(self.graphs, self.biased_ctc, strict=True)
        ]
        return rescore(self.decoder, self.cache, self.prefixes, found, self.rules.end, shares)

    def alone(self, index: int) -> DecoderCache:
        """An empty cache for one of the clips."""
        return DecoderCache(self.cache.memories).select([index])

    def _attend(self, rules: BeamRules, break_loops: bool) -> list[Hypothesis]:
        if rules.width == 1 and self.ctc and not break_loops:
            drafts = [ctc_greedy(each).tokens for each in self.ctc]
            return drafted_greedy(self.decoder, self.cache, self.prefixes, drafts, self.limits, rules)
        with RecordedSteps(self.decoder) if self.fixed_shapes else nullcontext() as step:
            found = attention_beam(
                self.decoder,
                self.cache,
                self.prefixes,
                self.limits,
                rules,
                break_loops,
                self.graphs,
                step,
                self.timed_frames,
            )
        for index, (prefix, graph) in enumerate(zip(self.prefixes, self.graphs, strict=True)):
            if graph and self.hotwords:
                found[index] = respell(
                    found[index], self.hotwords, self.decoder, self.alone(index), prefix, rules.end
                )
        return found
