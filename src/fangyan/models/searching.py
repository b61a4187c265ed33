"""Running the search that the options ask for, on a batch that has been encoded."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from torch import Tensor

from fangyan.hotwords.biasing import Bias
from fangyan.hotwords.compiled import CompiledHotwords
from fangyan.hotwords.respelling import respell
from fangyan.nn.cache import KVCache
from fangyan.nn.decoder import Decoder
from fangyan.options import Options
from fangyan.runtime.graphs import RecordedSteps
from fangyan.search.beam import BeamRules, attention_beam
from fangyan.search.ctc import ctc_greedy, ctc_prefix_beam
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.rescore import rescore
from fangyan.search.speculative import speculative_greedy

_CTC_BEAM = 10
_CTC_SHARE = 0.5  # In rescoring with hotwords, where the decoder alone holds rare names too unlikely.
_LEAST_HOTWORD_BEAM = 4  # A phrase can give its bonus back only if its rivals are still there.


def ctc_search(
    ctc: Sequence[Tensor], biases: Sequence[Bias], options: Options, greedy: bool = False
) -> list[list[Hypothesis]]:
    """Each segment's hypotheses, best first. Hotwords need a beam even where `greedy` is asked for."""
    if greedy and not options.hotwords:
        return [[ctc_greedy(each)] for each in ctc]
    width = _width(options, _CTC_BEAM)
    return [ctc_prefix_beam(each, width, bias.graph) for each, bias in zip(ctc, biases, strict=True)]


@dataclass(frozen=True, kw_only=True)
class DecoderSearch:
    """Each sequence has an entry for each segment, except that `ctc` is empty if nothing will need it."""

    decoder: Decoder
    rules: BeamRules
    cache: KVCache
    prefixes: Sequence[Sequence[int]]
    limits: Sequence[int]
    timed_frames: Sequence[int | None]  # The length of each segment whose prefix asks for time tokens.
    ctc: Sequence[Tensor]
    biases: Sequence[Bias]
    options: Options
    hotwords: CompiledHotwords | None
    cuda_graphs: bool

    def rescore(self) -> list[Hypothesis]:
        found = ctc_search(self.ctc, self.biases, self.options)
        for candidates, log_probs, bias in zip(found, self.ctc, self.biases, strict=True):
            if bias.graph:  # Every candidate may hold a phrase, and the decoder must be able to refuse it.
                plain = ctc_greedy(log_probs)
                candidates.append(replace(plain, bonus=bias.graph.read(plain.tokens).earned))
        shares = [_CTC_SHARE if bias.graph or bias.reaches_ctc else 0 for bias in self.biases]
        return rescore(self.decoder, self.cache, self.prefixes, found, self.rules.end, shares)

    def attend(self, break_loops: bool) -> list[Hypothesis]:
        decoder, cache, prefixes, limits = self.decoder, self.cache, self.prefixes, self.limits
        rules = replace(self.rules, width=_width(self.options, self.rules.width))
        if rules.width == 1 and self.ctc and not break_loops:
            drafts = [ctc_greedy(each).tokens for each in self.ctc]
            return speculative_greedy(decoder, cache, prefixes, drafts, limits, rules)
        graphs = [bias.graph for bias in self.biases]
        with RecordedSteps(decoder) if self.cuda_graphs else nullcontext() as step:
            found = attention_beam(
                decoder, cache, prefixes, limits, rules, break_loops, graphs, step, self.timed_frames
            )
        for index, (prefix, graph) in enumerate(zip(prefixes, graphs, strict=True)):
            if graph and self.hotwords:
                found[index] = respell(
                    found[index], self.hotwords, decoder, cache.fresh(index), prefix, rules.end
                )
        return found


def _width(options: Options, default: int) -> int:
    return max(options.beam or default, _LEAST_HOTWORD_BEAM if options.hotwords else 1)
