"""Which sub-category each labelled object of a split belongs to, whether or not the model finds it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.evaluation.embeddings import Place, embed_places
from hdpm_core.evaluation.outcomes import Outcomes
from hdpm_core.evaluation.recall_groups import Leaves
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import Model
from hdpm_core.model.tree import Tree
from hdpm_core.ops.similarity import l2_normalised

_TYPICAL = 16  # members that stand for a leaf
_TASK = "Finding each box's sub-category"


@dataclass(frozen=True, eq=False)
class Centroids:
    """Of one class's leaves. Embeddings are compared by their cosine, less the class's mean."""

    node_ids: list[str]
    mean: np.ndarray  # (d,)
    directions: np.ndarray  # (leaves, d), of unit length

    @staticmethod
    def of(embeddings: Mapping[str, np.ndarray]) -> "Centroids":
        mean = np.concatenate(list(embeddings.values())).mean(axis=0)
        directions = l2_normalised(
            np.array([l2_normalised(leaf - mean).mean(axis=0) for leaf in embeddings.values()])
        )
        return Centroids(list(embeddings), mean, directions)

    def cosines(self, embedding: np.ndarray) -> np.ndarray:
        return self.directions @ l2_normalised((embedding - self.mean)[None])[0]

    def nearest(self, embedding: np.ndarray) -> str:
        return self.node_ids[int(self.cosines(embedding).argmax())]


class LeafFinder:
    """Gives an object the leaf whose typical members look most like it to the model, once."""

    def __init__(self, model: Model, trees: Mapping[str, Tree]) -> None:
        self._model = model
        self._trees = {name: tree for name, tree in trees.items() if len(tree.nodes) > 1}
        self._centroids: dict[str, Centroids] | None = None
        self._leaves: dict[tuple[str, Path, Box], str] = {}

    def place(self, outcomes: Outcomes, monitor: Monitor) -> Leaves:
        """A class without sub-categories, or whose training images are gone, is passed over."""
        if self._centroids is None:
            self._centroids = self.centroids(monitor)
        waiting: dict[Place, list[str]] = defaultdict(list)
        for class_id, number, corners, *_ in outcomes.objects.tolist():
            name, image, box = outcomes.class_names[class_id], outcomes.images[number], Box(*corners.tolist())
            if name in self._centroids and (name, image.path, box) not in self._leaves:
                waiting[Photo(image.path, image.upright), box].append(name)
        for (photo, box), embedding in embed_places(self._model, waiting, monitor, _TASK):
            for name in waiting[photo, box]:
                self._leaves[name, photo.path, box] = self._trees[name].title(
                    self._centroids[name].nearest(embedding)
                )
        return dict(self._leaves)

    def centroids(self, monitor: Monitor) -> dict[str, Centroids]:
        typical = {
            (name, node.id): [
                (Photo(sample.path, sample.upright), sample.box)
                for sample in (tree.samples[index] for index in node.members[:_TYPICAL])
            ]
            for name, tree in self._trees.items()
            for node in tree.nodes.values()
            if not tree.children(node.id)
        }
        everywhere = (place for places in typical.values() for place in places)
        embeddings = dict(embed_places(self._model, everywhere, monitor, _TASK))
        by_class: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for (name, node_id), places in typical.items():
            if vectors := [embeddings[place] for place in places if place in embeddings]:
                by_class[name][node_id] = np.array(vectors)
        return {name: Centroids.of(by_leaf) for name, by_leaf in by_class.items() if len(by_leaf) > 1}
