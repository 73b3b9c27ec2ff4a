"""Joining the detections of several nodes in one image."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.dpm.suppression import suppress


def pool(found: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each node's boxes (n, 4) and scores (n,): the joint boxes and scores, best first, and for
    each the index, counted through all the nodes, of the detection that leads it."""
    boxes, scores = (np.concatenate(parts) for parts in zip(*found, strict=True))
    leaders = suppress(boxes, scores)
    return boxes[leaders], scores[leaders], leaders
