"""The papers' detector: each selected node of each class slides its DPM over a feature pyramid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from hdpm_core.backbones.weights import Weights
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.workers import single_threaded
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import LOWEST_MARGIN, Dpm
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop
from hdpm_core.data.pixels import to_rgb
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.boxes import box_area
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.tiling import tiles

if TYPE_CHECKING:
    from hdpm_core.classic.dpm.packing import PackedComponent

_NOTABLY_REDUCED = 1.3
_USUAL_SIDE = 100  # pixels: a reduced scan leaves nearly all of a class's objects larger
_SURE = 0.8
_PROBE_SIDE = 4  # in training images: bounds the wait for a large photo that shows nothing


@dataclass(frozen=True, eq=False)
class NodeModel:
    id: str
    dpm: Dpm
    calibration: Calibration | None  # none for a voc-release5 model, which is its class's only node


@dataclass(frozen=True, eq=False)
class ClassModel:
    name: str
    nodes: tuple[NodeModel, ...]  # the root first
    scale: ScanScale
    levels_per_octave: int
    nms_threshold: float  # the share of a box that a better one may cover
    threshold: float
    root_threshold: float  # for the root alone
    vote_calibration: Calibration | None = None  # if the nodes vote together; otherwise the surest decides
    box_head: WindowBoxHead | None = None

    @property
    def calibrated(self) -> bool:
        return self.nodes[0].calibration is not None

    def fuse(self, by_node: Sequence[Detections]) -> Detections:
        """The class's calibrated detections, from the raw ones of its first nodes, or of all."""
        from hdpm_core.classic.fusion import calibrate, fuse_by_max, fuse_by_vote  # they load Numba

        if self.vote_calibration:
            return calibrate(fuse_by_vote(by_node, self.nms_threshold), self.vote_calibration)
        pairs = zip(by_node, self.nodes, strict=False)
        return fuse_by_max([calibrate(found, node.calibration) for found, node in pairs], self.nms_threshold)


@dataclass(frozen=True, eq=False)
class SlidingWindowModel(Model):
    detector: ClassVar[str] = "sliding_window"

    classes: tuple[ClassModel, ...]
    backbone: FeatureExtractor
    _packed: dict[tuple[NodeModel, bool], list["PackedComponent"]] = field(default_factory=dict, repr=False)

    @property
    def weights(self) -> tuple[Weights, ...]:
        return self.backbone.weights

    @property
    def score_floor(self) -> float:
        return 0.0 if self.calibrated else LOWEST_MARGIN

    @property
    def trained_thresholds(self) -> dict[str, float]:
        return {entry.name: entry.threshold for entry in self.classes}

    @property
    def calibrated(self) -> bool:
        return self.classes[0].calibrated

    def node_ids(self, class_name: str) -> tuple[str, ...]:
        return tuple(node.id for node in self.classes[self.class_names.index(class_name)].nodes)

    def embed(self, image: np.ndarray, boxes: np.ndarray, options: DetectOptions) -> np.ndarray:
        """The layout of the dense SIFT by which its trees were grown."""
        from hdpm_core.classic.vsn.descriptors import dense_sift, layout  # they load Numba

        return np.array([layout(dense_sift(crop(image, Box(*box)))) for box in boxes.tolist()])

    def root_only(self) -> "SlidingWindowModel":
        roots = (
            replace(entry, nodes=entry.nodes[:1], threshold=entry.root_threshold, vote_calibration=None)
            for entry in self.classes
        )
        return SlidingWindowModel(tuple(roots), self.backbone)

    def predict(self, image: np.ndarray, options: DetectOptions) -> Detections:
        return self._predict(to_rgb(image), options, [None])[0]

    def predict_by_node(self, image: np.ndarray, options: DetectOptions) -> list[Detections]:
        return self._predict(image, options, range(1, 1 + max(len(entry.nodes) for entry in self.classes)))

    @single_threaded()  # the box head's sums would depend on the number of threads
    def _predict(
        self, image: np.ndarray, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        """A picture larger than the training images may be a sharper photo of the same kind of scene, or
        hold more objects of the same size in pixels, as a mosaic does. It is scanned as the first, which is
        cheap, and again as the second if what is found suggests so.
        """
        height, width = image.shape[:2]
        scale_of = partial(self.backbone.detection_scale, width=width, height=height, zoom=options.zoom)
        reduced = np.array([scale_of(entry.scale) for entry in self.classes])
        unreduced = np.array([scale_of(entry.scale.unreduced()) for entry in self.classes])
        doubtful = unreduced > _NOTABLY_REDUCED * reduced
        if not doubtful.any():
            return self._scan(image, reduced, options, node_counts)

        thresholds = np.array([entry.threshold for entry in self.classes])
        floors = self._floors(options)
        options = replace(options, min_score=min(*floors, *thresholds))  # so that the choice ignores it
        finer = np.where(doubtful, unreduced, reduced)

        def is_small(found: Detections, min_scores: np.ndarray) -> np.ndarray:
            """For each detection that counts: is it smaller than such objects are in a reduced scan?"""
            found = found[doubtful[found.class_id] & (found.confidence >= min_scores[found.class_id])]
            return np.sqrt(box_area(found.xyxy)) * reduced[found.class_id] < _USUAL_SIDE * options.zoom

        found = self._scan(image, reduced, options, node_counts)
        small = is_small(found[-1], thresholds)
        if 2 * small.sum() >= len(small):
            probe = _middle(image, max(entry.scale.trained_side for entry in self.classes))
            probed = self._scan(probe, finer, options, node_counts)
            if is_small(probed[-1], thresholds.clip(min=_SURE)).any():
                found = probed if probe is image else self._scan(image, finer, options, node_counts)
        return [detections[detections.confidence >= floors[detections.class_id]] for detections in found]

    def _floors(self, options: DetectOptions) -> np.ndarray:
        """The lowest score to report, for each class."""
        thresholds = self.thresholds.values()
        return np.array([t if options.min_score is None else options.min_score for t in thresholds])

    def _scan(
        self,
        image: np.ndarray,
        scales: np.ndarray,
        options: DetectOptions,
        node_counts: Sequence[int | None],
    ) -> list[Detections]:
        """With a scale for each class. Each node searches once, and is fused once for each of the counts."""
        from hdpm_core.ops.nms import nms  # it loads Numba, which opening a model should not wait for

        by_pyramid = defaultdict(list)
        for class_id, (entry, scale) in enumerate(zip(self.classes, scales.tolist(), strict=True)):
            for tile in tiles(image.shape[1], image.shape[0], scale):
                by_pyramid[tile, entry.levels_per_octave].append(class_id)
        by_tile, floors = defaultdict(list), self._floors(options).tolist()
        for (tile, per_octave), class_ids in by_pyramid.items():
            check_stop()
            left, top, right, bottom = map(int, tile.frame)
            pixels = np.ascontiguousarray(image[top:bottom, left:right])
            pyramid = self.backbone.pyramid(
                pixels, tile.scale, per_octave, exact=options.exact, store=options.store
            )
            for class_id in class_ids:
                entry = self.classes[class_id]
                floor = floors[class_id]
                views = entry.scale.views(tile.frame.area * tile.scale**2)
                by_node = [
                    self._search(class_id, node, pyramid, views, floor, options) for node in entry.nodes
                ]
                for count in node_counts:
                    fused = entry.fuse(by_node[:count]).moved(left, top)
                    by_tile[count, class_id].append(
                        fused[(fused.confidence >= floor) & tile.answers_for(fused.xyxy)]
                    )
            del pyramid  # before the next is made

        def joined(count: int | None, class_id: int) -> Detections:
            merged = Detections.merge(pieces := by_tile[count, class_id])
            limit = self.classes[class_id].nms_threshold
            return merged if len(pieces) == 1 else merged[nms(merged.xyxy, merged.confidence, limit)]

        return [
            Detections.merge([joined(count, class_id) for class_id in range(len(self.classes))]).best_first()
            for count in node_counts
        ]

    def _search(
        self,
        class_id: int,
        node: NodeModel,
        pyramid: Pyramid,
        views: float,
        min_score: float,
        options: DetectOptions,
    ) -> Detections:
        """What one node finds, with raw scores."""
        from hdpm_core.classic.dpm.detection import find_by_nms, find_by_vote, part_boxes
        from hdpm_core.classic.dpm.packing import pack

        if (node, options.exact) not in self._packed:
            self._packed[node, options.exact] = pack(node.dpm, self.backbone, exact=options.exact)
        entry, packed = self.classes[class_id], self._packed[node, options.exact]
        limit, regress = entry.nms_threshold, options.box_regression
        if entry.calibrated:
            found, windows = find_by_vote(
                pyramid,
                node.dpm,
                packed,
                self.backbone,
                LOWEST_MARGIN,
                limit,
                box_head=entry.box_head,
                views=views,
                box_regression=regress,
            )
        else:
            found, windows = find_by_nms(pyramid, node.dpm, packed, min_score, limit, box_regression=regress)
        parts = part_boxes(windows, node.dpm, pyramid)
        return Detections.of(found.xyxy, found.confidence, class_id, node.id, parts, self.class_names)


def _middle(image: np.ndarray, trained_side: float) -> np.ndarray:
    """The image itself if it is small enough to scan on a doubt, and otherwise that much of its middle."""
    height, width = image.shape[:2]
    if (share := _PROBE_SIDE * trained_side / math.sqrt(width * height)) >= 1:
        return image
    top, left = (int(side * (1 - share) / 2) for side in (height, width))
    return image[top : height - top, left : width - left]
