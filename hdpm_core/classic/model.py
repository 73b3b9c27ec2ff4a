"""The papers' detector: each selected node of each class slides its DPM over a feature pyramid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from hdpm_core.backbones.weights import Weights
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.workers import single_threaded
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import LOWEST_MARGIN, Dpm
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.classic.features.scale import MOST_PIXELS, ScanScale
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.search import ScanLimits, ScanningModel
from hdpm_core.ops.detections import Detections

if TYPE_CHECKING:
    from hdpm_core.classic.dpm.packing import PackedComponent

_TILE = 2400  # pixels
_LONGEST_ROOT = 160  # pixels; a scan finds any object that is longer than this at its scale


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
class SlidingWindowModel(ScanningModel):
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

    @property
    def trained_side(self) -> float:
        return max(entry.scale.trained_side for entry in self.classes)

    @property
    def limits(self) -> ScanLimits:
        return ScanLimits(math.sqrt(MOST_PIXELS), _TILE, 2 * _LONGEST_ROOT, pyramid=True)

    def input_scales(self, side: float, zoom: float) -> list[float]:
        return [self.backbone.detection_scale(entry.scale, side, side, zoom) for entry in self.classes]

    @single_threaded()  # the box head's sums would depend on the number of threads
    def scan(
        self, image: np.ndarray, side: float, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        """Each node searches once, and is fused once for each of the counts."""
        by_pyramid, fused = defaultdict(list), {}
        for class_id, scale in enumerate(self.input_scales(side, options.zoom)):
            by_pyramid[scale, self.classes[class_id].levels_per_octave].append(class_id)
        pixels, thresholds = np.ascontiguousarray(image), self.thresholds
        for (scale, per_octave), class_ids in by_pyramid.items():
            check_stop()
            pyramid = self.backbone.pyramid(
                pixels, scale, per_octave, exact=options.exact, store=options.store
            )
            for class_id in class_ids:
                entry = self.classes[class_id]
                floor = thresholds[entry.name] if options.min_score is None else options.min_score
                views = entry.scale.views(pixels[..., 0].size * scale**2)
                by_node = [
                    self._search(class_id, node, pyramid, views, floor, options) for node in entry.nodes
                ]
                fused[class_id] = [entry.fuse(by_node[:count]) for count in node_counts]
            del pyramid  # before the next is made
        by_count = zip(*(fused[class_id] for class_id in sorted(fused)), strict=True)
        return [Detections.merge(by_class).best_first() for by_class in by_count]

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
