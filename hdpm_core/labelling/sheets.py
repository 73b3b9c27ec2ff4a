"""The images on show: how many fit side by side, and the way from these to the next."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from hdpm_core.data.dataset import ImageRecord

_LEAST_OBJECT, _LEAST_IMAGE = 40, 220  # pixels on screen, as the square root of the area
_SMALL_PERCENTILE = 20  # of the boxes
_MOST_MEASURED = 100  # images
_FRAME = 28  # the pixels of a tile's width and height that its image does not get
_MOST_ACROSS, _MOST_DOWN, _MOST_TILES = 4, 3, 9  # nothing is learnt within a sheet
_WORTHWHILE_TILES, _WORTHWHILE_IMAGES = 4, 8


class SheetShape(NamedTuple):
    columns: int = 1
    rows: int = 1

    @property
    def tiles(self) -> int:
        return self.columns * self.rows


class Route:
    def __init__(self, following: Callable[[int, Sequence[str]], list[str]]) -> None:
        """`following` gives so many images to come after those, or fewer if no more are left."""
        self._following, self.shape = following, SheetShape()
        self.on_show: list[str] = []
        self._came_from: dict[str, list[str]] = {}  # what was on show before, by the first image after it

    def show(self, image: str | None) -> None:
        """Unless it is on show already, it begins a new sheet."""
        if image not in self.on_show:
            others = self._following(self.shape.tiles - 1, [image]) if image and self.shape.tiles > 1 else []
            self.on_show = [image, *others] if image else []

    def reshape(self, shape: SheetShape, image: str | None) -> None:
        self.shape, self.on_show = shape, []
        self.show(image)

    def go_on(self) -> bool:
        if following := self.on_show and self._following(self.shape.tiles, self.on_show):
            self._came_from[following[0]], self.on_show = self.on_show, following
        return bool(following)

    def go_back(self) -> bool:
        if earlier := self.on_show and self._came_from.pop(self.on_show[0], []):
            self.on_show = earlier[: self.shape.tiles]
        return bool(earlier)


def sheet_shape(images: Iterable[ImageRecord], width: int, height: int) -> SheetShape:
    """The most tiles in this room, and at least two, going by the images that have been labelled."""
    labelled = _labelled(images)
    shares = [
        math.sqrt(label.box.area / (image.width * image.height))
        for image in labelled
        for label in image.labels
    ]
    small = float(np.percentile(shares, _SMALL_PERCENTILE)) if shares else 0.0
    aspects = np.array([image.width / image.height for image in labelled] or [4 / 3])

    def score(shape: SheetShape) -> tuple[int, float]:
        heights = np.minimum((width / shape.columns - _FRAME) / aspects, height / shape.rows - _FRAME)
        side = float(np.median(heights * np.sqrt(aspects)))
        return shape.tiles * (side >= _LEAST_IMAGE and small * side >= _LEAST_OBJECT), side

    shapes = (SheetShape(*sides) for sides in product(range(1, _MOST_ACROSS + 1), range(1, _MOST_DOWN + 1)))
    return max((shape for shape in shapes if 1 < shape.tiles <= _MOST_TILES), key=score)


def suits_sheets(images: Iterable[ImageRecord], width: int, height: int) -> bool:
    """Whether to suggest them. At first every image teaches so much that it should come alone."""
    labelled = _labelled(images)
    finished = sum(image.checked for image in labelled)
    return finished >= _WORTHWHILE_IMAGES and sheet_shape(labelled, width, height).tiles >= _WORTHWHILE_TILES


def _labelled(images: Iterable[ImageRecord]) -> list[ImageRecord]:
    return list(islice((image for image in images if image.labels or image.complete_for), _MOST_MEASURED))
