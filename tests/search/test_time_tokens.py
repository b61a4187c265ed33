import math

import pytest
import torch

from fangyan.search.time_tokens import TimeTokens

END, FIRST = 3, 4  # Three tokens of text, the end, and then the times 0 to 5.


@pytest.mark.parametrize(
    ("text", "frames", "allowed", "times"),
    [
        ((), 3, [], 4),
        ((FIRST,), 3, [0, 1, 2, END], 0),
        ((FIRST + 1, 2), 3, [0, 1, 2, END], 2),
        ((FIRST, 2, FIRST + 1), 3, [END], 3),
        ((FIRST, 2, FIRST + 1, FIRST + 1), 3, [0, 1, 2, END], 0),
        ((FIRST, 2, FIRST + 3), 3, [END], 0),
        ((2,), None, [0, 1, 2, END], 0),
    ],
)
def test_times_come_in_rising_pairs_within_the_clip(text, frames, allowed, times):
    log_probs = torch.zeros(1, 1, 10)
    TimeTokens(FIRST, END).restrict(log_probs, [[text]], [frames])
    row = log_probs[0, 0].exp()
    assert row[:FIRST].nonzero().flatten().tolist() == allowed
    assert math.isclose(row[FIRST:].sum(), times, rel_tol=1e-5) and row[FIRST:].count_nonzero() == bool(times)
