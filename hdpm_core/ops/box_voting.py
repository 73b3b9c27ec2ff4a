"""Box voting: NMS that listens to the boxes it drops.

An object fires many windows and a false positive few, and their mean is a better box than any one of them.
"""

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.ops.nms import nms

_AGREEING_IOU = 0.5


def vote(
    boxes: np.ndarray, log_weights: np.ndarray, nms_threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each box that survives suppression: its index, the weighted mean of the boxes that agree with
    it, and the logarithm of their weight, its own included."""
    leaders = nms(boxes, log_weights, nms_threshold)
    return leaders, *_tally(np.ascontiguousarray(boxes, np.float64), log_weights.astype(np.float64), leaders)


def vote_and_nms(
    boxes: np.ndarray, log_weights: np.ndarray, nms_threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`vote`, heaviest first and suppressed again, since the boxes have moved and some have met."""
    leaders, means, totals = vote(boxes, log_weights, nms_threshold)
    kept = nms(means, totals, nms_threshold)
    return leaders[kept], means[kept], totals[kept]


@kernel
def _tally(boxes: np.ndarray, log_weights: np.ndarray, leaders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means, totals = np.zeros((len(leaders), 4)), np.empty(len(leaders))
    for row, i in enumerate(leaders):
        area, total = (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1]), 0.0
        for j in range(len(boxes)):
            width = min(boxes[i, 2], boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
            height = min(boxes[i, 3], boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
            union = area + (boxes[j, 2] - boxes[j, 0]) * (boxes[j, 3] - boxes[j, 1]) - width * height
            if width > 0 and height > 0 and width * height > _AGREEING_IOU * union:
                # A better box that another leader suppressed counts no more than the leader itself.
                weight = np.exp(min(log_weights[j] - log_weights[i], 0.0))
                total += weight
                for edge in range(4):
                    means[row, edge] += weight * boxes[j, edge]
        for edge in range(4):
            means[row, edge] /= total
        totals[row] = log_weights[i] + np.log(total)
    return means, totals
