"""One class's evidence about an image, lined up with the image's labels as they stand now."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box, overlap
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.hierarchy.tree import Tree
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_ioa, box_iou
from hdpm_core.review.evidence import ClassEvidence
from hdpm_core.review.odds import Odds, misplacement, omission, probability

_LEAST_OVERLAP = 0.1  # at which a label may have been meant for a detected object
_APART = 0.4  # below this overlap, a detection is not of a box that the user has taken away
_MOVED = 0.1  # a new box that overlaps a vanished one this much is its correction


@dataclass(frozen=True)
class Find:
    """A detection, or the box of another class."""

    box: Box
    log_odds: float  # that it is an object of the class
    node: int


@dataclass(frozen=True)
class Measure:
    """What is known of a label that is still as it was."""

    row: np.void  # LABEL
    emptiness: float  # the log likelihood ratio of background to an object of the class
    slack: float  # above 1 where the detector fits boxes of this shape worse than usual


@dataclass(frozen=True)
class Sighting:
    class_name: str
    odds: Odds
    labels: list[Label]  # the usable ones of the class
    measures: dict[str, Measure]  # by label key
    partners: dict[str, Find]  # by label key: the detection that the label seems meant for
    strays: list[Find]  # the other detections, but for those on a box that the user has taken away
    others: dict[Box, Find]  # the boxes of other classes that were there when the image was examined


class Witness:
    def __init__(self, tree: Tree, evidence: ClassEvidence) -> None:
        self._name, self._evidence, self._odds = tree.class_name, evidence, Odds(evidence)
        self._numbers = {image: number for number, image in enumerate(evidence.images)}
        self._starts = [
            np.searchsorted(rows["image"], np.arange(len(evidence.images) + 1))
            for rows in (evidence.labels, evidence.detections, evidence.others)
        ]
        self._trained: dict[str, set[Box]] = defaultdict(set)
        for sample in tree.samples:
            self._trained[sample.image].add(sample.box)

    def sighting(self, record: ImageRecord) -> Sighting | None:
        """None for an image that was not examined, or whose file has changed since."""
        if (number := self._numbers.get((record.name, record.fingerprint))) is None:
            return None
        evidence, odds = self._evidence, self._odds
        own, detected, other = (slice(*starts[number : number + 2]) for starts in self._starts)
        measured = {
            Box(*row["box"].tolist()): Measure(row, float(emptiness), float(slack))
            for row, emptiness, slack in zip(
                evidence.labels[own], odds.emptiness[own], odds.slack[own], strict=True
            )
        }
        finds = _finds(evidence.detections[detected], odds.of_objects[detected])
        labels = [label for label in record.labels if label.class_name == self._name and label.usable]

        # Edits between the training and the examination count as much as later ones.
        trained, present = self._trained.get(record.name, set()), {label.box for label in labels}
        for box in set(measured) - trained:
            if any(overlap(box, former) >= _MOVED for former in trained - set(measured)):
                del measured[box]
        gone = (trained | set(measured)) - present
        measures = {label.key: measured[label.box] for label in labels if label.box in measured}
        partners = _partners(labels, measures, finds)
        strays = [
            find
            for find in finds
            if find not in partners.values() and all(overlap(find.box, box) < _APART for box in gone)
        ]
        others = {find.box: find for find in _finds(evidence.others[other], odds.likeness[other])}
        return Sighting(self._name, odds, labels, measures, partners, strays, others)


def shared_most(box: Box, labels: list[Label]) -> float:
    """The greatest share of the box that lies in one of the labels, or of a label that lies in the box."""
    boxes, own = np.array([label.box for label in labels]).reshape(-1, 4), np.array([box])
    return float(max(box_ioa(own, boxes).max(initial=0), box_ioa(boxes, own).max(initial=0)))


def _finds(rows: np.ndarray, log_odds: np.ndarray) -> list[Find]:
    fields = zip(rows["box"].tolist(), log_odds.tolist(), rows["node"].tolist(), strict=True)
    return [Find(Box(*box), odds, node) for box, odds, node in fields]


def _partners(labels: list[Label], measures: dict[str, Measure], finds: list[Find]) -> dict[str, Find]:
    """One to one, the surest and closest pairs first."""
    if not labels or not finds:
        return {}
    fits = box_iou(np.array([label.box for label in labels]), np.array([find.box for find in finds]))
    rows, columns = np.nonzero(fits >= _LEAST_OVERLAP)
    sureness = np.array([probability(find.log_odds) for find in finds])
    partners: dict[str, Find] = {}
    taken = set()
    for pair in np.argsort(-(fits[rows, columns] ** 2) * sureness[columns], kind="stable"):
        label, column, fit = labels[rows[pair]], columns[pair], fits[rows[pair], columns[pair]]
        if label.key in partners or column in taken:
            continue
        # A label that holds an object itself may be only the neighbour of one that has no box.
        measure = measures.get(label.key)
        emptiness, slack = (measure.emptiness, measure.slack) if measure else (-np.inf, 1)
        shared = shared_most(finds[column].box, [label])
        if fit * slack >= MIN_IOU or misplacement(fit, emptiness) > omission(shared):
            partners[label.key] = finds[column]
            taken.add(column)
    return partners
