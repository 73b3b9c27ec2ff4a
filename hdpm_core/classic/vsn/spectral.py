"""Self-tuning spectral clustering (Zelnik-Manor and Perona, 2004) on rank-order distances."""

import numpy as np

SCALE_NEIGHBOUR = 10
MAX_CLUSTERS = 15
MIN_CLUSTER_SIZE = 16  # a smaller one gets no DPM; a split may have one such, for the odd boxes
# Alignment quality alone favours two clusters, which lumps distinct views together. Each cluster fewer or
# more than the preferred number must earn this much more quality.
PREFERRED_CLUSTERS = 4
QUALITY_PER_CLUSTER = 0.02
_DEGREE_FLOOR = 0.1  # of the mean degree; keeps a few stray boxes from claiming an eigenvector each
_MAX_ROTATION_STEPS = 60
_SMALLEST_TURN = 1e-3


def rank_distances(affinity: np.ndarray) -> np.ndarray:
    """Symmetric distances (n, n), from 1 for a row's most similar entry to n for its least similar."""
    ranks = np.empty(affinity.shape)
    for index, (row, ordered) in enumerate(zip(affinity, np.sort(affinity, axis=1), strict=True)):
        ranks[index] = (ordered.searchsorted(row, "left") + ordered.searchsorted(row, "right") + 1) / 2
    distances = len(affinity) / ranks
    return (distances + distances.T) / 2


def scaled_affinity(distances: np.ndarray) -> np.ndarray:
    """Edge weights (n, n) with each node's distances measured against that of its tenth neighbour."""
    distances = distances.copy()
    np.fill_diagonal(distances, np.inf)
    scales = np.sort(distances, axis=1)[:, min(SCALE_NEIGHBOUR, len(distances) - 1) - 1]
    return np.exp(-(distances**2) / np.outer(scales, scales))


def spectral_labels(affinity: np.ndarray) -> np.ndarray:
    """A cluster number (n,) for each row of `affinity` (n, n); all 0 where there is no useful split."""
    chosen = np.zeros(len(affinity), dtype=int)
    if len(affinity) < 2 * MIN_CLUSTER_SIZE or (affinity == affinity[0]).all():
        return chosen
    weights = scaled_affinity(rank_distances(affinity))
    degrees = weights.sum(axis=1)
    scale = 1 / np.sqrt(degrees + _DEGREE_FLOOR * degrees.mean())
    vectors = np.linalg.eigh(weights * np.outer(scale, scale))[1][:, ::-1]

    best_quality = -np.inf
    aligned = vectors[:, :1]  # each rotation starts from the one before
    for count in range(2, MAX_CLUSTERS + 1):
        penalty = QUALITY_PER_CLUSTER * abs(count - PREFERRED_CLUSTERS)
        if 1 - penalty < best_quality:
            break
        aligned, cost = align(np.column_stack([aligned, vectors[:, count - 1]]))
        labels = np.abs(aligned).argmax(axis=1)
        quality = 1 - (cost - 1) / count - penalty
        small_clusters = np.count_nonzero(np.bincount(labels, minlength=count) < MIN_CLUSTER_SIZE)
        if quality > best_quality and small_clusters <= 1:
            chosen, best_quality = labels, quality
    return chosen


def align(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Rotate rows (n, c) to lie along the axes as nearly as they can. Also gives their cost J / n."""
    rows = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
    identity = np.eye(rows.shape[1])
    cost, turn = _alignment_cost(rows), 0.5
    for _ in range(_MAX_ROTATION_STEPS):
        largest = identity[np.abs(rows).argmax(axis=1)]
        peaks = (rows * largest).sum(axis=1, keepdims=True)
        descent = rows.T @ (largest / peaks**3)
        skew = descent - descent.T
        skew /= max(np.abs(skew).max(), 1e-300)
        while turn > _SMALLEST_TURN:
            # The Cayley transform turns a skew-symmetric matrix into a rotation.
            rotation = np.linalg.solve(identity - turn / 2 * skew, identity + turn / 2 * skew)
            if (trial := _alignment_cost(rows @ rotation)) < cost:
                rows, vectors, cost, turn = rows @ rotation, vectors @ rotation, trial, turn * 1.2
                break
            turn /= 2
        else:
            break
    return vectors, cost


def _alignment_cost(unit_rows: np.ndarray) -> float:
    return float((1 / (unit_rows**2).max(axis=1)).mean())
