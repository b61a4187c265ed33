import itertools
import math
from collections import defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fangyan.search.align import align_ctc
from fangyan.search.ctc import ctc_greedy, ctc_prefix_beam


def posteriors(seed, frames, size=3):
    return (2 * torch.randn(frames, size, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)


def paths(log_probs):
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(log_probs)):
        labels = tuple(token for token, _ in itertools.groupby(path) if token)
        yield path, labels, float(log_probs[range(len(path)), path].sum())


def test_greedy_merges_repeats_but_not_across_a_blank():
    log_probs = (10 * torch.eye(3)[[0, 1, 1, 0, 1, 2, 2]]).log_softmax(-1)
    assert ctc_greedy(log_probs).tokens == (1, 1, 2)


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_a_wide_beam_sums_every_path(seed, frames):
    log_probs = posteriors(seed, frames)
    expected = defaultdict(float)
    for _, labels, score in paths(log_probs):
        expected[labels] += math.exp(score)
    found = {each.tokens: math.exp(each.score) for each in ctc_prefix_beam(log_probs, 64)}
    assert found == pytest.approx(expected, rel=1e-4)


def test_long_input_does_not_underflow():
    best, *_ = ctc_prefix_beam(posteriors(0, 750, size=2000) / 10 - 3, 4)
    assert -math.inf < best.score < -1000


@given(st.integers(0, 10_000), st.lists(st.integers(1, 2), min_size=1, max_size=3))
def test_alignment_follows_the_best_path(seed, tokens):
    log_probs = posteriors(seed, 5)
    best = max((score, path) for path, labels, score in paths(log_probs) if labels == tuple(tokens))[1]
    found = [0] * 5
    for token, time in zip(tokens, align_ctc([log_probs], [tokens])[0], strict=True):
        found[int(time.start) : int(time.end)] = [token] * int(time.end - time.start)
    assert tuple(found) == best


def test_more_tokens_than_frames_still_get_rising_times():
    nothing, times = align_ctc([posteriors(1, 3), posteriors(0, 2)], [[], [1, 1, 2, 1, 2]])
    assert nothing == []
    edges = [edge for time in times for edge in (time.start, time.end)]
    assert edges == sorted(edges) and edges[-1] <= 2
    assert all(time.end > time.start for time in times)
