"""How many speakers there are, and which chunks are whose, by agglomerative clustering.

Distances are measured against the spread of one voice in the same recording. A telephone line makes all
voices more alike and a bare room less steady, so no fixed threshold on cosine similarity suits both.
"""

import numpy as np

from fangyan.finishing.speakers.voices import unit_length

MAX_SPEAKERS = 64  # That can be found without being told their number.
_BLOCKS = 4  # Ward's method takes this many times as many items as it leaves, which bounds its matrices.
_TOO_SHORT = 0.15  # Seconds of a chunk that count for nothing: a grunt says little about a voice.
_USUAL_SPREAD, _USUAL_SECONDS = 0.45, 10.0  # The prior of the spread, and its weight.
# Two clusters are two speakers only if their squared distance, in spreads, is at least _MIN_DISTANCE, and
# Ward's cost of merging them is at least _MIN_EVIDENCE.
_MIN_DISTANCE = 0.45
_MIN_EVIDENCE = 2.0
# Laughs and overlaps pile up in a long recording, so beyond this much speech more evidence is needed.
_SHORT_SECONDS, _EVIDENCE_GROWTH = 40.0, 0.3
# Clusters whose true means are this alike are one speaker in two moods. Not so on a telephone line.
_SAME_VOICE = 0.6
_ISOLATED = 0.5  # The weight of a chunk whose neighbours are both in other clusters: speakers take turns.


def cluster(
    embeddings: np.ndarray, durations: np.ndarray, count: int | None, is_narrowband: bool
) -> np.ndarray:
    """The unit-length centroid of each speaker, from chunks in order of time. There are at most `count`."""
    points = unit_length(embeddings)
    weights = (durations - _TOO_SHORT).clip(0.01).astype(np.float32)
    weighted = points * weights[:, None]
    steps = 1 - np.einsum("ij,ij->i", points[1:], points[:-1])
    sums = _seeds(weighted, weights, max(MAX_SPEAKERS, 2 * (count or 0)))
    while True:
        # Each merger is followed by a step of k-means, which undoes the errors of earlier ones.
        labels = np.unique((points @ unit_length(sums).T).argmax(axis=1), return_inverse=True)[1]
        sums = sum_by_label(weighted, labels, labels.max() + 1)
        if len(sums) <= (count or 1):
            return unit_length(sums)
        costs, are_distinct = _compare(sums, labels, weights, steps)
        if count is None:
            if not is_narrowband:
                are_distinct &= _true_similarities(sums, labels, weights) < _SAME_VOICE
            costs[are_distinct] = np.inf
            if np.isinf(costs).all():
                return unit_length(sums)
        kept, merged = divmod(int(costs.argmin()), len(sums))
        sums[kept] += sums[merged]
        sums = np.delete(sums, merged, axis=0)


def sum_by_label(vectors: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    return np.eye(count, dtype=vectors.dtype)[labels].T @ vectors


def _compare(
    sums: np.ndarray, labels: np.ndarray, weights: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of clusters, the cost of merging them, and whether they are different speakers.

    `steps` are the cosine distances from each chunk to the next. Where both are in one cluster, they measure
    the spread of a voice, and unlike a cluster's variance they hardly grow if it holds two speakers.
    """
    stays = labels[1:] == labels[:-1]
    step_weights = np.minimum(weights[1:], weights[:-1]) * stays
    spread = (step_weights @ steps + _USUAL_SECONDS * _USUAL_SPREAD) / (step_weights.sum() + _USUAL_SECONDS)
    totals = np.bincount(labels, weights)
    distances = _squared_distances(sums / totals[:, None]) / spread
    # The mean of a few chunks lies this far from the speaker's true mean by chance alone.
    chance = np.bincount(labels, weights**2) / totals**2
    in_turn = np.pad(stays, (0, 1)) | np.pad(stays, (1, 0))
    costs = _ward_costs(distances, np.bincount(labels, weights * np.where(in_turn, 1, _ISOLATED)))
    evidence = _MIN_EVIDENCE * max(1, weights.sum() / _SHORT_SECONDS) ** _EVIDENCE_GROWTH
    return costs, (distances - chance - chance[:, None] >= _MIN_DISTANCE) & (costs >= evidence)


def _true_similarities(sums: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cosine similarity that each pair of centroids would have, given endless speech.

    It is the mean similarity of chunks across two clusters, over that of different chunks within each.
    """
    totals, own = np.bincount(labels, weights), np.bincount(labels, weights**2)
    products = sums @ sums.T
    # One imagined pair of chunks stands in where a cluster has none.
    within = ((products.diagonal() - own + 0.5) / (totals**2 - own + 1)).clip(0.05)
    lengths = totals * np.sqrt(within)
    return products / lengths / lengths[:, None]


def _seeds(sums: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """At most `count` clusters, found a block at a time so that time grows linearly with the recording."""
    size = _BLOCKS * count
    while len(sums) > count:
        blocks = [
            _ward(sums[at : at + size], weights[at : at + size], count) for at in range(0, len(sums), size)
        ]
        sums, weights = map(np.concatenate, zip(*blocks, strict=True))
    return sums


def _ward(sums: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge by Ward's method, with Lance and Williams's update, until `count` clusters are left."""
    sums, weights = sums.copy(), weights.copy()
    costs = _ward_costs(_squared_distances(sums / weights[:, None]), weights)
    is_left = np.ones(len(sums), bool)
    for _ in range(len(sums) - count):
        a, b = divmod(int(costs.argmin()), len(sums))
        joint = (weights + weights[a]) * costs[a] + (weights + weights[b]) * costs[b] - weights * costs[a, b]
        costs[a] = costs[:, a] = joint / (weights + weights[a] + weights[b])
        costs[b] = costs[:, b] = np.inf
        sums[a] += sums[b]
        weights[a] += weights[b]
        is_left[b] = False
    return sums[is_left], weights[is_left]


def _ward_costs(squared_distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    costs = squared_distances / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    return costs


def _squared_distances(means: np.ndarray) -> np.ndarray:
    products = means @ means.T
    return products.diagonal() + products.diagonal()[:, None] - 2 * products
