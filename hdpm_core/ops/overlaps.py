"""Comparing each box in a graph with the others: the IoUs of pairs, and NMS. Values are (n, classes)."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from hdpm_core.base.fixed_graph import MOST_SORTED, FixedGraph
from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import iou_graph
from hdpm_core.ops.nms import nms_graph

_BOXES_AT_ONCE = 256  # against all others
_CLASSES_AT_ONCE = 16
# Where shapes are fixed. With these, over 99% of real proposals are those of greedy NMS.
_NMS_ROUNDS, _NMS_PASSES, _FEWEST_ENTRANTS = 6, 4, 200


class Pairs(ABC):
    """Ordered pairs of boxes, a box with itself too. What they give for each pair broadcasts together."""

    boxes: Value
    ious: Value

    @abstractmethod
    def first(self, values: Value) -> Value:
        """For each pair, the values of its first box."""

    @abstractmethod
    def second(self, values: Value) -> Value: ...

    @abstractmethod
    def greatest(self, values: Value, paired: Callable[[Value], Value]) -> Value:
        """For each box and class: the most of `paired(values)`, and of 0, over the pairs that it begins."""

    @abstractmethod
    def survivors(self, scores: Value, iou: float, lowest_score: float) -> Value:
        """1 for what scores above the lowest and survives NMS within its class, and otherwise 0."""


def pairs_of(boxes: Value) -> Pairs:
    return _Overlapping(boxes) if boxes.graph.max_boxes is None else _All(boxes)


def fixed_nms_graph(boxes: Value, scores: Value, iou: float, nothing: float) -> tuple[Value, Value]:
    """The best `max_boxes` survivors' scores (k,) and indices (k,). A row that is left over scores `nothing`.

    There are too many boxes (n, 4) to compare all pairs. So each pass takes the earliest of those that no
    refined survivor so far suppresses, with the survivors, and compares these.
    """
    graph = boxes.graph
    assert isinstance(graph, FixedGraph)
    count = graph.max_boxes
    room = scores.Shape().Min(max(min(2 * count, MOST_SORTED), count, _FEWEST_ENTRANTS))
    earliness = graph.node("Range", scores.length(0).cast(np.float32), 0.0, -1.0)
    open_scores = scores
    for _ in range(_NMS_PASSES):
        entrants = open_scores.Greater(nothing).Where(earliness, 0.0).TopK(room, outputs=2)[1]
        entered = open_scores.Gather(entrants).Unsqueeze([1])
        survives = _All(boxes.Gather(entrants, axis=0)).survivors(entered, iou, nothing).Greater(0.5)
        best, places = survives.Where(entered, nothing).Squeeze([1]).TopK([count], outputs=2)
        kept = entrants.Gather(places)
        leaders = boxes.Gather(kept.part(0, graph.refined), axis=0)
        overlaps = iou_graph(leaders, boxes).Greater(iou).cast(np.float32)
        beaten = overlaps * best.part(0, graph.refined).Unsqueeze([1]).Greater(scores).cast(np.float32)
        open_scores = beaten.ReduceMax([0], keepdims=0).Greater(0.5).Where(nothing, scores)
    return best, kept


class _Overlapping(Pairs):
    """A list of those that overlap, so that the memory follows their number and not its square."""

    def __init__(self, boxes: Value) -> None:
        graph = boxes.graph
        numbers = graph.node("Range", 0, boxes.length(0), 1).cast(np.float32).Unsqueeze([1])

        def pairs(batch: Value) -> list[Value]:
            ious = iou_graph(batch.part(1, None), boxes)
            places = ious.Greater(0.0).NonZero()
            first = batch.Gather(0, axis=1).Gather(places.Gather(0))
            return [first, places.Gather(1).cast(np.float32), ious.GatherND(places.Transpose())]

        first, second, ious = graph.in_batches(numbers.Concat(boxes, axis=1), _BOXES_AT_ONCE, pairs)
        self.boxes, self.ious = boxes, ious.Unsqueeze([1])
        self._first, self._second = first.cast(np.int64), second.cast(np.int64)

    def first(self, values: Value) -> Value:
        return values.Gather(self._first, axis=0)

    def second(self, values: Value) -> Value:
        return values.Gather(self._second, axis=0)

    def greatest(self, values: Value, paired: Callable[[Value], Value]) -> Value:
        def of_classes(batch: Value) -> list[Value]:
            by_pair = paired(by_box := batch.Transpose())
            rows = self._first.Unsqueeze([1]).Expand(by_pair.Shape())
            return [
                by_box.Shape().ConstantOfShape().ScatterElements(rows, by_pair, reduction="max").Transpose()
            ]

        return values.graph.in_batches(values.Transpose(), _CLASSES_AT_ONCE, of_classes)[0].Transpose()

    def survivors(self, scores: Value, iou: float, lowest_score: float) -> Value:
        rows, classes = nms_graph(self.boxes, scores.Transpose(), iou, scores.Shape(end=1), lowest_score)
        places = rows * scores.length(1) + classes
        ones = scores.graph.constant(1.0).Expand(places.Shape())
        return (scores.Reshape([-1]) * 0.0).ScatterElements(places, ones).Reshape(scores.Shape())


class _All(Pairs):
    """A matrix of every pair (classes, first, second), whose shape is fixed."""

    def __init__(self, boxes: Value) -> None:
        self.boxes, self.ious = boxes, iou_graph(boxes, boxes).Unsqueeze([0])

    def first(self, values: Value) -> Value:
        return values.Transpose().Unsqueeze([2])

    def second(self, values: Value) -> Value:
        return values.Transpose().Unsqueeze([1])

    def greatest(self, values: Value, paired: Callable[[Value], Value]) -> Value:
        return paired(values).ReduceMax([2], keepdims=0).Transpose()

    def survivors(self, scores: Value, iou: float, lowest_score: float) -> Value:
        """Cluster-NMS: a box survives unless a better survivor of the last round overlaps it.

        It is greedy NMS wherever no chain of boxes, each overlapping the next, is longer than the rounds.
        """
        count = scores.Shape(end=1)
        # Ranks, since 16-bit scores tie, and two boxes that tie would both survive.
        order = scores.TopK(count, axis=0, outputs=2)[1].cast(np.float32)
        ranks = order.TopK(count, axis=0, largest=0, outputs=2)[1].cast(np.float32)
        beaten = self.first(ranks).Greater(self.second(ranks)).cast(np.float32)
        beaten *= self.ious.Greater(iou).cast(np.float32)
        alive = entered = scores.Greater(lowest_score).cast(np.float32)
        for _ in range(_NMS_ROUNDS):
            alive = entered * (1.0 - self.greatest(alive, lambda survivors: beaten * self.second(survivors)))
        return alive
