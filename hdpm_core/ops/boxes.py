"""Areas and overlaps of boxes, given as arrays (n, 4) of x0, y0, x1, y1."""

import numpy as np

from hdpm_core.base.onnx_graph import Value

NMS_THRESHOLD = 0.5  # the usual one; see `nms.py`


def box_area(boxes: np.ndarray) -> np.ndarray:
    """Areas (n,) of boxes (n, 4)."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """Centres (n, 2) of boxes (n, 4)."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union (n, m) of boxes (n, 4) with boxes (m, 4)."""
    shared = _intersections(first, second)
    return shared / np.maximum(box_area(first)[:, None] + box_area(second) - shared, 1e-12)


def box_ioa(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over area (n, m): the share of each of the first boxes that each second box covers."""
    return _intersections(first, second) / np.maximum(box_area(first)[:, None], 1e-12)


def clip_boxes(boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The part of each box within one frame (4,), or within its own (n, 4). It may have no area."""
    return boxes.clip(frames[..., [0, 1, 0, 1]], frames[..., [2, 3, 2, 3]])


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    width, height = (
        np.minimum(first[:, None, i + 2], second[:, i + 2]) - np.maximum(first[:, None, i], second[:, i])
        for i in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def clipped_graph(boxes: Value, extent: Value) -> Value:
    """Within a map of this width and height, and never empty."""
    extent, least = extent.cast(np.float32), 0.25
    starts = boxes.part(0, 2).Max(0.0).Min(extent - least)
    return starts.Concat(boxes.part(2, 4).Max(starts + least).Min(extent), axis=1)


def iou_graph(first: Value, second: Value, *, paired: bool = False) -> Value:
    """`box_iou` in a graph. If the boxes are `paired`, it is only each pair's (n, 1)."""
    x0, y0, x1, y1 = first.Split(axis=1, num_outputs=4, outputs=4)
    u0, v0, u1, v1 = (second if paired else second.Transpose()).Split(
        axis=int(paired), num_outputs=4, outputs=4
    )
    shared = (x1.Min(u1) - x0.Max(u0)).Relu() * (y1.Min(v1) - y0.Max(v0)).Relu()
    return shared / ((x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - shared)
