"""The similarity network on pretrained features: what a box looks like, and which boxes look alike.

Tokens already say which part of an object they show, so nothing is matched.
"""

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.ops.roi_align import roi_align, with_context

_MIDDLE, _SURROUNDINGS = -0.2, 0.5  # contexts
_SCENE_SHARE = 0.6  # of the surroundings is taken off, or boxes would be grouped by their photo
_COLUMN_WEIGHTS = np.array([1, 4, 6, 4, 1], np.float32)  # symmetric, so that facing left or right is one look
_OUTLINE_WEIGHT = 1.2
_FEWEST_NEIGHBOURS = 10
_BOXES_PER_GROUP, _MOST_GROUPS, _MOST_EIGENVECTORS = 20, 27, 20
_BRANCHING = 4
_MOST_CLUSTERED = 1500  # eigenvectors cost the cube of this. The other boxes follow their nearest


def describe_looks(maps: FeatureMaps, boxes: np.ndarray, token_gains: np.ndarray) -> np.ndarray:
    """Vectors (n, d) for boxes (n, 4) in fine cells.

    Tokens tell one kind of thing from another, and rows of fine cells the outlines of similar things.
    """
    middle, around = (
        roi_align(maps.tokens, boxes @ with_context(context) / 2, 1, token_gains)[:, 0, 0]
        for context in (_MIDDLE, _SURROUNDINGS)
    )
    side, channels = len(_COLUMN_WEIGHTS), maps.cells.shape[2]
    rows = _COLUMN_WEIGHTS @ roi_align(maps.cells, boxes, side, np.ones(channels, np.float32))
    outline = _OUTLINE_WEIGHT * unit(rows.reshape(len(boxes), side * channels))
    return np.hstack([unit(middle - _SCENE_SHARE * around), outline])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)


class Looks:
    """Of one class's boxes. Two are alike by the cosine of what sets them apart from the class's mean."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = unit(vectors - vectors.mean(axis=0))

    def typical_first(self, members: np.ndarray) -> np.ndarray:
        own = self._vectors[members]
        return members[np.argsort(-(own @ own.sum(axis=0)), kind="stable")]

    def partitions(self, members: np.ndarray) -> np.ndarray:
        """Labels (levels, boxes) of ever finer groups of the members, each level dividing one group.

        Ward's method runs on the spectral embedding of the nearest-neighbour graph, where a rare look lies
        as far from the rest as a common one. Other boxes have the label 0.
        """
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.linalg import eigh

        count = min(len(members) // _BOXES_PER_GROUP, _MOST_GROUPS)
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
        merges = linkage(unit(eigh(edges * np.outer(scales, scales), subset_by_index=leading)[1]), "ward")
        nearest = cosines.argmax(axis=1)
        for level in range(count):
            labels[level, members] = fcluster(merges, level + 1, "maxclust")[nearest]
        return labels


def split(partitions: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """The members' few main groups, the largest first. One, if the finest level does not divide them."""
    finest = len(np.unique(partitions[-1, members]))
    wanted = finest if finest <= _BRANCHING + 1 else _BRANCHING
    labels = next(level for level in partitions[:, members] if len(np.unique(level)) >= wanted)
    return sorted((members[labels == label] for label in np.unique(labels)), key=len, reverse=True)
