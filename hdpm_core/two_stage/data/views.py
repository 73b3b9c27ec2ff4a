"""What the box networks learn from: each image in a few views, as projected feature maps with their boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.data.targets import IGNORE
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.roi_align import with_context
from hdpm_core.two_stage.data.scratch import Scratch

_SAME_OBJECT = 0.7  # IoU
_DOUBT_MARGIN = 0.3  # of a box's sides
_FAR_SHARE = 0.2  # of the draws. It is small, so that size can still tell two classes apart
_MOST_ON_FALSE = 0.5  # the share of places


@dataclass(frozen=True, eq=False)
class View:
    """An image at one scale, perhaps mirrored. Its boxes are in the same order in every view."""

    source: FeatureMaps | Callable[[], FeatureMaps]  # in memory, or in a `Scratch`
    boxes: np.ndarray  # (n, 4) float32, in fine cells

    @property
    def maps(self) -> FeatureMaps:
        return self.source() if callable(self.source) else self.source

    @cached_property
    def extent(self) -> np.ndarray:
        """Its width and height in fine cells."""
        return np.array(self.maps.cells.shape[1::-1], np.float32)

    def mirrored(self, mirror: Callable[[FeatureMaps], FeatureMaps]) -> "View":
        boxes = self.boxes.copy()
        boxes[:, [0, 2]] = self.extent[0] - boxes[:, [2, 0]]
        return View(mirror(self.maps), boxes)

    def kept_in(self, scratch: Scratch | None) -> "View":
        return View(scratch.keep(self.maps), self.boxes) if scratch else self


@dataclass(frozen=True, eq=False)
class LabelledViews:
    views: tuple[View, ...]  # the first is as detection would see the image
    classes: np.ndarray  # (n,) of each box, or IGNORE
    complete: np.ndarray  # (classes,) bool: every such object has its box, so the rest is background
    dismissed: tuple[tuple[int, np.ndarray], ...] = ()  # a class, and a box in the first view that is not one
    far: tuple[View, ...] = ()  # at about half the size. Resampled maps do not look like these

    @cached_property
    def memberships(self) -> np.ndarray:
        """(n, classes): how well each box fits an object of each class. One object may have several."""
        boxes = self.views[0].boxes
        ious, fits = box_iou(boxes, boxes), np.zeros((len(boxes), len(self.complete)), np.float32)
        for class_id in np.unique(self.classes[self.classes != IGNORE]):
            fits[:, class_id] = ious[:, self.classes == class_id].max(axis=1)
        return fits * (fits > _SAME_OBJECT)

    def any_view(self, rng: np.random.Generator) -> View:
        views = self.far if self.far and rng.random() < _FAR_SHARE else self.views
        return views[rng.integers(len(views))]

    def ignoring(self, doubted: np.ndarray) -> "LabelledViews":
        """With a mask of its boxes as regions to ignore. They grow: a wrong box may lie beside its object."""

        def grown(views: Sequence[View]) -> tuple[View, ...]:
            margin = with_context(_DOUBT_MARGIN)
            return tuple(
                replace(v, boxes=np.where(doubted[:, None], v.boxes @ margin, v.boxes)) for v in views
            )

        classes = np.where(doubted, IGNORE, self.classes)
        return replace(self, views=grown(self.views), far=grown(self.far), classes=classes)


class ObjectSampler:
    """Draws boxes so that rare classes come up more often than their share, by its square root."""

    def __init__(self, images: Sequence[LabelledViews]) -> None:
        self._images = images
        self._objects = [(image, box) for image in images for box in np.flatnonzero(image.classes != IGNORE)]
        classes = np.array([image.classes[box] for image, box in self._objects], int)
        self._cumulative = np.cumsum(np.bincount(classes)[classes] ** -0.5)
        self._false = [(e, box) for e in images for class_id, box in e.dismissed if e.complete[class_id]]

    def any_object(self, rng: np.random.Generator) -> tuple[LabelledViews, View, int]:
        """An image, one of its views, and the index of a box."""
        image, box = self._objects[self._cumulative.searchsorted(rng.random() * self._cumulative[-1])]
        return image, image.any_view(rng), box

    def any_place(self, rng: np.random.Generator) -> tuple[LabelledViews, View, np.ndarray]:
        """An image, a view, and a point in its cells. Chance would seldom meet a known false detection."""
        if self._false and rng.random() < min(len(self._false) / len(self._objects), _MOST_ON_FALSE):
            image, box = self._false[rng.integers(len(self._false))]
            return image, image.views[0], (box[:2] + box[2:]) / 2
        image = self._images[int(rng.integers(len(self._images)))]
        view = image.any_view(rng)
        return image, view, rng.random(2) * view.extent


def with_dropout(steps: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Channel gains, of which some are zero. Without this a network learns its few objects by heart."""
    return steps * (rng.random(len(steps)) >= share) / np.float32(1 - share)
