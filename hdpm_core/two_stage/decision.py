"""The two-stage detector's last step, as ONNX: calibration, the competition between classes, and NMS."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hdpm_core.base.fixed_graph import MOST_SORTED
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.overlaps import pairs_of
from hdpm_core.two_stage.architecture import DecisionSpec
from hdpm_core.two_stage.networks.proposal_network import UNUSED

Column = TypeVar("Column", Value, np.ndarray)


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
        alone = boxes.graph.if_refined(alone, logits)  # the proposal network's are log odds already
        if max_boxes := boxes.graph.max_boxes:
            alone = logits.Greater(UNUSED / 2).Where(alone, UNUSED)

        pairs = pairs_of(boxes)

        def crowding(log_odds: Value) -> Value:
            better = pairs.second(log_odds).Greater(pairs.first(log_odds)).cast(np.float32)
            return better * pairs.ious * pairs.second(log_odds.Sigmoid())

        terms.append(pairs.greatest(alone, crowding))
        log_odds = alone + terms[-1] * self.slopes[Term.CROWDING]
        scores = log_odds.Sigmoid()

        same_object = pairs.ious.Greater(self.nms_iou).cast(np.float32)
        best_here = pairs.greatest(scores, lambda by_box: same_object * pairs.second(by_box))
        # A class's best rival is among the few best classes, since few are not its rivals.
        nested = int((~self.rivals).sum(axis=1).max())
        best, names = best_here.TopK([min(nested + 1, class_count)], outputs=2)
        rivals = boxes.graph.constant(self.rivals.T.astype(np.float32)).Gather(names, axis=0)
        best_rival = (best.Unsqueeze([2]) * rivals).ReduceMax([1], keepdims=0)
        penalty = best_rival.Greater(scores).Where(self.spec.suppressed, 1.0)

        survives = pairs.survivors(scores * penalty, self.nms_iou, self.spec.lowest_confidence)
        penalty = (penalty * survives.Max(self.spec.suppressed)).Reshape([-1])

        confidence = scores.Reshape([-1]) * penalty
        reported = confidence.Greater(self.spec.lowest_confidence)
        if max_boxes:
            # Every class of every box, or else all that a box can have unsuppressed.
            count = [min(max_boxes * class_count, max(MOST_SORTED, max_boxes * nested))]
            confidence *= reported.cast(np.float32)
        else:
            count = reported.cast(np.int64).ReduceSum()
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


@cache
def _leaders_session(spec: DecisionSpec) -> Session:
    graph = Graph()
    nodes, lead = _leaders_graph(spec, graph.input("margins", np.float32, ["n", "count"]))
    return Session(graph, {"nodes": nodes, "lead": lead})


def _leaders_graph(spec: DecisionSpec, margins: Value) -> tuple[Value, Value]:
    root = margins.part(0, 1)
    handicaps = margins.graph.constant([spec.root_handicap]).Pad(
        margins.graph.shape(0, margins.length(-1) - 1)
    )
    nodes = (margins - handicaps).ArgMax(axis=-1)
    lead = nodes.Greater(0).Where(margins.GatherElements(nodes, axis=-1) - root * spec.repeated, 0.0)
    return nodes.Squeeze([-1]), lead.Squeeze([-1])
