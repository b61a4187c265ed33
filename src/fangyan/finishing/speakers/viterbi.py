"""The best sequence of speakers, when each change of speaker has a cost."""

import numpy as np


def best_path(scores: np.ndarray, change_costs: np.ndarray) -> np.ndarray:
    """A label for each row of (steps, labels) scores. There is a cost for each boundary between two rows."""
    totals = scores.astype(np.float64)
    for step, cost in enumerate(change_costs):
        totals[step + 1] += np.maximum(totals[step], totals[step].max() - cost)
    labels = totals.argmax(axis=1)
    for step in reversed(range(len(change_costs))):
        if totals[step, labels[step + 1]] >= totals[step, labels[step]] - change_costs[step]:
            labels[step] = labels[step + 1]
    return labels
