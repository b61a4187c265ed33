"""Punctuation F1, over three classes: comma (，、；：), full stop (。！) and question mark."""

import numpy as np

from fangyan.finishing.punctuation.tokens import COMMA, NONE, QUESTION, STOP

_CLASS = np.array([NONE, COMMA, COMMA, STOP, QUESTION, STOP])


def f1(reference: np.ndarray, hypothesis: np.ndarray) -> tuple[float, float]:
    """Micro-averaged F1 in percent: where place and class must both match, and where only the place must."""
    reference, hypothesis = _CLASS[reference], _CLASS[hypothesis]
    marks = max(1, np.count_nonzero(reference) + np.count_nonzero(hypothesis))
    placed = (reference != NONE) & (hypothesis != NONE)
    return 200 * np.sum(placed & (reference == hypothesis)) / marks, 200 * np.sum(placed) / marks
