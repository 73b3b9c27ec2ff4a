"""The two-stage detector's last step, as ONNX: calibration, the competition between classes, and NMS."""

from dataclasses import dataclass

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.ops.nms import nms_graph

_MOST_OF_A_CLASS = 1000
_LOWEST_CONFIDENCE = 0.001
# What is left of a class that loses its box to a rival. It is under every trained threshold, and still ranks.
OUTVOTED = 0.1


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

        rows, classes = nms_graph(
            boxes, scores.Transpose(), self.nms_iou, _MOST_OF_A_CLASS, _LOWEST_CONFIDENCE
        )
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
