"""One class's out-of-fold predictions for an image, matched to the image's labels as they stand now.

Unlike the matching for AP, it pairs at a low IoU too, since a badly placed label is what is looked for.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.model.tree import Tree
from hdpm_core.ops.boxes import box_ioa, box_iou
from hdpm_core.review.issue_scores import IssueScores, misplacement, omission, probability
from hdpm_core.review.out_of_fold import OutOfFoldPredictions

_LEAST_IOU = 0.1  # at which a label may have been meant for a detected object
_APART_IOU = 0.4  # below it, a detection is not of a box that the user has taken away
_MOVED_IOU = 0.1  # from it, a new box is the correction of one that has vanished


@dataclass(frozen=True)
class ImageMatches:
    """The numbers in it are rows of `predictions`, and of the arrays in `scores` that go with them."""

    class_name: str
    node_ids: tuple[str, ...]  # what the field "node" of those rows indexes
    predictions: OutOfFoldPredictions
    scores: IssueScores
    labels: list[Label]  # the usable ones of the class
    scored: dict[str, int]  # by label key, into `labels`: those that are still as they were scored
    matched: dict[str, int]  # by label key, into `detections`: the one that the label seems meant for
    unmatched: list[int]  # the other detections, but for those on a box that the user has taken away
    others: dict[Box, int]  # into `others`: the boxes of other classes that the image had then


class LabelMatcher:
    def __init__(self, tree: Tree, predictions: OutOfFoldPredictions) -> None:
        self._tree, self._predictions, self._scores = tree, predictions, IssueScores(predictions)
        self._numbers = {image: number for number, image in enumerate(predictions.images)}
        self._tables = predictions.labels, predictions.detections, predictions.others
        self._starts = [np.searchsorted(t["image"], range(len(predictions.images) + 1)) for t in self._tables]
        self._trained: dict[str, set[Box]] = defaultdict(set)
        for sample in tree.samples:
            self._trained[sample.image].add(sample.box)

    def match(self, record: ImageRecord) -> ImageMatches | None:
        """None for an image that has no predictions, or whose file has changed since."""
        if (number := self._numbers.get((record.name, record.fingerprint))) is None:
            return None
        rows, detected, others = (
            {Box(*table["box"][row].tolist()): row for row in range(*starts[number : number + 2])}
            for table, starts in zip(self._tables, self._starts, strict=True)
        )
        name, node_ids = self._tree.class_name, tuple(self._tree.nodes)
        labels = [label for label in record.labels if label.class_name == name and label.usable]

        # Edits between the training and the predictions count as much as later ones.
        trained = self._trained.get(record.name, set())
        for box in set(rows) - trained:
            if any(iou(box, former) >= _MOVED_IOU for former in trained - set(rows)):
                del rows[box]
        gone = (trained | set(rows)) - {label.box for label in labels}
        scored = {label.key: rows[label.box] for label in labels if label.box in rows}
        matched = self._pair(labels, scored, list(detected.values()))
        unmatched = [
            row
            for box, row in detected.items()
            if row not in matched.values() and all(iou(box, former) < _APART_IOU for former in gone)
        ]
        return ImageMatches(
            name, node_ids, self._predictions, self._scores, labels, scored, matched, unmatched, others
        )

    def _pair(self, labels: list[Label], scored: dict[str, int], detected: list[int]) -> dict[str, int]:
        """One to one, the closest and most confident pairs first."""
        scores, boxes = self._scores, self._predictions.detections["box"][detected]
        ious = box_iou(boxes_of(labels), boxes)
        priority = ious**2 * [probability(each) for each in scores.detection_log_odds[detected]]
        matched: dict[str, int] = {}
        for i, j in sorted(np.argwhere(ious >= _LEAST_IOU).tolist(), key=lambda pair: -priority[*pair]):
            if (label := labels[i]).key in matched or detected[j] in matched.values():
                continue
            # A label that holds an object itself may be only the neighbour of one that has no box.
            row = scored.get(label.key)
            background, slack = (-np.inf, 1) if row is None else (scores.background[row], scores.slack[row])
            if ious[i, j] * slack >= MIN_IOU or (
                misplacement(ious[i, j], background) > omission(mutual_ioa(boxes[j], [label]))
            ):
                matched[label.key] = detected[j]
        return matched


def boxes_of(labels: Iterable[Label]) -> np.ndarray:
    return np.array([label.box for label in labels], float).reshape(-1, 4)


def mutual_ioa(box: np.ndarray, labels: list[Label]) -> float:
    """The greatest share of the box that lies in one of the labels, or of a label that lies in the box."""
    boxes = boxes_of(labels)
    return float(max(box_ioa(box[None], boxes).max(initial=0), box_ioa(boxes, box[None]).max(initial=0)))
