"""What a DPM trains on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hdpm_core.classic.features.pyramid import Pyramid
from hdpm_core.ops.boxes import box_ioa, box_iou

NEGATIVE_IOU = 0.3


@dataclass(frozen=True, eq=False)
class Scene:
    """An image. Its negatives are the windows that stay clear of its objects."""

    pyramid: Callable[[], Pyramid]
    scale: float  # by which the image is resized for its pyramid
    objects: np.ndarray  # (n, 4): every box of the class, also difficult ones and those of other nodes
    ignored: np.ndarray  # (n, 4): the difficult ones, which may each hold a crowd of objects
    # (n, 4): those that the user excluded, of any class
    excluded: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    @cached_property
    def trusted(self) -> np.ndarray:
        """Which of the objects (n,) a box may be moved towards."""
        return ~(self.objects[:, None] == np.vstack([self.ignored, self.excluded])).all(axis=2).any(axis=1)

    def is_clear(self, boxes: np.ndarray) -> np.ndarray:
        """Which of the boxes (n, 4) may be negatives."""
        apart = box_iou(boxes, self.objects).max(axis=1, initial=0) <= NEGATIVE_IOU
        return apart & (box_ioa(boxes, self.ignored).max(axis=1, initial=0) <= 0.5)


@dataclass(frozen=True, eq=False)
class Positive:
    sample: int  # its index in the tree's samples
    scene: Scene
    box: np.ndarray  # (4,)
