"""The two-stage detector's last step, as ONNX: calibration, the competition between classes, and NMS."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.ops.nms import nms_graph
from hdpm_core.two_stage.architecture import DecisionSpec

Column = TypeVar("Column", Value, np.ndarray)

_PAIRS_AT_ONCE = 256  # boxes, against all others
_MOST_NESTED = 15  # classes that one object may have at once


class Term(IntEnum):
    """What the log odds of a detection are a weighted sum of."""

    LOGIT = 0  # the box head's
    STABILITY = 1
    ROOT = 2  # its margin
    LEAD = 3  # the leading leaf's margin, less the share of it that repeats the root's
    CROWDING = 4  # the greatest IoU with a better candidate of the class, times that one's probability


class Decided(NamedTuple, Generic[Column]):
    """The detections in an image, best first."""

    rows: Column  # of the candidates
    classes: Column
    confidence: Column
    nodes: Column  # the leading one's place in its tree
    terms: Column  # (n, len(Term))
    log_odds: Column
    penalty: Column  # the confidence over the probability: 1, unless it was suppressed


@dataclass(frozen=True, eq=False)
class Decision:
    """How candidates become detections."""

    spec: DecisionSpec
    slopes: np.ndarray  # for each `Term`
    intercepts: np.ndarray  # (classes, most nodes) by the leading node
    rivals: np.ndarray  # (classes, classes) bool: no training object had both
    nms_iou: float

    def graph(self, boxes: Value, logits: Value, stability: Value, margins: Value) -> Decided[Value]:
        """`margins` are (n, classes, nodes), the root's first."""
        class_count, node_count = self.intercepts.shape
        nodes, lead = _leaders_graph(self.spec, margins)
        terms = [logits, stability.Unsqueeze([1]).Expand(logits.Shape()), margins.Gather(0, axis=2), lead]
        alone = boxes.graph.constant(self.intercepts.ravel()).Gather(
            nodes + node_count * np.arange(class_count)
        )
        for term, slope in zip(terms, self.slopes, strict=False):
            alone += term * slope

        # Only boxes that overlap matter to each other, so the memory follows their number and not its square.
        (first, second, ious), nothing = _overlaps_graph(boxes), alone * 0.0

        def greatest(values: Value, by_box: Value) -> Value:
            """From (pairs, classes) to (n, classes)."""
            return nothing.ScatterElements(
                by_box.Unsqueeze([1]).Expand(values.Shape()), values, reduction="max"
            )

        others = alone.Gather(second, axis=0)
        better = others.Greater(alone.Gather(first, axis=0)).cast(np.float32)
        terms.append(greatest(better * ious * alone.Sigmoid().Gather(second, axis=0), first))
        log_odds = alone + terms[-1] * self.slopes[Term.CROWDING]
        scores = log_odds.Sigmoid()

        same_object = ious.Greater(self.nms_iou).Squeeze([1])
        best_here = greatest(scores.Gather(second.Compress(same_object), axis=0), first.Compress(same_object))
        # A class's best rival is among the few best classes, since few are not its rivals.
        nested = min(int((~self.rivals).sum(axis=1).max()), _MOST_NESTED)
        best, names = best_here.TopK([min(nested + 1, class_count)], outputs=2)
        rivals = boxes.graph.constant(self.rivals.T).Gather(names, axis=0).cast(np.float32)
        best_rival = (best.Unsqueeze([2]) * rivals).ReduceMax([1], keepdims=0)
        penalty = best_rival.Greater(scores).Where(self.spec.suppressed, 1.0)

        rows, classes = nms_graph(
            boxes,
            (scores * penalty).Transpose(),
            self.nms_iou,
            boxes.Shape(end=1),
            self.spec.lowest_confidence,
        )
        survivors, penalty = rows * class_count + classes, penalty.Reshape([-1])
        penalty = (penalty * self.spec.suppressed).ScatterElements(survivors, penalty.Gather(survivors))

        confidence = scores.Reshape([-1]) * penalty
        count = confidence.Greater(self.spec.lowest_confidence).cast(np.int64).ReduceSum()
        confidence, kept = confidence.TopK(count, outputs=2)
        stacked = boxes.graph.node("Concat", *(term.Reshape([-1, 1]) for term in terms), axis=1)
        return Decided(
            kept / class_count,
            kept.Mod(class_count),
            confidence,
            nodes.Reshape([-1]).Gather(kept),
            stacked.Gather(kept, axis=0),
            log_odds.Reshape([-1]).Gather(kept),
            penalty.Gather(kept),
        )

    def session(self) -> Session:
        """It gives the fields of `Decided`."""
        graph = Graph()
        shapes: dict[str, list[int | str]] = {
            "boxes": ["n", 4],
            "logits": ["n", "classes"],
            "stability": ["n"],
            "margins": ["n", "classes", "nodes"],
        }
        outputs = self.graph(*(graph.input(name, np.float32, shape) for name, shape in shapes.items()))
        return Session(graph, outputs._asdict())

    def leaders(self, margins: np.ndarray) -> list[np.ndarray]:
        """From one tree's margins (n, nodes): the node that speaks for each box, and its `Term.LEAD`."""
        return _leaders_session(self.spec)(margins=np.ascontiguousarray(margins))


def _overlaps_graph(boxes: Value) -> tuple[Value, Value, Value]:
    """Each ordered pair that overlaps, a box with itself too: two indices (pairs,) and IoUs (pairs, 1)."""
    graph = boxes.graph
    numbers = graph.node("Range", 0, boxes.length(0), 1).cast(np.float32).Unsqueeze([1])

    def pairs(batch: Value) -> list[Value]:
        ious = iou_graph(batch.part(1, None), boxes)
        places = ious.NonZero()
        first = batch.Gather(0, axis=1).Gather(places.Gather(0))
        return [first, places.Gather(1).cast(np.float32), ious.GatherND(places.Transpose())]

    first, second, ious = graph.in_batches(numbers.Concat(boxes, axis=1), _PAIRS_AT_ONCE, pairs)
    return first.cast(np.int64), second.cast(np.int64), ious.Unsqueeze([1])


@cache
def _leaders_session(spec: DecisionSpec) -> Session:
    graph = Graph()
    nodes, lead = _leaders_graph(spec, graph.input("margins", np.float32, ["n", "count"]))
    return Session(graph, {"nodes": nodes, "lead": lead})


def _leaders_graph(spec: DecisionSpec, margins: Value) -> tuple[Value, Value]:
    root = margins.part(0, 1)
    nodes = (root - spec.root_handicap).Concat(margins.part(1, None), axis=-1).ArgMax(axis=-1)
    lead = nodes.Greater(0).Where(margins.GatherElements(nodes, axis=-1) - root * spec.repeated, 0.0)
    return nodes.Squeeze([-1]), lead.Squeeze([-1])
