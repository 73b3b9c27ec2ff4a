"""From a click to the boxes that it may mean, likeliest first. See docs/method/labelling.md."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import crop, read_thumbnail
from hdpm_core.data.pixels import to_rgb
from hdpm_core.segmentation.class_style import ClassStyle, Margins, margins_between
from hdpm_core.segmentation.sam import Embedding, Mask

MOST_OFFERS = 3
_UNKNOWN_CLASS = ClassStyle()
_SAME_OFFER = 0.85  # IoU
_SAME_OBJECT = 0.6  # IoU
_WHOLE, _FAR_LARGER = 0.9, 4  # of each side of the image; times a usual box
_LEAST_SNAP_IOU = 0.2  # a mask that agrees less with its rough box is of something else

# People leave room round an object: this share of its box, and this share of the image's longer side.
_MARGIN, _LEAST_MARGIN = 0.025, 1 / 640
# Shares of a view's longer side. The first earns an object a crop, and the second a closer one.
_SMALL, _TINY = 0.2, 0.1
_SHORTEST_CROP = 128  # pixels; enlarging more shows nothing new
LONGEST_SIDE = 4096  # as on screen
_MOST_CROPS = 20  # kept for one image, at 4 MB each

# The terms of a candidate's rank.
_PREDICTED_IOU, _STABILITY, _IN_CROP, _OFF_CENTRE, _SHAPE_LOSS = 1.2, 0.4, 0.2, -8.0, -0.5
_LIKE_ROUGH_BOX = 1.0
_MASK_PRIORS = (0.4, -0.45, 0.0)  # of `Embedding.masks_at`


class Offers(NamedTuple):
    boxes: list[Box]
    better_view: Box | None = None  # a crop that is not prepared yet, and would improve them


class PreparedImage:
    """An image with its embeddings. Making it and `prepare` are slow, and one other thread may do those.

    `pixels` is uint8 RGB (rows, columns, 3). Points and boxes are in pixels from the top left corner:

        image = PreparedImage(read_image("photo.jpg"))  # runs SAM's encoder
        image.boxes_at(210, 140)  # up to three, such as [Box(152, 88, 270, 196), ...]
    """

    def __init__(self, pixels: np.ndarray, size: tuple[int, int] | None = None) -> None:
        """`size` is the width and height that boxes refer to, if `pixels` are a reduced copy."""
        self._pixels, self.size = pixels, size or (pixels.shape[1], pixels.shape[0])
        self._whole = Embedding(pixels, Box(0, 0, *self.size))
        self._crops: dict[Box, Embedding] = {}

    @staticmethod
    def of(image: ImageRecord) -> "PreparedImage":
        pixels = read_thumbnail(image.path, LONGEST_SIDE, upright=image.upright)
        return PreparedImage(pixels, (image.width, image.height))

    def has(self, view: Box) -> bool:
        return view in self._crops

    def prepare(self, view: Box) -> None:
        if not self.has(view):
            scale = self._pixels.shape[1] / self.size[0]
            embedding = Embedding(crop(self._pixels, Box(*(round(scale * edge) for edge in view))), view)
            self._crops = dict([*self._crops.items(), (view, embedding)][-_MOST_CROPS:])

    def likely_views(self, style: ClassStyle) -> list[Box]:
        """The crops to prepare before any click, if the class is small and they are few."""
        if self._level(style.usual_length(self.size)) != 1:
            return []
        across, down = self._spans(1)
        return [Box(x0, y0, x1, y1) for y0, y1 in down for x0, x1 in across]

    def offers(
        self,
        x: float,
        y: float,
        style: ClassStyle | Callable[[Box], ClassStyle] = _UNKNOWN_CLASS,
        longest: float = math.inf,
    ) -> Offers:
        """From the views that are prepared. `longest` is a length that the object is known not to exceed.

        If the class is yet to be guessed, `style` gives that of each box.
        """
        style_of = style if callable(style) else lambda _: style
        ranked = sorted(self._candidates(self._whole, x, y, style_of), reverse=True)
        best = ranked[0][1] if ranked else self._whole.view
        view = self._view_at(
            x, y, min(longest, 2 * style_of(best).usual_length(self.size), max(best.width, best.height))
        )
        if view and (closer := self._crops.get(view)):
            ranked, view = sorted([*ranked, *self._candidates(closer, x, y, style_of)], reverse=True), None
        boxes: list[Box] = []
        for _, box in ranked:
            if all(iou(box, other) < _SAME_OFFER for other in boxes):
                boxes.append(box)
        return Offers(boxes[:MOST_OFFERS], view)

    def boxes_at(self, x: float, y: float, style: ClassStyle = _UNKNOWN_CLASS) -> list[Box]:
        """`offers`, after preparing the crop that they want."""
        if (offers := self.offers(x, y, style)).better_view:
            self.prepare(offers.better_view)
            offers = self.offers(x, y, style)
        return offers.boxes

    def snap(self, rough: Box, style: ClassStyle = _UNKNOWN_CLASS) -> Offers:
        """The box of the object that a rough one means, if there is one."""
        view = self._view_at(*_centre(rough), max(rough.width, rough.height))
        closer = self._crops.get(view) if view else None
        embedding = closer or self._whole
        ranked = [
            (mask.predicted_iou + _LIKE_ROUGH_BOX * iou(box, rough), box)
            for mask in filter(None, (*embedding.masks_in(rough), *embedding.masks_at(*_centre(rough))))
            if not self._is_truncated(mask, embedding.view)
            and iou(box := self._padded_box(mask, style), rough) >= _LEAST_SNAP_IOU
        ]
        return Offers([max(ranked)[1]] if ranked else [], None if closer else view)

    def masks_for(self, box: Box) -> list[Mask | None]:
        """In the whole image, with margins: the four masks for this box, then the three for its centre."""
        masks = (*self._whole.masks_in(box), *self._whole.masks_at(*_centre(box)))
        return [mask and mask._replace(box=self._padded_box(mask, _UNKNOWN_CLASS)) for mask in masks]

    def margins_of(self, box: Box) -> Margins | None:
        """How a user's box differs from the nearest that a click at its centre gives, if one is near."""
        x, y = _centre(box)
        view = self._view_at(x, y, max(box.width, box.height))
        embeddings = filter(None, (self._whole, self._crops.get(view) if view else None))
        found = [candidate for view in embeddings for _, candidate in self._candidates(view, x, y)]
        nearest = max(found, key=lambda candidate: iou(candidate, box), default=None)
        return margins_between(nearest, box) if nearest and iou(nearest, box) >= _SAME_OBJECT else None

    def _candidates(
        self,
        embedding: Embedding,
        x: float,
        y: float,
        style_of: Callable[[Box], ClassStyle] = lambda _: _UNKNOWN_CLASS,
    ) -> Iterator[tuple[float, Box]]:
        for mask, prior in zip(embedding.masks_at(x, y), _MASK_PRIORS, strict=True):
            if mask is None or self._is_truncated(mask, embedding.view):
                continue
            box = self._padded_box(mask, style := style_of(mask.box))
            if self._is_background(box, style):
                continue
            middle_x, middle_y = _centre(box)
            # People point near the middle of what they mean.
            off_centre = max(abs(x - middle_x) / box.width, abs(y - middle_y) / box.height)
            rank = (
                prior
                + _PREDICTED_IOU * mask.predicted_iou
                + _STABILITY * mask.stability
                + _IN_CROP * (embedding is not self._whole)
                + _OFF_CENTRE * off_centre**2
                + _SHAPE_LOSS * style.shape_loss(box, self.size)
            )
            yield rank, box

    def _padded_box(self, mask: Mask, style: ClassStyle) -> Box:
        """With its margins, on whole pixels, inside the image and never empty."""
        (width, height), box = self.size, mask.box
        room = _MARGIN * np.array([box.width, box.height]) + _LEAST_MARGIN * max(self.size)
        x0, y0, x1, y1 = map(round, style.adjusted(Box(*(box + np.r_[-room, room]))))
        x0, y0 = min(max(x0, 0), width - 1), min(max(y0, 0), height - 1)
        return Box(*map(float, (x0, y0, min(max(x1, x0 + 1), width), min(max(y1, y0 + 1), height))))

    def _is_background(self, box: Box, style: ClassStyle) -> bool:
        """Whether it is the whole image, though the class's objects are far smaller."""
        fills = box.width >= _WHOLE * self.size[0] and box.height >= _WHOLE * self.size[1]
        return fills and max(self.size) > _FAR_LARGER * style.usual_length(self.size)

    def _is_truncated(self, mask: Mask, view: Box) -> bool:
        """Whether it reaches an edge of the view beyond which the image goes on."""
        edges = zip(mask.box, view, self._whole.view, strict=True)
        return any(inner != outer and abs(edge - inner) < view.width / 100 for edge, inner, outer in edges)

    def _level(self, length: float) -> int:
        """How many times to halve the view for an object of this length."""
        level, side = 0, float(max(self.size))
        while length < (_TINY if level else _SMALL) * side and side / 2 >= _SHORTEST_CROP:
            level, side = level + 1, side / 2
        return level

    def _spans(self, level: int) -> list[list[tuple[int, int]]]:
        """Of a level's crops, across and down. They lie on a grid, so that nearby objects share one."""
        spans = []
        for length in self.size:
            side = min(max(self.size) >> level, length)
            starts = np.linspace(0, length - side, math.ceil(2 * (length - side) / side - 0.05) + 1)
            spans.append([(round(start), round(start) + side) for start in starts])
        return spans

    def _view_at(self, x: float, y: float, length: float) -> Box | None:
        if not (level := self._level(length)):
            return None
        across, down = self._spans(level)
        (x0, x1), (y0, y1) = _nearest_span(across, x), _nearest_span(down, y)
        return Box(x0, y0, x1, y1)


def boxes_at(image: np.ndarray, x: float, y: float) -> list[Box]:
    """The boxes of the objects under a click, likeliest first, at most three.

    `image` is any that `to_rgb` takes, and `x` and `y` count pixels from its top left corner. The first
    call downloads SAM 2.1's weights if need be. Further clicks on the same picture reuse its embedding.
    """
    global _last
    image = to_rgb(image)
    height, width = image.shape[:2]
    if not (0 <= x <= width and 0 <= y <= height):
        raise HdpmError(f"The point ({x}, {y}) is outside the image, which is {width}×{height}.")
    if (last := _last) is None or not np.array_equal(last[0], image):
        pixels = image.copy()  # the caller may draw on theirs
        last = _last = pixels, PreparedImage(pixels)
    return last[1].boxes_at(x, y)


_last: tuple[np.ndarray, PreparedImage] | None = None


def _centre(box: Box) -> tuple[float, float]:
    return (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2


def _nearest_span(spans: list[tuple[int, int]], position: float) -> tuple[int, int]:
    return min(spans, key=lambda span: abs(sum(span) / 2 - position))
