"""The one box convention: pixel edges counted from 0, so that a width is `x1 - x0`.

VOC counts pixels from 1 and includes both ends. `from_voc` and `to_voc` convert at the boundary.
"""

from typing import NamedTuple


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

    def union(self, other: "Box") -> "Box":
        """The smallest box around both."""
        return Box(
            min(self.x0, other.x0), min(self.y0, other.y0), max(self.x1, other.x1), max(self.y1, other.y1)
        )

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        return self.width * self.height


def iou(first: Box, second: Box) -> float:
    """The IoU of two boxes. For arrays of boxes, see `ops/boxes.py`."""
    shared = _intersection(first, second)
    return shared / max(first.area + second.area - shared, 1e-12)


def are_nested(first: Box, second: Box) -> bool:
    """Whether one lies mostly within the other, and is large enough to be a box of the same object."""
    return _intersection(first, second) >= 0.8 * min(first.area, second.area) and iou(first, second) >= 0.1


def _intersection(first: Box, second: Box) -> float:
    width = max(min(first.x1, second.x1) - max(first.x0, second.x0), 0)
    return width * max(min(first.y1, second.y1) - max(first.y0, second.y0), 0)
