"""The visual similarity network on embeddings: which of a class's boxes look alike."""

import numpy as np

from hdpm_core.ops.similarity import l2_normalised
from hdpm_core.two_stage.recipe import TreeRecipe

_FEWEST_NEIGHBOURS = 10
_MOST_EIGENVECTORS = 20
_MOST_CLUSTERED = 1500  # eigenvectors cost the cube of this. The other boxes follow their nearest


class Similarity:
    """Of one class's boxes. Two are alike by the cosine of what sets them apart from the class's mean."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = l2_normalised(vectors - vectors.mean(axis=0))

    def typical_first(self, members: np.ndarray) -> np.ndarray:
        vectors = self._vectors[members]
        return members[np.argsort(-(vectors @ vectors.sum(axis=0)), kind="stable")]

    def partitions(self, members: np.ndarray, recipe: TreeRecipe) -> np.ndarray:
        """Labels (levels, boxes) of ever finer groups of the members, each level dividing one group.

        Ward's method runs on the spectral embedding of the nearest-neighbour graph, where a rare look lies
        as far from the rest as a common one. Other boxes have the label 0.
        """
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.linalg import eigh

        count = min(len(members) // recipe.boxes_per_leaf, recipe.most_leaves)
        labels = np.zeros((max(count, 1), len(self._vectors)), int)
        if count < 2:
            return labels
        drawn = members[np.linspace(0, len(members) - 1, min(len(members), _MOST_CLUSTERED)).astype(int)]
        cosines = self._vectors[members] @ self._vectors[drawn].T
        among, size = cosines[np.isin(members, drawn)], len(drawn)
        # Half a group, or in a large class the graph falls into islands of near-copies.
        edges, neighbours = np.zeros_like(among), max(_FEWEST_NEIGHBOURS, size // (2 * count))
        np.put_along_axis(edges, np.argpartition(-among, neighbours)[:, : neighbours + 1], 1, axis=1)
        edges += edges.T
        scales = edges.sum(axis=1) ** -0.5
        leading = [size - min(count, _MOST_EIGENVECTORS), size - 1]
        merges = linkage(
            l2_normalised(eigh(edges * np.outer(scales, scales), subset_by_index=leading)[1]), "ward"
        )
        nearest = cosines.argmax(axis=1)
        for level in range(count):
            labels[level, members] = fcluster(merges, level + 1, "maxclust")[nearest]
        return labels


def split(partitions: np.ndarray, members: np.ndarray, branching: int) -> list[np.ndarray]:
    """The members' few main groups, the largest first. One, if the finest level does not divide them."""
    finest = len(np.unique(partitions[-1, members]))
    wanted = finest if finest <= branching + 1 else branching
    labels = next(level for level in partitions[:, members] if len(np.unique(level)) >= wanted)
    return sorted((members[labels == label] for label in np.unique(labels)), key=len, reverse=True)
