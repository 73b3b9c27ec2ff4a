"""The similarity network of one class, built once and then asked about any subset of its boxes.

Its affinity matrix counts how many of one box's landmarks are found in another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.vsn.descriptors import Compression, Features, dense_sift, layout
from hdpm_core.classic.vsn.matching import match_features
from hdpm_core.classic.vsn.spectral import SCALE_NEIGHBOUR, spectral_labels

# Eigenvectors cost the cube of the size. In a larger node, the other boxes join their neighbours' groups.
SPECTRAL_LIMIT = 600
LANDMARKS = 80  # B
LANDMARK_PARTNERS = 40
# Up to this many boxes, every pair is matched. Larger classes share as many pairs among shortlists.
ALL_PAIRS_LIMIT = 600
MIN_SHORTLIST = 100
_COMPRESSION_EXAMPLES = 100


@dataclass(frozen=True, eq=False)
class SimilarityNetwork:
    """`affinity` (n, n) holds how like the row's box the column's is, such as the landmarks found in it."""

    affinity: np.ndarray

    @staticmethod
    def build(
        crops: Sequence[Callable[[], np.ndarray]], seed: int = 0, monitor: Monitor | None = None
    ) -> "SimilarityNetwork":
        """Each callable gives one box's RGB crop. It is called once, on a pool thread."""
        return SimilarityNetwork(compute_affinity(crops, seed, monitor or Monitor()))

    def cluster(self, members: Sequence[int]) -> list[list[int]]:
        """Groups of boxes that look alike: the largest first, each most typical first. One, if no split."""
        boxes = np.sort(np.asarray(members, dtype=int))
        is_core = np.zeros(len(boxes), dtype=bool)
        is_core[np.linspace(0, len(boxes) - 1, min(len(boxes), SPECTRAL_LIMIT)).round().astype(int)] = True
        core = boxes[is_core]
        core_labels = spectral_labels(self.affinity[np.ix_(core, core)])

        labels = np.empty(len(boxes), dtype=int)
        labels[is_core] = core_labels
        for position in np.flatnonzero(~is_core):
            mutual = self.affinity[boxes[position], core].astype(float) + self.affinity[core, boxes[position]]
            neighbours = np.argsort(-mutual, kind="stable")[:SCALE_NEIGHBOUR]
            labels[position] = np.bincount(core_labels[neighbours]).argmax()
        groups = [self.typical_first(boxes[labels == label].tolist()) for label in np.unique(labels)]
        return sorted(groups, key=lambda group: (-len(group), group[0])) or [[]]

    def typical_first(self, members: Sequence[int]) -> list[int]:
        """The members, by how well they match the others and are matched by them."""
        boxes = np.sort(np.asarray(members, dtype=int))
        among = self.affinity[np.ix_(boxes, boxes)]
        np.fill_diagonal(among, 0)
        totals = among.sum(axis=0, dtype=float) + among.sum(axis=1, dtype=float)
        return boxes[np.argsort(-totals, kind="stable")].tolist()


def compute_affinity(crops: Sequence[Callable[[], np.ndarray]], seed: int, monitor: Monitor) -> np.ndarray:
    """Counts (n, n) uint8: entry (a, b) is the number of a's landmarks matched in b, or in b mirrored.

    Each box is matched with the likeliest others, as many as the limits allow.
    """
    count = len(crops)
    if count == 0:
        return np.zeros((0, 0), np.uint8)
    features, compression = _describe(crops, seed, monitor)
    layouts = np.stack(list(monitor.map(layout, features)))
    shortlist_length = max(ALL_PAIRS_LIMIT**2 // count, MIN_SHORTLIST)

    def matches(query: Features, partners: np.ndarray) -> np.ndarray:
        return match_features(query, compression.mirrored(query), [features[partner] for partner in partners])

    def row(box: int) -> np.ndarray:
        query = features[box]
        others = np.delete(np.arange(count), box)
        partners = np.random.default_rng([seed, box]).permutation(others)[:LANDMARK_PARTNERS]
        votes = matches(query, partners).sum(axis=0)
        landmarks = query.take(np.argsort(-votes, kind="stable")[:LANDMARKS])
        if count <= shortlist_length:
            return matches(landmarks, np.arange(count)).sum(axis=1).astype(np.uint8)

        similarity = np.maximum(layouts @ layouts[box], layouts @ layout(compression.mirrored(query)))
        likeliest = np.argsort(-similarity, kind="stable")[:shortlist_length]
        measured = np.union1d(likeliest, partners)
        return _estimate_rest(similarity, measured, matches(landmarks, measured).sum(axis=1))

    return np.stack(list(monitor.map(row, range(count), "Comparing boxes")))


def _describe(
    crops: Sequence[Callable[[], np.ndarray]], seed: int, monitor: Monitor
) -> tuple[list[Features], Compression]:
    """Compressed features of every crop. Only the few that fit the compression are ever held in full."""
    chosen = np.sort(np.random.default_rng(seed).permutation(len(crops))[:_COMPRESSION_EXAMPLES]).tolist()
    examples = dict(zip(chosen, monitor.map(lambda box: dense_sift(crops[box]()), chosen), strict=True))
    compression = Compression.fit(list(examples.values()))

    def describe(box: int) -> Features:
        return compression.apply(examples[box] if box in examples else dense_sift(crops[box]()))

    return list(monitor.map(describe, range(len(crops)), "Describing boxes")), compression


def _estimate_rest(similarity: np.ndarray, measured: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A whole row, its unmatched pairs read off the line that fits the measured counts to their likeness.

    Left at zero, they would give a small node of a large class next to nothing to be grouped by.
    """
    offsets = similarity - similarity[measured].mean()
    slope = offsets[measured] @ counts / max(offsets[measured] @ offsets[measured], 1e-12)
    row = np.rint(counts.mean() + slope * offsets).clip(0, LANDMARKS)
    row[measured] = counts
    return row.astype(np.uint8)
