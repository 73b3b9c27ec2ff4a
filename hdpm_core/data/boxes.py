"""The one box convention: pixel edges counted from 0, so that a width is `x1 - x0`.

VOC counts pixels from 1 and includes both ends. `from_voc` and `to_voc` convert at the boundary.
"""

from typing import NamedTuple

import numpy as np


class Box(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @staticmethod
    def from_voc(xmin: float, ymin: float, xmax: float, ymax: float) -> "Box":
        return Box(xmin - 1, ymin - 1, xmax, ymax)

    def to_voc(self) -> tuple[float, float, float, float]:
        return self.x0 + 1, self.y0 + 1, self.x1, self.y1

    def moved(self, x: float, y: float) -> "Box":
        return Box(self.x0 + x, self.y0 + y, self.x1 + x, self.y1 + y)

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        return self.width * self.height


def areas(boxes: np.ndarray) -> np.ndarray:
    """Areas (n,) of boxes (n, 4)."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union (n, m) of boxes (n, 4) with boxes (m, 4)."""
    shared = _shared_areas(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    return float(overlaps(np.array([first], dtype=float), np.array([second], dtype=float))[0, 0])


def covered_shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share (n, m) of each of the boxes (n, 4) that each of the boxes (m, 4) covers."""
    return _shared_areas(first, second) / np.maximum(areas(first)[:, None], 1e-12)


def _shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(axis=2)
