"""The pauses in a segment, as evidence for marks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fangyan.results import Word

# Seconds between two words, and what they add to the log odds of a mark, and of its ending a sentence.
_SECONDS = (0.0, 0.1, 0.25, 0.5, 0.8)
_FOR_MARK = (-1.0, 0.0, 2.5, 5.0, 7.0)
_FOR_SENTENCE_END = (0.0, 0.0, 0.0, 0.5, 1.0)


def pause_evidence(tokens: Sequence[str], words: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
    """Log odds to add after each token, for any mark and for a sentence end. They are 0 without times."""
    if len(words) != len(tokens):  # The model gives no times, or the text was edited.
        return np.zeros(len(tokens)), np.zeros(len(tokens))
    seconds = [*(following.start - word.end for word, following in pairwise(words)), 0.0]
    return np.interp(seconds, _SECONDS, _FOR_MARK), np.interp(seconds, _SECONDS, _FOR_SENTENCE_END)
