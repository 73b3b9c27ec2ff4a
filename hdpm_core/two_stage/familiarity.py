"""Open-set rejection: a detection that lies near none of the training boxes is unfamiliar.

The box head was only taught to tell its classes from their backgrounds, so a raccoon model is sure of every
cat. The dataset's PCA has dropped what tells the two apart, and so boxes are compared on the backbone's own
tokens, by the cosine distance to their nearest exemplars.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.model.tree import UNFAMILIAR_ID
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.roi_align import cell_centres

# Stored models depend on these.
NEIGHBOURS = 3
_PENALTY = 0.1  # what is left of an unfamiliar detection's confidence: less than every trained threshold
_SPREAD, _LEAST_SPREAD = 0.15, 0.4  # of the Gaussian that pools a box: as a share of its sides, and in tokens

_MOST_EXEMPLARS = 2000
_TIMES_USUAL = 1.9  # a class's radius, over its boxes' usual distance from those of other images
_COVERED = 95  # percent of its boxes at least, for a class with many rare looks
_LEAST_RADIUS = 0.17  # or a model of one fixed camera would reject its objects in any other light
_PRIOR_BOXES = 5  # the usual distance of all classes counts as so many boxes of each
_BOXES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Token maps are (rows, columns, channels), of which it reads the last. Boxes are in fine cells."""

    exemplars: np.ndarray  # (n, channels) float16: `box_descriptors` of training boxes
    radii: np.ndarray  # (classes,) a detection of the class is unfamiliar beyond this distance

    @staticmethod
    def fit(
        descriptors: np.ndarray, classes: np.ndarray, groups: np.ndarray, class_count: int
    ) -> "Familiarity":
        """From the training boxes. Those of one image, or of its near-copies, share their group."""
        chosen = _spread_out(descriptors, _MOST_EXEMPLARS)
        groups = np.unique(groups, return_inverse=True)[1]
        cosines = np.where(groups[:, None] == groups[chosen], -1, descriptors @ descriptors[chosen].T)
        distances = 1 - np.partition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS:].mean(axis=1)
        logs = np.log(distances.clip(min=1e-3))

        def radius(own: np.ndarray) -> float:
            usual = np.exp((logs[own].sum() + _PRIOR_BOXES * logs.mean()) / (own.sum() + _PRIOR_BOXES))
            return max(_TIMES_USUAL * usual, np.percentile(distances[own], _COVERED), _LEAST_RADIUS)

        radii = [radius(classes == class_id) for class_id in range(class_count)]
        return Familiarity(descriptors[chosen].astype(np.float16), np.array(radii, np.float32))

    def graph(
        self, tokens: Value, boxes: Value, rows: Value, classes: Value, confidence: Value
    ) -> tuple[Value, Value, Value]:
        """The detections' three columns again, best first. `rows` are those of their `boxes`."""
        radii = boxes.graph.constant(self.radii).Gather(classes)
        confidence *= self._distances_graph(tokens, boxes).Gather(rows).Greater(radii).Where(_PENALTY, 1.0)
        confidence, order = confidence.TopK(confidence.Shape(), outputs=2)
        return rows.Gather(order), classes.Gather(order), confidence

    def distances(self, tokens: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return self._session(tokens=tokens, boxes=boxes)[0]

    def lowered(
        self, found: Detections, distances: np.ndarray, thresholds: Mapping[str, float]
    ) -> Detections:
        """As `graph` does it. Those that it takes below their threshold get the node UNFAMILIAR_ID."""
        far = distances > self.radii[found.class_id]
        nodes = np.where(far & found.reach(thresholds), UNFAMILIAR_ID, found.node)
        return replace(
            found, confidence=found.confidence * np.where(far, _PENALTY, 1), node=nodes
        ).best_first()

    def _distances_graph(self, tokens: Value, boxes: Value) -> Value:
        cosines = _descriptors_graph(tokens, boxes, self.exemplars.shape[1]) @ self.exemplars.T
        return 1.0 - cosines.TopK([NEIGHBOURS], outputs=2)[0].ReduceMean([1], keepdims=0)

    @cached_property
    def _session(self) -> Session:
        return _session_of(self._distances_graph)


def box_descriptors(tokens: np.ndarray, boxes: np.ndarray, channels: int) -> np.ndarray:
    """Unit vectors for one or more boxes, from so many of a map's last channels."""
    return _describer(channels)(tokens=tokens, boxes=boxes)[0]


@cache
def _describer(channels: int) -> Session:
    return _session_of(partial(_descriptors_graph, channels=channels))


def _session_of(build: Callable[[Value, Value], Value]) -> Session:
    graph = Graph()
    tokens = graph.input("tokens", np.int8, ["rows", "columns", "channels"])
    return Session(graph, {"result": build(tokens, graph.input("boxes", np.float32, ["n", 4]))})


def _descriptors_graph(tokens: Value, boxes: Value, channels: int) -> Value:
    graph, table = boxes.graph, tokens.part(-channels, None).cast(np.float32).Reshape([-1, channels])

    def weights(batch: Value, axis: int) -> Value:
        centres, sides = cell_centres(batch / 2.0, 1, axis)
        places = graph.node("Range", 0.5, tokens.length(1 - axis).cast(np.float32), 1.0)
        # Clipped, since far smaller weights would be subnormal floats, which are slow.
        deviations = ((places - centres) / (sides * _SPREAD).Max(_LEAST_SPREAD)).Clip(-6.0, 6.0)
        return graph.precise((deviations * deviations * -0.5).Softmax(axis=1))

    def pool(batch: Value) -> list[Value]:
        return [(weights(batch, 1).Unsqueeze([2]) * weights(batch, 0).Unsqueeze([1])).Flatten(axis=1) @ table]

    pooled = graph.in_batches(boxes, _BOXES_AT_ONCE, pool)[0] / 128.0  # so that its squares' sum fits float16
    return pooled / ((pooled * pooled).ReduceSum([1]) + 1e-4).Sqrt()


def _spread_out(descriptors: np.ndarray, most: int) -> np.ndarray:
    """Rows by farthest-point sampling, which thins out the common looks and keeps every rare one."""
    if len(descriptors) <= most:
        return np.arange(len(descriptors))
    chosen, nearest = np.zeros(most, int), np.full(len(descriptors), -np.inf)
    for step in range(most):
        chosen[step] = nearest.argmin()
        nearest = np.maximum(nearest, descriptors @ descriptors[chosen[step]])
    return chosen
