"""Non-maximum suppression (NMS).

The default detector's graph goes by IoU. Sliding windows go by intersection over area, as in voc-release5.
"""

from collections.abc import Iterable

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import NMS_THRESHOLD, box_ioa

_SLACK = 0.05  # for the detector's own inexact boxes
_MOST_TOLERATED = 0.8  # beyond this, one object would be found many times
_ROUNDING = 1e-9  # a window half an octave smaller covers exactly half: rounding must not decide


def nms_graph(
    boxes: Value, scores: Value, iou: float, most: Value, *lowest_score: float
) -> tuple[Value, Value]:
    """For boxes (n, 4) with scores (classes, n): the box and the class of each survivor, class by class."""
    kept = boxes.Unsqueeze([0]).NonMaxSuppression(scores.Unsqueeze([0]), most, iou, *lowest_score)
    return kept.Gather(2, axis=1), kept.Gather(1, axis=1)


def nms(boxes: np.ndarray, scores: np.ndarray, nms_threshold: float) -> np.ndarray:
    """Indices, best first, of the boxes (n, 4) of which no better survivor covers more than that share."""
    order = np.argsort(-scores, kind="stable")
    return order[_survivors(np.ascontiguousarray(boxes[order], np.float64), nms_threshold + _ROUNDING)]


def nms_threshold_for(images: Iterable[np.ndarray]) -> float:
    """A `nms_threshold` that keeps nine in ten of a class's boxes, given as (n, 4) for each image."""
    covers = [(box_ioa(boxes, boxes) - np.eye(len(boxes))).max(axis=1, initial=0) for boxes in images]
    return float(np.clip(np.percentile(np.concatenate(covers), 90) + _SLACK, NMS_THRESHOLD, _MOST_TOLERATED))


@kernel
def _survivors(boxes: np.ndarray, nms_threshold: float) -> np.ndarray:
    kept, count = np.empty(len(boxes), np.int64), 0
    for i in range(len(boxes)):
        allowed = nms_threshold * (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1])
        for j in kept[:count]:
            width = min(boxes[i, 2], boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
            height = min(boxes[i, 3], boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
            if width > 0 and height > 0 and width * height > allowed:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]
