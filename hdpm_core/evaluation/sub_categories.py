"""Which sub-category each labelled object of a split belongs to, whether or not the model finds it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hdpm_core.backbones.cache_space import cache_limit
from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.evaluation.outcomes import Outcomes
from hdpm_core.evaluation.recall_groups import Leaves
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import Tree
from hdpm_core.two_stage.trees.clustering import unit

Place = tuple[Photo, Box]
_TYPICAL = 16  # members that stand for a leaf
_TASK = "Finding each box's sub-category"


@dataclass(frozen=True, eq=False)
class Centroids:
    """Of one class's leaves. Looks are compared by their cosine, less the class's mean."""

    node_ids: list[str]
    mean: np.ndarray  # (d,)
    directions: np.ndarray  # (leaves, d), of unit length

    @staticmethod
    def of(looks: Mapping[str, np.ndarray]) -> "Centroids":
        mean = np.concatenate(list(looks.values())).mean(axis=0)
        directions = unit(np.array([unit(own - mean).mean(axis=0) for own in looks.values()]))
        return Centroids(list(looks), mean, directions)

    def cosines(self, look: np.ndarray) -> np.ndarray:
        return self.directions @ unit((look - self.mean)[None])[0]

    def nearest(self, look: np.ndarray) -> str:
        return self.node_ids[int(self.cosines(look).argmax())]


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
        for (photo, box), look in self.looks(waiting, monitor):
            for name in waiting[photo, box]:
                self._leaves[name, photo.path, box] = self._trees[name].title(
                    self._centroids[name].nearest(look)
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
        looks = dict(self.looks((place for places in typical.values() for place in places), monitor))
        by_class: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for (name, node_id), places in typical.items():
            if own := [looks[place] for place in places if place in looks]:
                by_class[name][node_id] = np.array(own)
        return {name: Centroids.of(own) for name, own in by_class.items() if len(own) > 1}

    def looks(self, places: Iterable[Place], monitor: Monitor) -> Iterator[tuple[Place, np.ndarray]]:
        """Of those whose images can be read."""
        by_photo, options = defaultdict(list), DetectOptions(store=Store(cache_limit()))
        for photo, box in places:
            by_photo[photo].append(box)

        def embed(photo: Photo) -> list[tuple[Place, np.ndarray]]:
            try:
                image = read_image(photo.path, upright=photo.upright)
            except HdpmError:
                return []
            looks = self._model.embed(image, np.array(by_photo[photo], float), options)
            return [((photo, box), look) for box, look in zip(by_photo[photo], looks, strict=True)]

        for pairs in monitor.map(embed, list(by_photo), _TASK):
            yield from pairs
