"""The two-stage filter: which of thousands of phrases a clip's CTC posteriors leave room for."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_LONGEST_GAP = 24  # Frames from one token of a phrase to the next: about a second.
_MOST_ORDERED = 1024  # Phrases that reach the second stage, whose cost grows with the clip's length.


class PhraseFilter:
    def __init__(self, phrases: Sequence[Sequence[int]], floors: Sequence[float]) -> None:
        """A phrase survives if the log-probabilities of its tokens can add up to its floor."""
        self._lengths = torch.tensor([len(phrase) for phrase in phrases], dtype=torch.long)
        self._tokens = torch.tensor([token for phrase in phrases for token in phrase], dtype=torch.long)
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._owners = torch.repeat_interleave(self._lengths)
        self._floors = torch.tensor(floors)

    def survivors(self, log_probs: Tensor, most: int) -> list[int]:
        """The indices of the phrases that pass, the likeliest first."""
        # Measured from each frame's best, so that a clip which is hard to hear keeps its hotwords.
        log_probs = (log_probs - log_probs.amax(1, keepdim=True)).cpu()
        unordered = (-self._floors).index_add(0, self._owners, log_probs.amax(0)[self._tokens])
        chosen = _best(unordered, _MOST_ORDERED)
        if not len(chosen):
            return []
        return chosen[_best(self._in_order(log_probs, chosen) - self._floors[chosen], most)].tolist()

    def _in_order(self, log_probs: Tensor, chosen: Tensor) -> Tensor:
        """The best sum for each phrase with its tokens in order and close together."""
        lengths, starts = self._lengths[chosen], self._starts[chosen]
        ending_at = log_probs[:, self._tokens[starts]].T.contiguous()  # (phrases, frames)
        for index in range(1, int(lengths.max())):
            rows = (lengths > index).nonzero()[:, 0]
            earlier = F.pad(ending_at[rows, :-1], (_LONGEST_GAP, 0), value=-torch.inf)
            following = log_probs[:, self._tokens[starts[rows] + index]].T
            ending_at[rows] = F.max_pool1d(earlier, _LONGEST_GAP, stride=1) + following
        return ending_at.amax(1)


def _best(margins: Tensor, most: int) -> Tensor:
    passing = (margins > 0).nonzero()[:, 0]
    return passing[margins[passing].argsort(descending=True, stable=True)[:most]]
