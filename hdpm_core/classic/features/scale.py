"""The size at which an image is scanned, which follows the sizes that a class had in training."""

import math
from dataclasses import dataclass

import numpy as np

MOST_PIXELS = 16e6  # bounds the memory of one pyramid
_ROOT_PIXELS = 70  # the side of a square as large as the largest root
_FINDABLE = 0.9  # an image is enlarged until four in five boxes are at least this share of that side
_MARGIN = 0.6  # objects are looked for down to this share of the smallest that training saw
_SMALL_OBJECT = 0.1  # a class whose typical object spans less of the picture is never scanned reduced
_MOST_ENLARGED = 4


@dataclass(frozen=True)
class ScanScale:
    """An image is resized to `side` pixels (the square root of its area), but by no more than `largest`."""

    largest: float
    side: float = math.sqrt(MOST_PIXELS)
    trained_side: float = 0.0  # that of the larger training images; 0 if it is not known

    def __post_init__(self) -> None:
        if not (
            0 < self.largest <= _MOST_ENLARGED
            and 0 < self.side <= math.sqrt(MOST_PIXELS)
            and self.trained_side >= 0
        ):
            raise ValueError("the scale is out of range")

    @staticmethod
    def for_objects(box_areas: np.ndarray, image_areas: np.ndarray) -> "ScanScale":
        shares = np.sqrt(box_areas / image_areas)
        small = math.sqrt(np.percentile(box_areas, 20))  # the very smallest are not worth four times the work
        largest = _half_octave(min(max(1, _FINDABLE * _ROOT_PIXELS / small), _MOST_ENLARGED))
        trained_side = math.sqrt(np.percentile(image_areas, 95))
        if np.median(shares) < _SMALL_OBJECT:
            return ScanScale(largest, trained_side=trained_side)
        side = _half_octave(_ROOT_PIXELS / (_MARGIN * float(np.percentile(shares, 5))))
        return ScanScale(largest, min(side, math.sqrt(MOST_PIXELS)), trained_side)

    def views(self, scanned_pixels: float) -> float:
        """How many training images, as they were scanned, so many pixels come to. At least 1."""
        side = self.trained_side
        return max(scanned_pixels / (side * self.in_tiles(side, side)) ** 2, 1.0) if side else 1.0

    def of(self, width: float, height: float, zoom: float = 1.0) -> float:
        """For one pyramid of the whole image. With a `zoom` of 2, objects half the size are found."""
        return min(self.in_tiles(width, height, zoom), math.sqrt(MOST_PIXELS) / math.sqrt(width * height))

    def in_tiles(self, width: float, height: float, zoom: float = 1.0) -> float:
        """For an image that may be cut up; see `model/search.py`."""
        side = math.sqrt(width * height)
        reduces = self.side < math.sqrt(MOST_PIXELS)
        wanted = min(self.largest, self.side / side) if reduces else self.largest
        return zoom * wanted


FULL_SIZE = ScanScale(1.0)


def _half_octave(value: float) -> float:
    """Coarse steps let other classes, and the same class after corrections, find their pyramids cached."""
    return 2 ** (round(2 * math.log2(value)) / 2)
