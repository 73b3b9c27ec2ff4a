"""The two-stage detector's last step, as ONNX: calibration, the competition between classes, and NMS."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.ops.nms import nms_graph

Column = TypeVar("Column", Value, np.ndarray)

_MOST_OF_A_CLASS = 1000
_LOWEST_CONFIDENCE = 0.001
# What is left of a score that loses its box to a rival class, or to a better box of its own. It is under
# every trained threshold, and still ranks.
OUTVOTED = 0.1
# A leaf has never seen most of its class, so it speaks for a box unless the root is this much surer.
_ROOT_HANDICAP = 1.5
_REPEATED = 0.5  # the share of the root's margin that a leaf's merely repeats


class Sign(IntEnum):
    """What the log odds of a detection are a weighted sum of."""

    LOGIT = 0  # the box head's
    STEADINESS = 1
    ROOT = 2  # its margin
    LEAD = 3  # the leading leaf's margin, less the share of it that repeats the root's
    CROWDING = 4  # the greatest IoU with a better candidate of the class, times that one's probability


class Decided(NamedTuple, Generic[Column]):
    """The detections in an image, best first."""

    rows: Column  # of the candidates
    classes: Column
    confidence: Column
    nodes: Column  # the leading one's place in its tree
    signs: Column  # (n, len(Sign))
    log_odds: Column
    standing: Column  # the confidence over the probability: 1, unless it was outvoted


@dataclass(frozen=True, eq=False)
class Decision:
    """How candidates become detections."""

    slopes: np.ndarray  # for each `Sign`
    intercepts: np.ndarray  # (classes, most nodes) by the leading node
    rivals: np.ndarray  # (classes, classes) bool: no training object had both
    nms_iou: float

    def graph(self, boxes: Value, logits: Value, steadiness: Value, margins: Value) -> Decided[Value]:
        """`margins` are (n, classes, nodes), the root's first."""
        class_count, node_count = self.intercepts.shape
        nodes, lead = _leaders_graph(margins)
        signs = [logits, steadiness.Unsqueeze([1]).Expand(logits.Shape()), margins.Gather(0, axis=2), lead]
        alone = boxes.graph.constant(self.intercepts.ravel()).Gather(
            nodes + node_count * np.arange(class_count)
        )
        for sign, slope in zip(signs, self.slopes, strict=False):
            alone += sign * slope

        # Classes lead in all that compares candidates, so that the inner loops are long.
        ious, by_class = iou_graph(boxes, boxes), alone.Transpose().Unsqueeze([1])
        better = by_class.Greater(by_class.Transpose(perm=[0, 2, 1])).cast(np.float32)
        signs.append((better * ious * by_class.Sigmoid()).ReduceMax([2], keepdims=0).Transpose())
        log_odds = alone + signs[-1] * self.slopes[Sign.CROWDING]
        scores = log_odds.Sigmoid()

        same_object = ious.Greater(self.nms_iou).cast(np.float32)
        best_here = (same_object * scores.Transpose().Unsqueeze([1])).ReduceMax([2]).Transpose(perm=[1, 2, 0])
        best_rival = (best_here * self.rivals.astype(np.float32)).ReduceMax([2], keepdims=0)
        standing = best_rival.Greater(scores).Where(OUTVOTED, 1.0)

        rows, classes = nms_graph(
            boxes, (scores * standing).Transpose(), self.nms_iou, _MOST_OF_A_CLASS, _LOWEST_CONFIDENCE
        )
        survivors, standing = rows * class_count + classes, standing.Reshape([-1])
        standing = (standing * OUTVOTED).ScatterElements(survivors, standing.Gather(survivors))

        confidence = scores.Reshape([-1]) * standing
        count = confidence.Greater(_LOWEST_CONFIDENCE).cast(np.int64).ReduceSum()
        confidence, kept = confidence.TopK(count, outputs=2)
        stacked = boxes.graph.node("Concat", *(each.Reshape([-1, 1]) for each in signs), axis=1)
        return Decided(
            kept / class_count,
            kept.Mod(class_count),
            confidence,
            nodes.Reshape([-1]).Gather(kept),
            stacked.Gather(kept, axis=0),
            log_odds.Reshape([-1]).Gather(kept),
            standing.Gather(kept),
        )

    def session(self) -> Session:
        """It gives the fields of `Decided`."""
        graph = Graph()
        shapes: dict[str, list[int | str]] = {
            "boxes": ["n", 4],
            "logits": ["n", "classes"],
            "steadiness": ["n"],
            "margins": ["n", "classes", "nodes"],
        }
        outputs = self.graph(*(graph.input(name, np.float32, shape) for name, shape in shapes.items()))
        return Session(graph, outputs._asdict())


def leaders(margins: np.ndarray) -> list[np.ndarray]:
    """From one tree's margins (n, nodes): the node that speaks for each box, and its `Sign.LEAD`."""
    return _leaders_session()(margins=np.ascontiguousarray(margins))


@cache
def _leaders_session() -> Session:
    graph = Graph()
    nodes, lead = _leaders_graph(graph.input("margins", np.float32, ["n", "count"]))
    return Session(graph, {"nodes": nodes, "lead": lead})


def _leaders_graph(margins: Value) -> tuple[Value, Value]:
    root = margins.part(0, 1)
    nodes = (root - _ROOT_HANDICAP).Concat(margins.part(1, None), axis=-1).ArgMax(axis=-1)
    lead = nodes.Greater(0).Where(margins.GatherElements(nodes, axis=-1) - root * _REPEATED, 0.0)
    return nodes.Squeeze([-1]), lead.Squeeze([-1])
