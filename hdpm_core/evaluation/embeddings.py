"""A model's embeddings of boxes in image files, and the training examples that lie nearest to a box's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import read_image
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import Sample, Tree

Place = tuple[Photo, Box]
# These bound the wait. An image whose features have left the cache costs a pass of the backbone.
_MOST_BOXES, _MOST_IMAGES = 400, 150


def embed_places(
    model: Model, places: Iterable[Place], monitor: Monitor, task: str | None = None
) -> Iterator[tuple[Place, np.ndarray]]:
    """A vector (d,) for each whose image can be read. An image that is not cached costs a backbone pass."""
    by_photo, options = defaultdict(list), DetectOptions(store=Store())
    for photo, box in places:
        by_photo[photo].append(box)

    def embed(photo: Photo) -> list[tuple[Place, np.ndarray]]:
        try:
            image = read_image(photo.path, upright=photo.upright)
        except HdpmError:
            return []
        embeddings = model.embed(image, np.array(by_photo[photo], float), options)
        return [((photo, box), embedding) for box, embedding in zip(by_photo[photo], embeddings, strict=True)]

    for pairs in monitor.map(embed, list(by_photo), task):
        yield from pairs


@dataclass(frozen=True, eq=False)
class SimilarExamples:
    """Examples of one node whose images can still be read."""

    model: Model
    samples: tuple[Sample, ...]
    embeddings: np.ndarray  # (samples, d)
    members: int  # how many the node has in all

    @staticmethod
    def of(model: Model, tree: Tree, node_id: str, monitor: Monitor) -> "SimilarExamples":
        """Of a large node it takes some, spread evenly from the typical members to the odd ones."""
        members = [tree.samples[index] for index in tree.nodes[node_id].members]
        images = list(dict.fromkeys(sample.image for sample in members))
        drawn = set(images[:: 1 + (len(images) - 1) // _MOST_IMAGES])
        samples = [sample for sample in members if sample.image in drawn]
        places = {
            (Photo(sample.path, sample.upright), sample.box): sample
            for sample in samples[:: 1 + (len(samples) - 1) // _MOST_BOXES]
        }
        found = dict(embed_places(model, places, monitor))
        return SimilarExamples(
            model, tuple(map(places.__getitem__, found)), np.array([*found.values()]), len(members)
        )

    def nearest(self, photo: Photo, box: Box, count: int, monitor: Monitor) -> list[Sample]:
        """To a box of a photo, the nearest first. It is empty if the photo cannot be read."""
        query = dict(embed_places(self.model, [(photo, box)], monitor)).get((photo, box))
        if query is None or not self.samples:
            return []
        distances = np.linalg.norm(self.embeddings - query, axis=1)
        return [self.samples[index] for index in np.argsort(distances, kind="stable")[:count]]
