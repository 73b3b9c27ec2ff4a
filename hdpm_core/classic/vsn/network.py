"""The similarity network of one class, built once and then asked about any subset of its boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.vsn.spectral import SCALE_NEIGHBOUR, spectral_labels

# Eigenvectors cost the cube of the size. In a larger node, the other boxes join their neighbours' groups.
SPECTRAL_LIMIT = 600


@dataclass(frozen=True, eq=False)
class SimilarityNetwork:
    """`affinity` (n, n) holds how like the row's box the column's is, such as the landmarks found in it."""

    affinity: np.ndarray

    @staticmethod
    def build(
        crops: Sequence[Callable[[], np.ndarray]], seed: int = 0, monitor: Monitor | None = None
    ) -> "SimilarityNetwork":
        """Each callable gives one box's RGB crop. It is called once, on a pool thread."""
        from hdpm_core.classic.vsn.affinity import compute_affinity  # Numba and OpenCV are slow to load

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
