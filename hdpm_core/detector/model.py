"""The final detector: the selected nodes of one or more classes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor, check_stop
from hdpm_core.data.boxes import Box
from hdpm_core.dpm.model import LOWEST_MARGIN
from hdpm_core.features.backbones import backbone_for
from hdpm_core.features.pyramid import Backbone, Pyramid
from hdpm_core.features.store import Store
from hdpm_core.features.weights import fetch_weights
from hdpm_core.features.whitening import PcaWhitening
from hdpm_core.hierarchy.class_model import ClassModel, NodeModel
from hdpm_core.ops.tiling import tiles

if TYPE_CHECKING:
    from hdpm_core.dpm.packing import PackedComponent


@dataclass(frozen=True)
class Detection:
    class_name: str
    score: float  # a probability, or the raw margin if the model is not calibrated
    box: Box
    node_id: str  # the sub-category that fired
    parts: tuple[Box, ...]

    def moved(self, x: float, y: float) -> "Detection":
        return replace(self, box=self.box.moved(x, y), parts=tuple(part.moved(x, y) for part in self.parts))


@dataclass(frozen=True, eq=False)
class Model:
    classes: tuple[ClassModel, ...]
    projection: PcaWhitening | None = None  # of pretrained features; HOG has none
    _packed: dict[tuple[NodeModel, bool], list["PackedComponent"]] = field(default_factory=dict, repr=False)

    @property
    def features(self) -> str:
        return "dinov2" if self.projection else "hog"

    @property
    def backbone(self) -> Backbone:
        return backbone_for(self.projection)

    def prepare(self, monitor: Monitor | None = None) -> None:
        """Download the pretrained weights if needed. `detect` would, but with no progress or stop."""
        if self.projection:
            fetch_weights(monitor)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.classes)

    @property
    def calibrated(self) -> bool:
        """Whether scores are probabilities. Those of a voc-release5 model are raw margins."""
        return self.classes[0].nodes[0].calibration is not None

    @property
    def lowest_score(self) -> float:
        """The lowest score that is worth showing."""
        floor = 0.02 if self.calibrated else LOWEST_MARGIN
        return min(floor, *(model.threshold for model in self.classes))

    def threshold(self, class_name: str) -> float:
        """The score that gave the best balance of precision and recall on validation images."""
        for model in self.classes:
            if model.name == class_name:
                return model.threshold
        raise HdpmError(f"The model has no class {class_name!r}. Its classes: {', '.join(self.class_names)}.")

    def root_only(self) -> "Model":
        roots = (
            replace(model, nodes=model.nodes[:1], threshold=model.root_threshold, vote_calibration=None)
            for model in self.classes
        )
        return Model(tuple(roots), self.projection)

    def detect(
        self,
        image: np.ndarray,
        *,
        min_score: float | None = None,
        exact: bool = False,
        box_regression: bool = True,
        zoom: float = 1.0,
        store: Store | None = None,
    ) -> list[Detection]:
        """Detections in an RGB image (rows, columns, 3), best first.

        They start at `min_score`, or else at each class's threshold.
        `exact` scores in floating point; otherwise features and weights are rounded to bytes.
        With a `zoom` of 2, objects half the size are found. `store` keeps costly features for the next time.
        """
        height, width = image.shape[:2]
        by_scan = defaultdict(list)
        for model in self.classes:
            # The network is too slow for more than one pyramid's worth of pixels.
            scale = (model.scale.of if self.projection else model.scale.in_tiles)(width, height, zoom)
            for tile in tiles(width, height, scale):
                by_scan[tile, model.levels_per_octave].append(model)
        found = defaultdict(list)
        for (tile, per_octave), models in by_scan.items():
            check_stop()
            left, top, right, bottom = map(int, tile.frame)
            pixels = np.ascontiguousarray(image[top:bottom, left:right])
            pyramid = self.backbone.pyramid(pixels, tile.scale, per_octave, exact=exact, store=store)
            for model in models:
                floor = model.threshold if min_score is None else min_score
                own = self._detect_class(model, pyramid, floor, exact, box_regression)
                moved = (each.moved(left, top) for each in own) if left or top else own
                found[model].append([each for each in moved if tile.answers_for(each.box)])
            del pyramid  # before the next is made
        detections = (each for model, lists in found.items() for each in _joined(lists, model.nms_threshold))
        return sorted(detections, key=lambda detection: -detection.score)

    def _detect_class(
        self, model: ClassModel, pyramid: Pyramid, min_score: float, exact: bool, box_regression: bool
    ) -> list[Detection]:
        # These load Numba, which a program that only opens a model should not wait for.
        from hdpm_core.dpm.box_regression import filter_boxes
        from hdpm_core.dpm.detection import Found, find_by_nms, find_by_vote
        from hdpm_core.dpm.packing import pack

        found, sources = [], []
        for node in model.nodes:
            if (node, exact) not in self._packed:
                self._packed[node, exact] = pack(node.dpm, self.backbone, exact=exact)
            find: Callable[..., Found] = (
                partial(
                    find_by_vote, backbone=self.backbone, min_margin=LOWEST_MARGIN, box_head=model.box_head
                )
                if node.calibration
                else partial(find_by_nms, min_margin=min_score)
            )
            boxes, scores, windows = find(
                pyramid,
                node.dpm,
                self._packed[node, exact],
                nms_threshold=model.nms_threshold,
                box_regression=box_regression,
            )
            found.append((boxes, scores))
            sources += [(node, window) for window in windows.reshape(-1, 1)]

        detections = []
        for box, score, leader in zip(*model.pool(found), strict=True):
            if score >= min_score:
                node, window = sources[leader]
                parts = filter_boxes(window, node.dpm.components[window["component"][0]], pyramid)[
                    0, 1:
                ].tolist()
                part_boxes = tuple(Box(*part) for part in parts)
                detections.append(
                    Detection(model.name, float(score), Box(*box.tolist()), node.id, part_boxes)
                )
        return detections


def _joined(by_tile: list[list[Detection]], nms_threshold: float) -> list[Detection]:
    """One class's detections, without those that two tiles have made."""
    from hdpm_core.ops.nms import nms

    detections = [each for own in by_tile for each in own]
    if len(by_tile) == 1 or not detections:
        return detections
    boxes, scores = np.array([each.box for each in detections]), np.array([each.score for each in detections])
    return [detections[index] for index in nms(boxes, scores, nms_threshold)]
