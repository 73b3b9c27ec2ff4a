"""How the user boxes a class: the usual shape of its boxes, and the room that they leave round an object."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord

Margins = tuple[float, ...]  # how far x0, y0, x1 and y1 move, as shares of the box's width or height
Size = tuple[int, int]  # of an image: width and height

_FEWEST_BOXES, _MOST_BOXES = 3, 200
_PRIOR_SPREAD = np.array([0.4, 0.9])  # of a `_shape` within a class. It counts as two boxes


@dataclass(frozen=True, eq=False)
class ClassStyle:
    """The default is that of a class of which nothing is known."""

    usual_shape: np.ndarray | None = None
    spread: np.ndarray | None = None
    margins: Margins = (0.0, 0.0, 0.0, 0.0)

    @staticmethod
    def of(boxes: Iterable[tuple[Box, Size]], margins: Sequence[Margins] = ()) -> "ClassStyle":
        """`margins` come from `PreparedImage.margins_of`, for any of the class's boxes."""
        shapes = np.array([_shape(*pair) for pair in islice(boxes, _MOST_BOXES)])
        if (count := len(shapes)) < _FEWEST_BOXES:
            return ClassStyle()
        spread = np.sqrt((count * shapes.var(axis=0) + 2 * _PRIOR_SPREAD**2) / (count + 1))
        return ClassStyle(np.median(shapes, axis=0), spread, usual_margins(margins))

    @staticmethod
    def like(box: Box, size: Size) -> "ClassStyle":
        """For when the user has said that this one box is what they are after."""
        return ClassStyle(_shape(box, size), _PRIOR_SPREAD)

    @staticmethod
    def in_images(images: Iterable[ImageRecord], name: str, margins: Sequence[Margins] = ()) -> "ClassStyle":
        boxes = (
            (label.box, (image.width, image.height))
            for image in images
            for label in image.labels
            if label.class_name == name and label.usable and not label.ignored
        )
        return ClassStyle.of(boxes, margins)

    def shape_loss(self, box: Box, size: Size) -> float:
        """0 for a box of the usual shape. It grows slowly, since some objects are odd: a Student's t loss."""
        if self.usual_shape is None or self.spread is None:
            return 0.0
        return float(np.log1p(((_shape(box, size) - self.usual_shape) / self.spread) ** 2).sum())

    def usual_length(self, size: Size) -> float:
        """The longer side of a usual box in an image of this size. It is infinite if that is not known."""
        if self.usual_shape is None:
            return np.inf
        aspect, scale = self.usual_shape
        return float(np.exp(scale + abs(aspect) / 2) * np.sqrt(size[0] * size[1]))

    def adjusted(self, box: Box) -> Box:
        return Box(*(box + np.multiply(self.margins, 2 * [box.width, box.height])).tolist())


def margins_between(found: Box, wanted: Box) -> Margins:
    return tuple((np.subtract(wanted, found) / (2 * [found.width, found.height])).tolist())


def usual_margins(margins: Iterable[Margins]) -> Margins:
    """Two votes for no change keep one odd box from deciding."""
    return tuple(np.median([*margins, *2 * [ClassStyle.margins]], axis=0).tolist())


def _shape(box: Box, size: Size) -> np.ndarray:
    """The logarithms of its aspect ratio, and of its scale against the image's."""
    width, height = max(box.width, 1), max(box.height, 1)
    return np.log([width / height, np.sqrt(width * height / (size[0] * size[1]))])
