"""Applying hotwords to a clip, by each method that the model supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from torch import Tensor

from fangyan.corpus.hotwords import Hotwords
from fangyan.hotwords.compiled import CompiledHotwords
from fangyan.nn.context import ContextModule
from fangyan.options import HotwordMethod
from fangyan.search.context import ContextGraph, Spellings
from fangyan.text.vocabulary import Vocabulary

# A model is shown about as many phrases as in training: a long prompt makes it lose its place.
_LEAST_SHOWN, _FRAMES_PER_PHRASE = 2, 50


@dataclass(frozen=True)
class Bias:
    """What hotwords change for one clip."""

    states: Tensor  # The encoder's output.
    graph: ContextGraph | None = None
    prompt: tuple[int, ...] = ()
    reaches_ctc: bool = False  # The states were changed, and the CTC head is meant to hear that.


class Biaser:
    def __init__(self, vocabulary: Vocabulary, module: ContextModule | None, takes_prompt: bool) -> None:
        self._vocabulary, self._module = vocabulary, module
        self._compiled: WeakKeyDictionary[Hotwords, CompiledHotwords] = WeakKeyDictionary()
        supported: dict[HotwordMethod, bool] = {
            "graph": True,
            "encoder": bool(module),
            "prompt": takes_prompt,
        }
        self.methods = tuple(name for name, is_supported in supported.items() if is_supported)

    def compile(self, hotwords: Hotwords) -> CompiledHotwords:
        if hotwords not in self._compiled:
            self._compiled[hotwords] = CompiledHotwords(hotwords, self._vocabulary, self._spellings)
        return self._compiled[hotwords]

    def bias(
        self,
        compiled: CompiledHotwords,
        methods: Sequence[str],
        states: Tensor,
        ctc: Tensor | None,
        attention: bool,
    ) -> Bias:
        """An `attention` search gets the whole graph, since it may hear what the CTC head does not."""
        methods = methods or self.methods
        needs_shortlist = not attention or "encoder" in methods or "prompt" in methods
        phrases = compiled.shortlist(ctc) if ctc is not None and needs_shortlist else []
        graph = None
        if "graph" in methods and (attention or phrases):
            graph = compiled.whole_graph if attention else compiled.graph(phrases)
        phrases = phrases[: _LEAST_SHOWN + len(states) // _FRAMES_PER_PHRASE]
        if module := self._module if "encoder" in methods and phrases else None:
            states = module(states[None], compiled.vectors(module, phrases))[0]
        prompt = [token for each in phrases for token in compiled.tokens(each)] if "prompt" in methods else []
        return Bias(states, graph, tuple(prompt), bool(module and module.config.biases_ctc))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings([self._vocabulary.spell(token) for token in range(len(self._vocabulary))])
