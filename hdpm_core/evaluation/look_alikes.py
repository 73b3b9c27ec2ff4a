"""Boxes that look like one sub-category: among a class's other labels, or in images that lack labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.evaluation.embeddings import embed_places
from hdpm_core.evaluation.sub_categories import Centroids, LeafFinder
from hdpm_core.model.inference import Photo, run_on_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import Tree, is_within
from hdpm_core.ops.detections import Detection, Detections

_MOST_PER_IMAGE = 30  # detections, best first


@dataclass(frozen=True)
class LookAlike:
    image: ImageRecord
    box: Box
    belongs: bool  # the leaf that it is most like lies in the sub-category
    similarity: float  # its cosine with the nearest of the sub-category's leaves
    label: Label | None = None
    detection: Detection | None = None  # if it is no label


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
        return _ranked(
            [LookAlike(image, label.box, *v, label) for (image, label), v in zip(labels, judged, strict=True)]
        )

    def in_images(self, images: Sequence[ImageRecord], monitor: Monitor) -> list[LookAlike]:
        """The best of each image that shows such an object with no box yet, the most alike first.

        The detector is least sure of the rare looks, so detections far below its threshold count.
        """
        model, centroids, found = self._model, self._centroids(monitor), []

        def describe(pixels: np.ndarray, options: DetectOptions) -> tuple[Detections, np.ndarray]:
            best = model.predict(pixels, options).of_class(self._class_name)[:_MOST_PER_IMAGE]
            return best, model.embed(pixels, best.xyxy, options) if len(best) else np.empty(0)

        options = DetectOptions(model.lowest_score, keep_unfamiliar=True)
        outcomes = run_on_images(model, describe, images, options, monitor, "Searching the images")
        for image, outcome in zip(images, outcomes, strict=True):
            if isinstance(outcome, HdpmError):
                monitor.report(Notice(str(outcome)))
                continue
            if isinstance(outcome, Exception):
                raise outcome
            detections, embeddings = outcome.detections
            unboxed = [
                LookAlike(image, detection.box, *self._judge(centroids, embedding), detection=detection)
                for detection, embedding in zip(detections.to_list(), embeddings, strict=True)
                if Proposal(self._class_name, detection.box).is_open(Labelling.of(image))
            ]
            found += [nearest for nearest in _ranked(unboxed)[:1] if nearest.belongs]
        return _ranked(found)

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


def _ranked(found: list[LookAlike]) -> list[LookAlike]:
    return sorted(found, key=lambda match: (not match.belongs, -match.similarity))
