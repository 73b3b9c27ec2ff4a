"""Fusing the detections that several nodes have made in one image.

The result is best first, and each of its detections has the node and the parts of the one that led it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.metrics.calibration import Calibration
from hdpm_core.ops.box_voting import vote, vote_and_nms
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.nms import nms

_SHARPNESS = 12  # two nodes that agree weigh as much as one that scores 0.06 higher


def fuse_by_vote(by_node: Sequence[Detections], nms_threshold: float) -> Detections:
    """An object scores the soft maximum of its nodes' raw scores, which must be on one scale.

    So a specialist can carry it alone, and yet agreement counts. Where all agree, the score is
    theirs; where some are silent, it is a little lower.
    """
    if len(by_node) == 1:
        return by_node[0]
    found = Detections.merge(by_node)
    leaders, boxes, log_weights = vote_and_nms(found.xyxy, _SHARPNESS * found.confidence, nms_threshold)
    return replace(found[leaders], xyxy=boxes, confidence=(log_weights - np.log(len(by_node))) / _SHARPNESS)


def fuse_by_max(by_node: Sequence[Detections], nms_threshold: float) -> Detections:
    """Once calibrated: an object keeps its highest confidence, and the mean of the boxes that agree."""
    if len(by_node) == 1:
        return by_node[0]
    found = Detections.merge(by_node)
    leaders, boxes, _ = vote(found.xyxy, np.log(found.confidence.clip(min=1e-300)), nms_threshold)
    fused = replace(found[leaders], xyxy=boxes)
    return fused[nms(fused.xyxy, fused.confidence, nms_threshold)]


def calibrate(detections: Detections, calibration: Calibration | None) -> Detections:
    if calibration is None:
        return detections
    return replace(detections, confidence=calibration.probability(detections.confidence))
