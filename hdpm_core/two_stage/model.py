"""The default detector: one box head says where objects are, and each class's tree what they are."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdpm_core.backbones.backbone import (
    WIDTHS,
    FeatureMaps,
    backbone_graph,
    feature_maps,
    map_inputs,
    resize_to_grid,
    room_for,
    token_grid,
)
from hdpm_core.backbones.needed import TWO_STAGE_WEIGHTS
from hdpm_core.backbones.quantisation import Bytes
from hdpm_core.backbones.vit import PATCH
from hdpm_core.backbones.weights import Weights
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.data.pixels import to_rgb
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.ops.boxes import box_area, box_ioa
from hdpm_core.ops.detections import Detections
from hdpm_core.ops.roi_align import resampling_weights
from hdpm_core.two_stage.decision import Decision
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.projection import Projection, projector
from hdpm_core.two_stage.trees.clustering import describe_looks
from hdpm_core.two_stage.trees.roi_dpm import RoiTree, margins_graph, part_boxes

MOST_ENLARGED = 4
_MUCH_LARGER = 1.5  # than the training images, along a side
_SURE = 0.6
_WHOLE_AND_PART = 3  # a box of this many times the area is the object, and the smaller one a part of it


@dataclass(frozen=True)
class InputScale:
    """Sides are the square roots of areas, in pixels."""

    side: float  # to which an image is resized
    trained_side: float  # of the larger training images, before that

    @property
    def tokens(self) -> float:
        """Of an image that is not so small that its enlargement is limited."""
        return (self.side / PATCH) ** 2

    def of(self, width: int, height: int) -> float:
        return min(self.side / math.sqrt(width * height), MOST_ENLARGED)


@dataclass(frozen=True, eq=False)
class ClassEntry:
    name: str
    tree: RoiTree
    threshold: float
    root_threshold: float


@dataclass(frozen=True, eq=False)
class TwoStageModel(Model):
    scale: InputScale
    projections: tuple[Projection, ...]  # of tokens and of cells
    head: BoxHead
    classes: tuple[ClassEntry, ...]
    decision: Decision

    @property
    def features(self) -> str:
        return "dinov2"

    @property
    def trained_thresholds(self) -> dict[str, float]:
        return {entry.name: entry.threshold for entry in self.classes}

    def node_ids(self, class_name: str) -> tuple[str, ...]:
        return self.classes[self.class_names.index(class_name)].tree.node_ids

    def root_only(self) -> "TwoStageModel":
        roots = (
            replace(each, tree=each.tree.first(1), threshold=each.root_threshold) for each in self.classes
        )
        decision = replace(self.decision, intercepts=self.decision.intercepts[:, :1])
        return replace(self, classes=tuple(roots), decision=decision, chosen_thresholds={})

    @property
    def weights(self) -> tuple[Weights, ...]:
        return TWO_STAGE_WEIGHTS

    def predict(self, image: np.ndarray, options: DetectOptions) -> Detections:
        return self._predict(to_rgb(image), options, [None])[0]

    def predict_by_node(self, image: np.ndarray, options: DetectOptions) -> list[Detections]:
        return self._predict(image, options, range(1, max(len(e.tree.node_ids) for e in self.classes) + 1))

    def graph(self, image: Value) -> tuple[Value, Value, Value]:
        """The whole detector, from RGB bytes of any size to boxes, confidences and classes, best first."""
        size = image.graph.shape(image.length(1), image.length(0)).cast(np.float32)
        scale = (size.ReduceProd().Pow(-0.5) * self.scale.side).Min(float(MOST_ENLARGED))
        grid = (size * scale / float(PATCH)).Round().Max(1.0)
        pixels = image.cast(np.float32)
        for axis in (1, 0):  # rows, and then columns; as `resize_to_grid` does it
            count, length = grid.Gather(axis) * float(PATCH), size.Gather(axis)
            centres = (image.graph.node("Range", 0.0, count, 1.0) + 0.5) * (length / count)
            resized = resampling_weights(centres, length / count, length) @ pixels.Flatten(axis=1)
            pixels = resized.Reshape([0, -1, 3]).Transpose(perm=[1, 0, 2])
        boxes, logits, steadiness, margins, _ = self._candidates_graph(
            *backbone_graph(pixels.Round(), Bytes())
        ).values()
        kept, classes, confidence, *_ = self.decision.graph(boxes, logits, steadiness, margins)
        return boxes.Gather(kept, axis=0) * (size / grid / 2.0).Tile([2]), confidence, classes

    def embed(self, image: np.ndarray, boxes: np.ndarray, options: DetectOptions) -> np.ndarray:
        """The looks by which the trees were grown."""
        maps = self.maps_of(image, options)
        in_cells = boxes * np.tile(np.divide(maps.cells.shape[1::-1], image.shape[1::-1]), 2)
        return describe_looks(maps, in_cells, self.projections[0].steps)

    def maps_of(self, image: np.ndarray, options: DetectOptions) -> FeatureMaps:
        """Projected, as training saw its images."""
        height, width = image.shape[:2]
        columns, rows = token_grid(width, height, self.scale.of(width, height))
        return self._project(feature_maps(resize_to_grid(image, columns, rows), options.store))

    @cached_property
    def _project(self) -> Callable[[FeatureMaps], FeatureMaps]:
        return projector(self.projections)

    def _candidates_graph(self, tokens: Value, cells: Value, pixels: Value) -> dict[str, Value]:
        """From the backbone's maps to what `Decision.graph` takes, and the parts' moves."""
        tokens, cells = (
            projection.graph(maps).cast(np.float32)
            for projection, maps in zip(self.projections, (tokens, cells), strict=True)
        )
        boxes, logits, steadiness = self.head.graph(
            tokens, cells, pixels, [each.steps for each in self.projections]
        )
        margins, moves = margins_graph([entry.tree for entry in self.classes], tokens, cells, boxes)
        return {
            "boxes": boxes,
            "logits": logits,
            "steadiness": steadiness,
            "margins": margins,
            "moves": moves,
        }

    @cached_property
    def _sessions(self) -> tuple[Session, Session]:
        """The graph runs in pieces, so that all models share the backbone and its cache."""
        graph = Graph()
        return Session(graph, self._candidates_graph(*map_inputs(graph, WIDTHS))), self.decision.session()

    def _predict(
        self, image: np.ndarray, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        height, width = image.shape[:2]
        found = self._scan(image, options.zoom * self.scale.of(width, height), options, node_counts)
        if self._holds_more(image, found[-1], options):
            found = self._scan(
                image, options.zoom * self.scale.side / self.scale.trained_side, options, node_counts
            )
        if options.min_score is None:
            return [each.above(self.thresholds) for each in found]
        return [each[each.confidence >= options.min_score] for each in found]

    def _holds_more(self, image: np.ndarray, found: Detections, options: DetectOptions) -> bool:
        """A picture much larger than the training images is mostly a sharper photo of the same kind of scene.

        But it may hold more objects of the same size in pixels, as a mosaic does. A look at its middle tells.
        """
        (height, width), side = image.shape[:2], math.ceil(self.scale.trained_side)
        if math.sqrt(width * height) < _MUCH_LARGER * side:
            return False
        left, top = max(width - side, 0) // 2, max(height - side, 0) // 2
        middle = image[top : top + side, left : left + side]
        close = self._scan(middle, options.zoom * self.scale.side / side, options, [None])[0].moved(left, top)
        sure, known = close.xyxy[close.confidence >= _SURE], found.xyxy[found.confidence >= _SURE]
        within = box_ioa(sure, known) > 0.5
        explained = within & (box_area(known) > _WHOLE_AND_PART * box_area(sure)[:, None])
        seen = within.any(axis=1)
        return bool((~seen).sum() > explained.any(axis=1).sum() + seen.sum() / 10)

    def _scan(
        self, image: np.ndarray, scale: float, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        check_stop()
        height, width = image.shape[:2]
        columns, rows = token_grid(width, height, scale)
        maps = feature_maps(resize_to_grid(image, columns, rows), options.store)
        candidates, decide = self._sessions
        with room_for(rows * columns):
            boxes, logits, steadiness, margins, moves = candidates(**maps._asdict())
        pixels = boxes * np.tile([width / columns / 2, height / rows / 2], 2)
        results = []
        for count in node_counts:
            own = np.ascontiguousarray(margins[:, :, :count])
            kept, classes, confidence, leaders, *_ = decide(
                boxes=boxes, logits=logits, steadiness=steadiness, margins=own
            )
            nodes = [
                self.classes[c].tree.node_ids[leader] for c, leader in zip(classes, leaders, strict=True)
            ]
            parts = part_boxes(pixels[kept], moves[kept, classes])
            results.append(Detections.of(pixels[kept], confidence, classes, nodes, parts, self.class_names))
        return results
