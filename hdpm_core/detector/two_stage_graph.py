"""The two-stage detector as ONNX: maps → candidate boxes → the trees' margins → calibration → NMS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.features.onnx_graph import Graph, Session, Value
from hdpm_core.features.projection import CHANNELS
from hdpm_core.head.blocks import Parameters
from hdpm_core.head.box_refiner import refined_graph
from hdpm_core.head.proposal_network import iou_graph, outputs_graph, proposals_graph

FEWEST_CANDIDATES, MOST_CANDIDATES = 40, 600
_LOWEST_CONFIDENCE = 0.001
# What is left of a class that loses its box to a rival. It is under every trained threshold, and still ranks.
OUTVOTED = 0.1


@dataclass(frozen=True, eq=False)
class BoxHead:
    proposals: Parameters
    refiner: Parameters
    density: float  # how many candidates to keep for each token of an image

    def graph(self, tokens: Value, cells: Value, gains: Sequence[np.ndarray]) -> tuple[Value, Value, Value]:
        """From projected bytes (as floats) to the fields of `Candidates`."""
        count = (tokens.length(0) * tokens.length(1)).cast(np.float32) * self.density
        most = count.Clip(float(FEWEST_CANDIDATES), float(MOST_CANDIDATES)).cast(np.int64).Unsqueeze([0])
        tokens, cells = tokens * gains[0], cells * gains[1]
        proposed, logits = proposals_graph(outputs_graph(self.proposals, tokens, cells), most)
        boxes = refined_graph(self.refiner, tokens, cells, proposed)
        ious = iou_graph(boxes, proposed)
        return boxes, logits, (ious * ious.EyeLike()).ReduceSum([1], keepdims=0)

    def session(self, gains: Sequence[np.ndarray]) -> Session:
        graph = Graph()
        maps = (each.cast(np.float32) for each in map_inputs(graph, CHANNELS))
        outputs = self.graph(next(maps), next(maps), gains)
        return Session(graph, dict(zip(("boxes", "logits", "steadiness"), outputs, strict=True)))


@dataclass(frozen=True, eq=False)
class Decision:
    """How candidates become detections."""

    slopes: np.ndarray  # (3,) of the head's logit, the tree's margin and the box's steadiness
    intercepts: np.ndarray  # (classes,)
    rivals: np.ndarray  # (classes, classes) bool: no training object had both
    nms_iou: float

    def graph(
        self, boxes: Value, logits: Value, steadiness: Value, margins: Value
    ) -> tuple[Value, Value, Value]:
        """From margins (n, classes, nodes): each detection's candidate, class and confidence, best first."""
        tree = (margins.Gather(0, axis=2) + margins.ReduceMax([2], keepdims=0)) / 2.0
        evidence = (
            logits * self.slopes[0] + tree * self.slopes[1] + steadiness.Unsqueeze([1]) * self.slopes[2]
        )
        scores = (evidence + self.intercepts).Sigmoid()

        same_object = iou_graph(boxes, boxes).Greater(self.nms_iou).cast(np.float32)
        best_here = (same_object.Unsqueeze([2]) * scores).ReduceMax([1])
        best_rival = (best_here * self.rivals.astype(np.float32)).ReduceMax([2], keepdims=0)
        scores = best_rival.Greater(scores).Where(scores * OUTVOTED, scores)

        kept = boxes.Unsqueeze([0]).NonMaxSuppression(
            scores.Transpose().Unsqueeze([0]), MOST_CANDIDATES, self.nms_iou, _LOWEST_CONFIDENCE
        )
        classes, rows = kept.Gather(1, axis=1), kept.Gather(2, axis=1)
        confidence = scores.Reshape([-1]).Gather(rows * len(self.intercepts) + classes)
        confidence, order = confidence.TopK(confidence.Shape(), outputs=2)
        return rows.Gather(order), classes.Gather(order), confidence

    def session(self) -> Session:
        graph = Graph()
        shapes: dict[str, list[int | str]] = {
            "boxes": ["n", 4],
            "logits": ["n", "classes"],
            "steadiness": ["n"],
            "margins": ["n", "classes", "nodes"],
        }
        outputs = self.graph(*(graph.input(name, np.float32, shape) for name, shape in shapes.items()))
        return Session(graph, dict(zip(("rows", "classes", "confidence"), outputs, strict=True)))


def map_inputs(graph: Graph, widths: Sequence[int]) -> tuple[Value, Value]:
    """Named as the fields of `FeatureMaps`."""
    return (
        graph.input("tokens", np.int8, ["rows", "columns", widths[0]]),
        graph.input("cells", np.int8, ["fine_rows", "fine_columns", widths[1]]),
    )
