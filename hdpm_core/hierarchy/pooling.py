"""Joining the detections of several nodes in one image."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.dpm.suppression import suppress
from hdpm_core.dpm.voting import vote


def pool(
    found: Sequence[tuple[np.ndarray, np.ndarray]], most_covered: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each node's boxes (n, 4) and probabilities (n,).

    An object keeps the probability of its surest node, so that a specialist can outvote the rest, and its
    box is the mean of those that agree. Returns boxes and probabilities, best first, and the index of each
    one's leading detection, counted through all the nodes.
    """
    if len(found) == 1:
        return *found[0], np.arange(len(found[0][1]))
    boxes, probabilities = (np.concatenate(parts) for parts in zip(*found, strict=True))
    leaders, boxes, _ = vote(boxes, np.log(probabilities.clip(min=1e-300)), most_covered)
    kept = suppress(boxes, probabilities[leaders], most_covered)
    return boxes[kept], probabilities[leaders[kept]], leaders[kept]
