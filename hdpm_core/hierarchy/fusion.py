"""Joining the detections of several nodes in one image.

Both ways take each node's boxes (n, 4) and scores (n,). They return boxes and scores, best first, and the
index of each one's leading detection, counted through all the nodes.
"""

from collections.abc import Sequence

import numpy as np

from hdpm_core.ops.box_voting import vote, vote_and_nms
from hdpm_core.ops.nms import nms

_SHARPNESS = 12  # two nodes that agree weigh as much as one that scores 0.06 higher

Pooled = tuple[np.ndarray, np.ndarray, np.ndarray]


def fuse_by_vote(found: Sequence[tuple[np.ndarray, np.ndarray]], nms_threshold: float) -> Pooled:
    """An object scores the soft maximum of its nodes' scores, which must be on one scale.

    So a specialist can carry it alone, and yet agreement counts. Where all agree, the score is
    theirs; where some are silent, it is a little lower.
    """
    if len(found) == 1:
        return *found[0], np.arange(len(found[0][1]))
    boxes, scores = (np.concatenate(parts) for parts in zip(*found, strict=True))
    leaders, boxes, log_weights = vote_and_nms(boxes, _SHARPNESS * scores, nms_threshold)
    return boxes, (log_weights - np.log(len(found))) / _SHARPNESS, leaders


def fuse_by_max(found: Sequence[tuple[np.ndarray, np.ndarray]], nms_threshold: float) -> Pooled:
    """Scores are probabilities. An object keeps its surest node's, and the mean of the boxes that agree."""
    if len(found) == 1:
        return *found[0], np.arange(len(found[0][1]))
    boxes, probabilities = (np.concatenate(parts) for parts in zip(*found, strict=True))
    leaders, boxes, _ = vote(boxes, np.log(probabilities.clip(min=1e-300)), nms_threshold)
    kept = nms(boxes, probabilities[leaders], nms_threshold)
    return boxes[kept], probabilities[leaders[kept]], leaders[kept]
