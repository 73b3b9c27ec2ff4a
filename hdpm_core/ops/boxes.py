"""Areas and overlaps of boxes, given as arrays (n, 4) of x0, y0, x1, y1."""

import numpy as np

NMS_THRESHOLD = 0.5  # the usual one; see `nms.py`


def box_area(boxes: np.ndarray) -> np.ndarray:
    """Areas (n,) of boxes (n, 4)."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union (n, m) of boxes (n, 4) with boxes (m, 4)."""
    shared = _intersections(first, second)
    return shared / np.maximum(box_area(first)[:, None] + box_area(second) - shared, 1e-12)


def box_ioa(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over area (n, m): the share of each of the first boxes that each second box covers."""
    return _intersections(first, second) / np.maximum(box_area(first)[:, None], 1e-12)


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(axis=2)
