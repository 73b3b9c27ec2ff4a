"""The class that a model takes a new box for, so that the user need not choose one."""

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.backbones.store import Store
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.model import DetectOptions
from hdpm_core.two_stage.data.views import View
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.networks.refiner import CLASSES, forward, grids_of


class ClassGuesser:
    """For one image. Making it is slow, and a guess takes about a millisecond.

    It asks the refiner, whose logits presume that the box holds an object. The detections would not do, since
    the boxes that the user draws are those that the model has missed.
    """

    def __init__(self, model: TwoStageModel, image: ImageRecord, store: Store) -> None:
        maps, self._names = model.maps_of(image.read(), DetectOptions(store=store)), model.class_names
        to_cells = np.tile(np.divide(maps.cells.shape[1::-1], (image.width, image.height)), 2)
        self._logits = lru_cache(32)(partial(_logits, model, maps, to_cells))  # every repaint asks
        self._logits(Box(0, 0, image.width, image.height))  # the first call may load a kernel

    def guess(self, box: Box, names: Mapping[str, str]) -> str | None:
        """`names` has the dataset's name for each of the model's classes that may be guessed."""
        logits = zip(self._logits(box), self._names, strict=True)
        return max(((logit, names[own]) for logit, own in logits if own in names), default=(0, None))[1]


def _logits(model: TwoStageModel, maps: FeatureMaps, to_cells: np.ndarray, box: Box) -> list[float]:
    boxes = (to_cells * [box]).astype(np.float32)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 0.25)  # a drag begins with no area
    grids = grids_of([View(maps, boxes)], boxes, [projection.steps for projection in model.projections])
    return forward(model.head.refiner, grids)[0][0, CLASSES].tolist()
