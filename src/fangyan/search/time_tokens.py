"""Whisper's time tokens, which bracket each phrase and so keep the decoder's place in a long segment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class TimeTokens:
    """The tokens from `first` on count encoder frames. A text reads: time, words, time, time, words, time."""

    first: int
    end: int  # The end token. Every token before it is text.

    def text_of(self, tokens: Sequence[int]) -> list[int]:
        return [token for token in tokens if token < self.first]

    def restrict(
        self, log_probs: Tensor, texts: Sequence[Sequence[Sequence[int]]], frames: Sequence[int | None]
    ) -> None:
        """Leave, in (clips, hypotheses, vocabulary), only what may follow each text.

        `frames` has the length of each clip, or None for one that is decoded without times. Only the
        likeliest time is left, with the probability of them all: or a beam would fill with one text at
        slightly different times.
        """
        limits = [[self._limits(text, last) for text in own] for own, last in zip(texts, frames, strict=True)]
        earliest, latest, bars_text, bars_end = torch.tensor(limits, device=log_probs.device).split(1, dim=-1)
        times = log_probs[..., self.first :]
        order = torch.arange(times.shape[-1], device=times.device)
        times.masked_fill_((order < earliest) | (order > latest), -math.inf)
        total, likeliest = times.logsumexp(-1, keepdim=True), times.argmax(-1, keepdim=True)
        times.fill_(-math.inf).scatter_(-1, likeliest, total)
        log_probs[..., : self.end].masked_fill_(bars_text.bool(), -math.inf)
        log_probs[..., self.end : self.end + 1].masked_fill_(bars_end.bool(), -math.inf)

    def _limits(self, text: Sequence[int], frames: int | None) -> tuple[int, int, bool, bool]:
        """The earliest and the latest time that may come next, and whether text and the end may not."""
        if frames is None:
            return 1, 0, False, False
        if not text:
            return 0, frames, True, True
        now = next(token for token in reversed(text) if token >= self.first) - self.first
        if text[-1] < self.first:
            return min(now + 1, frames), frames, False, False
        if len(text) > 1 and text[-2] < self.first:  # A phrase has just been closed.
            return now + (now == frames), frames, True, False
        return 1, 0, False, False
