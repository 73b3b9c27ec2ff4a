"""Open-set rejection: a detection that lies near none of the training boxes is unfamiliar.

The box head was only taught to tell its classes from their backgrounds, so a raccoon model is sure of every
cat. The dataset's PCA has dropped what tells the two apart, and so boxes are compared on the backbone's own
last layer.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hdpm_core.base.onnx_graph import Value
from hdpm_core.model.tree import UNFAMILIAR_ID
from hdpm_core.ops.detections import Detections

# Stored models depend on these.
NEIGHBOURS = 3
_PENALTY = 0.1  # what is left of an unfamiliar detection's confidence: less than every trained threshold

_MOST_EXEMPLARS = 2000
_SHRINKAGE, _FOLDS = 0.5, 4  # of a covariance, as a share of its mean variance
_COVERED = 95  # percent of a class's boxes at least lie within its radius, however many rare looks it has
_PRIOR_BOXES = 5  # the usual distance of all classes counts as so many boxes of each


@dataclass(frozen=True, eq=False)
class Familiarity(ABC):
    """Each kind is fitted to the training boxes' descriptors, their classes and their groups.

    The boxes of one image, or of its near-copies, share a group, and do not vouch for each other.
    """

    radii: np.ndarray  # (classes,) a detection of the class is unfamiliar beyond this distance

    @abstractmethod
    def distances(self, descriptors: Value) -> Value:
        """(n,) for `descriptors_graph`'s (n, channels)."""

    def graph(
        self, distances: Value, rows: Value, classes: Value, confidence: Value
    ) -> tuple[Value, Value, Value]:
        """The detections' three columns again, best first. `rows` are those of their `distances`."""
        radii = distances.graph.constant(self.radii).Gather(classes)
        confidence *= distances.Gather(rows).Greater(radii).Where(_PENALTY, 1.0)
        confidence, order = confidence.TopK(confidence.Shape(), outputs=2)
        return rows.Gather(order), classes.Gather(order), confidence

    def lowered(
        self, found: Detections, distances: np.ndarray, thresholds: Mapping[str, float]
    ) -> Detections:
        """As `graph` does it. Those that it takes below their threshold get the node UNFAMILIAR_ID."""
        if not (far := distances > self.radii[found.class_id]).any():
            return found
        nodes = np.where(far & found.reach(thresholds), UNFAMILIAR_ID, found.node)
        return replace(
            found, confidence=found.confidence * np.where(far, _PENALTY, 1), node=nodes
        ).best_first()


@dataclass(frozen=True, eq=False)
class Exemplars(Familiarity):
    """The mean cosine distance to the nearest training boxes, for a backbone that knows kinds of object."""

    exemplars: np.ndarray  # (n, channels) float16

    @staticmethod
    def fit(descriptors: np.ndarray, classes: np.ndarray, groups: np.ndarray, count: int) -> "Exemplars":
        chosen = _spread_out(descriptors, _MOST_EXEMPLARS)
        cosines = np.where(groups[:, None] == groups[chosen], -1, descriptors @ descriptors[chosen].T)
        distances = 1 - np.partition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS:].mean(axis=1)
        radii = _radii(distances, classes, count, times_usual=1.9, least=0.17)
        return Exemplars(radii, descriptors[chosen].astype(np.float16))

    def distances(self, descriptors: Value) -> Value:
        cosines = descriptors @ self.exemplars.T
        return 1.0 - cosines.TopK([NEIGHBOURS], outputs=2)[0].ReduceMean([1], keepdims=0)


@dataclass(frozen=True, eq=False)
class Gaussian(Familiarity):
    """The squared Mahalanobis distance to all training boxes, for a tuned network.

    That network draws every object that it detects towards its class. What is left of the difference lies in
    directions in which the training boxes hardly vary, and a cosine would not weigh those.
    """

    mean: np.ndarray  # (channels,)
    whitening: np.ndarray  # (channels, channels). It keeps the units, so that one least radius suits all

    @staticmethod
    def fit(descriptors: np.ndarray, classes: np.ndarray, groups: np.ndarray, count: int) -> "Gaussian":
        def moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            variances, axes = np.linalg.eigh(np.cov(rows.T, bias=True))
            scales = np.sqrt(variances / (variances.mean() + 1e-12) + _SHRINKAGE)
            return rows.mean(axis=0), (axes / scales).astype(np.float32)

        distances = np.empty(len(descriptors))
        for held_out in (groups % _FOLDS == fold for fold in range(_FOLDS)):
            mean, whitening = moments(descriptors[~held_out])
            distances[held_out] = np.square((descriptors[held_out] - mean) @ whitening).sum(axis=1)
        radii = _radii(distances, classes, count, times_usual=2.2, least=0.018)
        return Gaussian(radii, *moments(descriptors))

    def distances(self, descriptors: Value) -> Value:
        whitened = (descriptors - self.mean) @ self.whitening
        return (whitened * whitened).ReduceSum([1], keepdims=0)


def _radii(
    distances: np.ndarray, classes: np.ndarray, count: int, *, times_usual: float, least: float
) -> np.ndarray:
    """Without the `least`, a model of one fixed camera would reject its objects in any other light."""
    logs = np.log(distances.clip(min=1e-3))

    def radius(own: np.ndarray) -> float:
        usual = np.exp((logs[own].sum() + _PRIOR_BOXES * logs.mean()) / (own.sum() + _PRIOR_BOXES))
        return max(times_usual * usual, np.percentile(distances[own], _COVERED), least)

    return np.array([radius(classes == class_id) for class_id in range(count)], np.float32)


def _spread_out(descriptors: np.ndarray, most: int) -> np.ndarray:
    """Rows by farthest-point sampling, which thins out the common looks and keeps every rare one."""
    if len(descriptors) <= most:
        return np.arange(len(descriptors))
    chosen, nearest = np.zeros(most, int), np.full(len(descriptors), -np.inf)
    for step in range(most):
        chosen[step] = nearest.argmin()
        nearest = np.maximum(nearest, descriptors @ descriptors[chosen[step]])
    return chosen
