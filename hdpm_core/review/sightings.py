"""One class's evidence about an image, lined up with the image's labels as they stand now."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box, overlap, overlaps
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.hierarchy.tree import Tree
from hdpm_core.review.evidence import ClassEvidence
from hdpm_core.review.odds import Odds

_LEAST_OVERLAP = 0.1  # at which a label may have been meant for a detected object
_APART = 0.4  # below this overlap, a label that holds an object itself is the detection's neighbour
_MOVED = 0.1  # a new box that overlaps a vanished one this much is its correction


@dataclass(frozen=True)
class Find:
    """A detection."""

    box: Box
    log_odds: float  # that it is an object of the class
    node: int


@dataclass(frozen=True)
class Measure:
    """What is known of a label that is still as it was."""

    row: np.void  # LABEL
    emptiness: float  # the log likelihood ratio of background to an object of the class


@dataclass(frozen=True)
class Sighting:
    class_name: str
    odds: Odds
    labels: list[Label]  # the usable ones of the class
    measures: dict[str, Measure]  # by label key
    partners: dict[str, Find]  # by label key: the detection that the label seems meant for
    strays: list[Find]  # the other detections, but for those on a box that the user has taken away
    others: set[Box]  # the boxes of other classes that were there when the image was examined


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
            Box(*row["box"].tolist()): Measure(row, float(emptiness))
            for row, emptiness in zip(evidence.labels[own], odds.emptiness[own], strict=True)
        }
        finds = [
            Find(Box(*row["box"].tolist()), float(log_odds), int(row["node"]))
            for row, log_odds in zip(evidence.detections[detected], odds.of_objects[detected], strict=True)
        ]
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
        others = {Box(*box) for box in evidence.others["box"][other].tolist()}
        return Sighting(self._name, odds, labels, measures, partners, strays, others)


def _partners(labels: list[Label], measures: dict[str, Measure], finds: list[Find]) -> dict[str, Find]:
    """One to one, the surest and closest pairs first."""
    if not labels or not finds:
        return {}
    closeness = overlaps(np.array([label.box for label in labels]), np.array([find.box for find in finds]))
    holds_object = np.array(
        [label.key in measures and measures[label.key].emptiness < -4 for label in labels]
    )
    rows, columns = np.nonzero(closeness >= np.where(holds_object, _APART, _LEAST_OVERLAP)[:, None])
    sureness = np.exp(-np.logaddexp(0, [-find.log_odds for find in finds]))
    partners: dict[str, Find] = {}
    taken = set()
    for pair in np.argsort(-(closeness[rows, columns] ** 2) * sureness[columns], kind="stable"):
        key, column = labels[rows[pair]].key, columns[pair]
        if key not in partners and column not in taken:
            partners[key] = finds[column]
            taken.add(column)
    return partners
