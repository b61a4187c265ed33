"""Hotwords as the system turn, and telling a hotword that was heard from one that was only read there."""

from collections.abc import Sequence
from itertools import groupby

from fangyan.errors import UsageError
from fangyan.models.qwen.prompt import Prompt, Tokens
from fangyan.scoring.alignment import align
from fangyan.text.normalise import tokenise

MAX_TOKENS = 1024  # Every segment reads them all and keeps their keys, at about 0.2 MB a token.


class Context:
    def __init__(self, prompt: Prompt, phrases: Sequence[str], lead: str = "") -> None:
        """`lead` is the user's own prompt, which goes before the list."""
        size = 0
        for fitting, phrase in enumerate(phrases):
            if (size := size + len(prompt.encode(f" {phrase}"))) > MAX_TOKENS:
                raise UsageError(
                    f"Qwen3-ASR takes {MAX_TOKENS} tokens of hotwords, which hold the first {fitting} of "
                    f"these {len(phrases)} phrases. Shorten the list, or use another model."
                )
        self.before_audio: Tokens = prompt.with_context(" ".join(filter(None, [lead, *phrases])))
        self._phrases = {tuple(units) for units in tokenise(phrases) if units}

    def improves(self, plain: str, prompted: str) -> bool:
        """Whether the text written with the list holds hotwords, all where the plain text has speech.

        A language model may recite its context in place of the speech, or after it.
        """
        said, heard = tokenise([plain, prompted])
        listed = self._listed(heard)
        if not listed:
            return False
        steps = [step for step in align(said, heard) if step.hypothesis is not None]
        agrees = [step.reference == step.hypothesis for step in steps]
        for is_listed, places in groupby(range(len(heard)), listed.__contains__):
            run = list(places)
            is_voiced = 2 * sum(steps[place].reference is not None for place in run) >= len(run)
            # One phrase may be all homophones of the plain text. Several in a row look like the list.
            is_one = tuple(heard[run[0] : run[-1] + 1]) in self._phrases
            if is_listed and not (is_voiced and (is_one or 3 * sum(agrees[p] for p in run) >= len(run))):
                return False
        return 3 * sum(agrees) >= max(len(said), len(heard))

    def _listed(self, units: Sequence[str]) -> set[int]:
        return {
            place
            for length in set(map(len, self._phrases))
            for start in range(len(units) - length + 1)
            if tuple(units[start : start + length]) in self._phrases
            for place in range(start, start + length)
        }
