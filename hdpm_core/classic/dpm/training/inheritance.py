"""What a node takes from its class's root. A few dozen boxes are too few for thousands of weights."""

import numpy as np

from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.dpm.training.examples import as_weights, background_weights
from hdpm_core.classic.dpm.training.latent import FITTED_IOU
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.ops.boxes import box_iou
from hdpm_core.solvers.svm import Weights

_LEAST_FITTED = 0.5  # of a node's boxes: with fewer, the root has no shape for them
_LEAST_COSINE = 0.5  # between a component and the one that it descends from


def suitable_components(root: Dpm, placed: np.ndarray, boxes: np.ndarray, count: int) -> list[Component]:
    """Those that win most of the boxes (n, 4), given `place_positives`' windows. None if they fit badly."""
    wins = np.bincount(placed["score"].argmax(axis=1), minlength=len(root.components))
    chosen = [index for index in np.argsort(-wins, kind="stable")[:count] if wins[index]]
    fits = [box_iou(w["box"][chosen], box[None]).max() for w, box in zip(placed, boxes, strict=True)]
    if np.mean(np.array(fits) >= FITTED_IOU) < _LEAST_FITTED:
        return []
    return [root.components[index] for index in chosen]


def prior_weights(component: Component, root: Dpm | None, backbone: FeatureExtractor) -> Weights:
    """What the regulariser pulls towards: its ancestor in the root, or else the background."""
    if root is None or (ancestor := _ancestor(component, root)) is None:
        return background_weights(component)
    return as_weights(root.components[ancestor], backbone)


def ancestors_retrained(dpm: Dpm, root: Dpm, retrained_root: Dpm) -> Dpm | None:
    """What a node's ancestors have become, if it has any.

    A root can drift far when it trains on, so its heirs must start anew: they would not know it again.
    """
    ancestors = [_ancestor(component, root) for component in dpm.components]
    known = [retrained_root.components[index] for index in ancestors if index is not None]
    return Dpm(tuple(known)) if len(known) == len(ancestors) else None


def _ancestor(component: Component, root: Dpm) -> int | None:
    cosines = [_cosine(component, other) for other in root.components]
    return int(np.argmax(cosines)) if max(cosines) >= _LEAST_COSINE else None


def _cosine(first: Component, second: Component) -> float:
    if first.shape != second.shape or not np.array_equal(first.anchors, second.anchors):
        return 0.0
    a, b = first.root[..., :-1].ravel(), second.root[..., :-1].ravel()
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12))
