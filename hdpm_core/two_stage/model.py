"""The default detector: one box head says where objects are, and each class's tree what they are."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps, map_inputs, pixels_input, room_for
from hdpm_core.backbones.quantisation import Bytes, Floats
from hdpm_core.backbones.weights import Weights
from hdpm_core.base.fixed_graph import FixedGraph
from hdpm_core.base.monitor import check_stop
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.data.boxes import Box
from hdpm_core.model.model import DetectOptions
from hdpm_core.model.search import ScanLimits, ScanningModel
from hdpm_core.ops.descriptors import at_trained_scale, descriptors_graph
from hdpm_core.ops.detections import Detections
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.decision import Decision
from hdpm_core.two_stage.familiarity import Familiarity
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.refiner import CLASSES
from hdpm_core.two_stage.networks.refiner_inputs import grids_of
from hdpm_core.two_stage.projection import Projection, projector
from hdpm_core.two_stage.trees.embeddings import box_embeddings
from hdpm_core.two_stage.trees.roi_dpm import RoiTree, margins_graph, part_boxes
from hdpm_core.two_stage.tuning.network import LAST, TunedNetwork

_FEWEST_BOXES = 100  # that a graph of fixed shapes has room for, as many as COCO's measures count
_MOST_SHRUNK = 128  # that a graph of any size allows for. A larger picture is resized with some aliasing
# In tokens. A tile is 2×2 of DINOv2's windows. The box head's time for each token grows with the map's side.
_TILE, _OVERLAP = 54, 3


@dataclass(frozen=True)
class InputScale:
    """Sides are the square roots of areas, in pixels."""

    side: float  # to which an image is resized
    trained_side: float  # of the larger training images, before that

    def of(self, width: float, height: float, architecture: Architecture) -> float:
        return min(self.side / math.sqrt(width * height), architecture.scale.most_enlarged)


@dataclass(frozen=True, eq=False)
class ClassEntry:
    name: str
    tree: RoiTree
    threshold: float
    root_threshold: float


@dataclass(frozen=True, eq=False)
class TwoStageModel(ScanningModel):
    detector: ClassVar[str] = "two_stage"

    scale: InputScale
    projections: tuple[Projection, ...]  # of tokens and of cells
    head: BoxHead
    classes: tuple[ClassEntry, ...]
    decision: Decision
    # If there is one, it detects, and the trees read its maps. The frozen features serve all else.
    tuned: TunedNetwork | None = None
    familiarity: Familiarity | None = None

    @property
    def exportable(self) -> bool:
        return True

    @property
    def architecture(self) -> Architecture:
        return self.head.architecture

    @property
    def gains(self) -> list[np.ndarray]:
        """What turns the bytes of each projected map into features."""
        return [projection.steps for projection in self.projections]

    @property
    def input_side(self) -> float:
        return self.scale.side

    def box_classifier(self, image: np.ndarray, options: DetectOptions) -> Callable[[Box], list[float]]:
        """The refiner. Detections would not do: the boxes that users draw are those that the model missed."""
        maps, refiner = self.maps_of(image, options), self.head.refiner
        to_cells = maps.cells_per_pixel(*image.shape[1::-1])

        def logits(box: Box) -> list[float]:
            boxes = (to_cells * [box]).astype(np.float32)
            boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 0.25)  # a drag begins with no area
            return refiner.forward(grids_of(refiner.spec, [maps], boxes, self.gains))[0][0, CLASSES].tolist()

        return logits

    @property
    def trained_thresholds(self) -> dict[str, float]:
        return {entry.name: entry.threshold for entry in self.classes}

    def node_ids(self, class_name: str) -> tuple[str, ...]:
        return self.classes[self.class_names.index(class_name)].tree.node_ids

    def root_only(self) -> "TwoStageModel":
        roots = (
            replace(entry, tree=entry.tree.first(1), threshold=entry.root_threshold) for entry in self.classes
        )
        decision = replace(self.decision, intercepts=self.decision.intercepts[:, :1])
        return replace(self, classes=tuple(roots), decision=decision, chosen_thresholds={})

    @property
    def weights(self) -> tuple[Weights, ...]:
        return self.architecture.weights(tuned=self.tuned is not None)

    @property
    def trained_side(self) -> float:
        return self.scale.trained_side

    @property
    def limits(self) -> ScanLimits:
        backbone = self.architecture.backbone
        stride = backbone.strides[0]
        return ScanLimits(stride * math.sqrt(backbone.most_tokens), stride * _TILE, stride * _OVERLAP)

    def input_scales(self, side: float, zoom: float) -> list[float]:
        return [zoom * self.scale.of(side, side, self.architecture)]

    def scan(
        self, image: np.ndarray, side: float, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        return self._scan(image, self.input_scales(side, options.zoom)[0], options, node_counts)

    def fixed_graph(self, size: tuple[int, int], max_objects: int | None = None) -> FixedGraph:
        tokens = math.prod(self._token_grid(size))
        quota = math.ceil(tokens * self.head.density)
        boxes = min(max_objects or max(_FEWEST_BOXES, quota), 4 * tokens)  # a fine cell proposes one box
        if max_objects or self._reads_frozen:
            return FixedGraph(boxes, boxes)
        # Refining every row would take longer than all the rest, and a tuned network's proposals are good.
        # Half the quota is twice a crowded image's objects: faint ones rank below some false proposals.
        return FixedGraph(boxes, min(max(self.architecture.proposals.fewest, quota // 2), boxes))

    def graph(self, image: Value, size: tuple[int, int] | None = None) -> tuple[Value, Value, Value]:
        backbone, graph, pixels = self.architecture.backbone, image.graph, image
        stride, sides = backbone.strides[0], graph.shape(image.length(1), image.length(0)).cast(np.float32)
        if size is None:  # as `_token_grid` has it
            scale = (sides.ReduceProd().Pow(-0.5) * self.scale.side).Min(
                float(self.architecture.scale.most_enlarged)
            )
            grid = (sides * scale / float(stride)).Round().Max(1.0)
        else:
            grid = graph.constant(np.array(self._token_grid(size), float))
        if size is None or tuple(stride * count for count in self._token_grid(size)) != size:
            shrunk = max(np.divide(size, self._token_grid(size))) / stride if size else _MOST_SHRUNK
            pixels = backbone.resized_graph(image, grid * float(stride), shrunk).Round()
        frozen = [*backbone.graph(pixels, Floats() if size else Bytes())] if self._reads_frozen else []
        boxes, logits, stability, margins, _, *distances = self._candidates_graph(pixels, frozen).values()
        kept, classes, confidence, *_ = self.decision.graph(boxes, logits, stability, margins)
        if self.familiarity:
            kept, classes, confidence = self.familiarity.graph(distances[0], kept, classes, confidence)
        return boxes.Gather(kept, axis=0) * (sides / grid / 2.0).Tile([2]), confidence, classes

    def embed(self, image: np.ndarray, boxes: np.ndarray, options: DetectOptions) -> np.ndarray:
        """Those by which the trees were grown."""

        def describe(pixels: np.ndarray, own: np.ndarray) -> np.ndarray:
            maps = self.maps_of(pixels, options)
            return box_embeddings(maps, own * maps.cells_per_pixel(*pixels.shape[1::-1]), self.gains[0])

        tokens_across = self.scale.side / self.architecture.backbone.strides[0]
        return at_trained_scale(describe, image, boxes, self.trained_side, tokens_across)

    def maps_of(self, image: np.ndarray, options: DetectOptions) -> FeatureMaps:
        """Projected, as training saw its images."""
        height, width = image.shape[:2]
        backbone, scale = self.architecture.backbone, self.scale.of(width, height, self.architecture)
        return self.maps_of_resized(backbone.resize(image, scale), options)

    def maps_of_resized(self, pixels: np.ndarray, options: DetectOptions) -> FeatureMaps:
        return self._project(self.architecture.backbone.feature_maps(pixels, options.store))

    def _token_grid(self, size: tuple[int, int]) -> tuple[int, int]:
        return self.architecture.backbone.token_grid(*size, self.scale.of(*size, self.architecture))

    @cached_property
    def _project(self) -> Callable[[FeatureMaps], FeatureMaps]:
        return projector(self.projections)

    @property
    def _reads_frozen(self) -> bool:
        """Whether detection needs the frozen backbone's maps."""
        return not (self.tuned and self.tuned.stands_alone)

    def _candidates_graph(self, pixels: Value, frozen: Sequence[Value]) -> dict[str, Value]:
        """From pixels and the backbone's maps to what `Decision.graph` takes, and what follows that."""
        maps = [pca.graph(each).cast(np.float32) for pca, each in zip(self.projections, frozen, strict=False)]
        tokens, cells, *last = self.tuned.graph(pixels, maps) if self.tuned else maps
        boxes, logits, stability = (self.tuned or self).head.graph(tokens, cells, pixels, self.gains)
        margins, moves = margins_graph(
            self.architecture.dpm, [entry.tree for entry in self.classes], tokens, cells, boxes
        )
        found = {"boxes": boxes, "logits": logits, "stability": stability, "margins": margins, "moves": moves}
        if not self.familiarity:
            return found
        if channels := self.architecture.backbone.semantic_channels:
            looks = descriptors_graph(frozen[0].part(-channels, None).cast(np.float32), boxes / 2.0, channels)
        else:
            looks = descriptors_graph(last[0], boxes / (2.0 * LAST.zoom), LAST.channels)
        return found | {"distances": self.familiarity.distances(looks)}

    @cached_property
    def _sessions(self) -> tuple[Session, Session]:
        """The graph runs in pieces, so that all models share the backbone and its cache."""
        graph = Graph()
        channels = self.architecture.backbone.channels
        *frozen, pixels = map_inputs(graph, channels) if self._reads_frozen else [pixels_input(graph)]
        return Session(graph, self._candidates_graph(pixels, frozen)), self.decision.session()

    def _scan(
        self, image: np.ndarray, scale: float, options: DetectOptions, node_counts: Sequence[int | None]
    ) -> list[Detections]:
        check_stop()
        height, width = image.shape[:2]
        backbone = self.architecture.backbone
        inputs = {"pixels": backbone.resize(image, scale)}
        if self._reads_frozen:
            inputs = backbone.feature_maps(inputs["pixels"], options.store)._asdict()
        columns, rows = backbone.token_grid(width, height, scale)
        candidates, decide = self._sessions
        with room_for(rows * columns):
            boxes, logits, stability, margins, moves, *distances = candidates(**inputs)
        pixels = boxes * np.tile([width / columns / 2, height / rows / 2], 2)
        results = []
        for count in node_counts:
            kept, classes, confidence, leaders, *_ = decide(
                boxes=boxes,
                logits=logits,
                stability=stability,
                margins=np.ascontiguousarray(margins[:, :, :count]),
            )
            nodes = [
                self.classes[c].tree.node_ids[leader] for c, leader in zip(classes, leaders, strict=True)
            ]
            parts = part_boxes(self.architecture.dpm, pixels[kept], moves[kept, classes])
            results.append(Detections.of(pixels[kept], confidence, classes, nodes, parts, self.class_names))
            if self.familiarity and not options.keep_unfamiliar:
                results[-1] = self.familiarity.lowered(results[-1], distances[0][kept], self.thresholds)
        return results
