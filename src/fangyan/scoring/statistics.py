"""Rates, their bootstrap intervals, a paired test and correlations.

Rates are made from *terms*: arrays whose last axis holds a numerator, a denominator, and a third number
that is positive where a zero denominator scores 0 instead of having no rate.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLES = 1000
_SEED = 0
_BLOCK_CELLS = 1 << 15  # Resampling weights are made in blocks that stay in the processor's cache.


class Correlation(NamedTuple):
    pearson: float
    spearman: float


def rates(terms: Floats) -> Floats:
    """Percentages for each group, then their macro mean, then the pooled one. NaN where there is none.

    Groups lie along the first axis. The last group, utterances without a dialect, is only pooled.
    """
    by_dialect, pooled = _percent(terms[:-1]), _percent(terms.sum(axis=0))
    present = np.isfinite(by_dialect).sum(axis=0)
    macro = np.where(present > 0, np.nansum(by_dialect, axis=0) / np.maximum(present, 1), pooled)
    return np.concatenate([by_dialect, [_percent(terms[-1]), macro, pooled]])


def intervals(groups: Sequence[Floats]) -> Floats:
    """95% limits of `rates`, on a new last axis, from redrawing each group's units with replacement."""
    random = np.random.default_rng(_SEED)
    totals = np.zeros((len(groups), RESAMPLES, *groups[0].shape[1:]))
    for total, units in zip(totals, groups, strict=True):
        size = len(units)
        for block in _blocks(total, size):
            draws = random.integers(
                size, size=(len(block), size), dtype=np.uint16 if size < 1 << 16 else np.uint32
            )
            cells = draws + np.arange(0, draws.size, size)[:, None]
            weights = np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape)
            block[:] = _weighted_sums(weights, units)
    ranked = np.sort(rates(totals), axis=1)  # NaN sorts last.
    last = np.maximum(np.isfinite(ranked).sum(axis=1, keepdims=True) - 1, 0)
    limits = [np.take_along_axis(ranked, np.rint(last * share).astype(int), 1) for share in (0.025, 0.975)]
    return np.stack(limits, axis=-1)[:, 0]


def paired_p_values(groups: Sequence[Floats]) -> dict[tuple[int, int], Floats]:
    """For each two systems, how often swapping their results at random, unit by unit, parts their macro
    rates at least as far. Each group has the shape (units, systems, metrics, terms)."""
    random = np.random.default_rng(_SEED)
    swapped = np.zeros((len(groups), RESAMPLES + 1, *groups[0].shape[1:]))  # The first swaps nothing.
    for total, units in zip(swapped, groups, strict=True):
        for block in _blocks(total[1:], len(units)):
            block[:] = _weighted_sums(random.integers(2, size=(len(block), len(units)), dtype=bool), units)
    kept = np.array([units.sum(axis=0) for units in groups])[:, None] - swapped

    p_values = {}
    for one, other in combinations(range(swapped.shape[2]), 2):
        macros = [rates(kept[:, :, a] + swapped[:, :, b])[-2] for a, b in ((one, other), (other, one))]
        gaps = np.abs(macros[0] - macros[1])
        p_values[one, other] = p_values[other, one] = 1 - (gaps < gaps[0] - 1e-9).mean(axis=0)
    return p_values


def correlation(first: Sequence[float], second: Sequence[float]) -> Correlation | None:
    """None for fewer than three points, or if either side is constant."""
    if len(first) < 3 or len(set(first)) == 1 or len(set(second)) == 1:
        return None
    return Correlation(
        float(np.corrcoef(first, second)[0, 1]), float(np.corrcoef(_ranks(first), _ranks(second))[0, 1])
    )


def _percent(terms: Floats) -> Floats:
    numerator, denominator, scores_zero = np.moveaxis(terms, -1, 0)
    fallback = np.where(scores_zero > 0, 0.0, np.nan)
    return np.divide(100 * numerator, denominator, out=fallback, where=denominator > 0)


def _blocks(resamples: Floats, units: int) -> Iterator[Floats]:
    if units:
        step = max(1, _BLOCK_CELLS // units)
        yield from (resamples[start : start + step] for start in range(0, len(resamples), step))


def _weighted_sums(weights: NDArray[np.generic], units: Floats) -> Floats:
    return (weights.astype(np.float64) @ units.reshape(len(units), -1)).reshape(-1, *units.shape[1:])


def _ranks(values: Sequence[float]) -> Floats:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
