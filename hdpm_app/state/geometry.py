"""How a drag changes a box: by whole pixels, inside the image, and never turning it inside out."""

from typing import NamedTuple

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord

_SHORTEST_SIDE = 2


class Grip(NamedTuple):
    """The edge held on each axis: -1 the lower, 1 the upper, 0 neither."""

    x: int
    y: int


WHOLE = Grip(0, 0)


def dragged(box: Box, grip: Grip, dx: float, dy: float, image: ImageRecord) -> Box:
    if grip == WHOLE:
        dx = _within(round(dx), -box.x0, image.width - box.x1)
        dy = _within(round(dy), -box.y0, image.height - box.y1)
        return box.moved(dx, dy)
    x0, x1 = _resized(box.x0, box.x1, grip.x, dx, image.width)
    y0, y1 = _resized(box.y0, box.y1, grip.y, dy, image.height)
    return Box(x0, y0, x1, y1)


def spanned(start: tuple[float, float], end: tuple[float, float], image: ImageRecord) -> Box:
    """The box between two opposite corners."""
    x0, x1 = sorted(_within(round(x), 0, image.width) for x in (start[0], end[0]))
    y0, y1 = sorted(_within(round(y), 0, image.height) for y in (start[1], end[1]))
    return Box(x0, y0, x1, y1)


def _resized(low: float, high: float, edge: int, shift: float, limit: int) -> tuple[float, float]:
    if edge < 0:
        low = max(0, min(round(low + shift), high - _SHORTEST_SIDE))
    elif edge > 0:
        high = min(limit, max(round(high + shift), low + _SHORTEST_SIDE))
    return low, high


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
