"""Which of a class's labels outside its tree look like one sub-category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.evaluation.embeddings import embed_places
from hdpm_core.evaluation.sub_categories import Centroids, LeafFinder
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import Model
from hdpm_core.model.tree import Tree, is_within


@dataclass(frozen=True)
class LookAlike:
    image: ImageRecord
    label: Label
    belongs: bool  # the leaf that it is most like lies in the sub-category
    similarity: float  # its cosine with the nearest of the sub-category's leaves


class LookAlikeFinder:
    def __init__(self, model: Model, tree: Tree, node_id: str) -> None:
        self._model, self._class_name, self._node_id = model, tree.class_name, node_id
        self._leaves = LeafFinder(model, {tree.class_name: tree})

    def among_labels(self, labels: Sequence[tuple[ImageRecord, Label]], monitor: Monitor) -> list[LookAlike]:
        """All of them, the most alike first. Those whose images cannot be read come last."""
        centroids = self._centroids(monitor)
        places = [(Photo(image.path, image.upright), label.box) for image, label in labels]
        embeddings = dict(embed_places(self._model, places, monitor, "Comparing the boxes"))
        judged = (
            self._judge(centroids, embeddings[place]) if place in embeddings else (False, -1.0)
            for place in places
        )
        found = (LookAlike(*pair, *verdict) for pair, verdict in zip(labels, judged, strict=True))
        return sorted(found, key=lambda match: (not match.belongs, -match.similarity))

    def _centroids(self, monitor: Monitor) -> Centroids:
        centroids = self._leaves.centroids(monitor).get(self._class_name)
        if centroids is None or not any(is_within(leaf, self._node_id) for leaf in centroids.node_ids):
            raise HdpmError(
                "Looks cannot be compared: that needs the images of this sub-category and of another one."
            )
        return centroids

    def _judge(self, centroids: Centroids, embedding: np.ndarray) -> tuple[bool, float]:
        cosines = centroids.cosines(embedding)
        inside = np.array([is_within(leaf, self._node_id) for leaf in centroids.node_ids])
        return bool(inside[cosines.argmax()]), float(cosines[inside].max())
