"""The band of the alignment table that is searched, so that time and memory grow with the length alone."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_SEED_UNITS = 3
_MOST_PLACES = 64  # A phrase that is heard more often is tried only at those nearest to the diagonal.
_MARGIN = 128  # Units, on each side and along both texts.

type _Link = tuple[int, int, _Link | None]  # A row, a column, and the link before.


def find_band(script: Sequence[str], heard: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each boundary in the script, the first and last boundary of the heard units that it may meet."""
    rows, columns = zip((-1, 0), *_anchors(script, heard), (len(script) + 1, len(heard)), strict=True)
    places = np.arange(len(script) + 1)
    first = np.interp(places - _MARGIN, rows, columns) - _MARGIN
    last = np.interp(places + _MARGIN, rows, columns) + _MARGIN
    return first.clip(min=0).astype(np.intp), last.clip(max=len(heard)).astype(np.intp)


def _anchors(script: Sequence[str], heard: Sequence[str]) -> list[tuple[int, int]]:
    """The longest chain of phrases that both texts have in the same order (Hunt and Szymanski, 1977)."""
    places = defaultdict(list)
    for column in range(len(heard) - _SEED_UNITS + 1):
        places[tuple(heard[column : column + _SEED_UNITS])].append(column)
    ends: list[int] = []  # For each length of chain, the earliest column in which one ends,
    links: list[_Link] = []  # and that chain's last link.
    for row in range(len(script) - _SEED_UNITS + 1):
        found = places.get(tuple(script[row : row + _SEED_UNITS]), [])
        nearest = bisect_left(found, row * len(heard) / len(script))
        first = max(0, min(nearest - _MOST_PLACES // 2, len(found) - _MOST_PLACES))
        for column in reversed(found[first : first + _MOST_PLACES]):
            length = bisect_left(ends, column)
            if length == len(ends) or column < ends[length]:
                ends[length : length + 1] = [column]
                links[length : length + 1] = [(row, column, links[length - 1] if length else None)]
    chain, link = [], links[-1] if links else None
    while link:
        chain.append(link[:2])
        link = link[2]
    return chain[::-1]
