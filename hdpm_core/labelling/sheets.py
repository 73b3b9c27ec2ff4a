"""How many images can be labelled side by side, and still show their objects well."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from hdpm_core.data.dataset import ImageRecord

_LEAST_OBJECT, _LEAST_IMAGE = 40, 220  # pixels on screen, as the square root of the area
_SMALL_PERCENTILE = 20  # of the boxes
_FRAME = 28  # the pixels of a tile's width and height that its image does not get
_MOST_ACROSS, _MOST_DOWN, _MOST_TILES = 4, 3, 9  # nothing is learnt within a sheet
_WORTHWHILE_TILES, _WORTHWHILE_IMAGES = 4, 8


class SheetShape(NamedTuple):
    columns: int = 1
    rows: int = 1

    @property
    def tiles(self) -> int:
        return self.columns * self.rows


def sheet_shape(lessons: Sequence[ImageRecord], width: int, height: int) -> SheetShape:
    """The most tiles in this room, and at least two, going by the images that have been labelled."""
    shares = [math.sqrt(e.box.area / (image.width * image.height)) for image in lessons for e in image.labels]
    small = float(np.percentile(shares, _SMALL_PERCENTILE)) if shares else 0.0
    aspects = np.array([image.width / image.height for image in lessons] or [4 / 3])

    def merit(shape: SheetShape) -> tuple[int, float]:
        heights = np.minimum((width / shape.columns - _FRAME) / aspects, height / shape.rows - _FRAME)
        side = float(np.median(heights * np.sqrt(aspects)))
        return shape.tiles * (side >= _LEAST_IMAGE and small * side >= _LEAST_OBJECT), side

    shapes = (SheetShape(*each) for each in product(range(1, _MOST_ACROSS + 1), range(1, _MOST_DOWN + 1)))
    return max((each for each in shapes if 1 < each.tiles <= _MOST_TILES), key=merit)


def suits_sheets(lessons: Sequence[ImageRecord], width: int, height: int) -> bool:
    """Whether to suggest them. At first every image teaches so much that it should come alone."""
    finished = sum(image.checked for image in lessons)
    return finished >= _WORTHWHILE_IMAGES and sheet_shape(lessons, width, height).tiles >= _WORTHWHILE_TILES
