"""Precision, recall and average precision: VOC's AP at IoU 0.5, and COCO's AP50:95."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.metrics.matching import IGNORED, MIN_IOU, GroundTruth, Rule, match
from hdpm_core.ops.detections import Detections

COCO_IOUS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = np.linspace(0, 1, 101)
_COCO_MOST_DETECTIONS = 100  # of a class in an image


@dataclass(frozen=True, eq=False)
class PrecisionRecall:
    """One point (m,) per detection, in falling score order."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    positives: int  # boxes to find

    @staticmethod
    def of(scores: np.ndarray, hits: np.ndarray, positives: int) -> "PrecisionRecall":
        """From detections in any order, without the ignored ones. Equal scores keep their order."""
        scores = np.asarray(scores, dtype=float)
        order = np.argsort(-scores, kind="stable")
        found = np.cumsum(np.asarray(hits, dtype=bool)[order])
        precision = found / np.arange(1, len(order) + 1)
        return PrecisionRecall(scores[order], precision, found / max(positives, 1), positives)

    @property
    def ap(self) -> float:
        """All-point average precision, in percent."""
        return 100 * float((self._best_precision_from_here() * np.diff(self.recall, prepend=0)).sum())

    @property
    def ap11(self) -> float:
        """The 11-point average precision of VOC 2007, in percent."""
        return self.interpolated_ap(np.arange(11) / 10)

    def interpolated_ap(self, recalls: np.ndarray) -> float:
        """The mean, in percent, of the best precision at or beyond each of these recalls."""
        first_reached = np.searchsorted(self.recall, recalls)
        return 100 * float(np.append(self._best_precision_from_here(), 0)[first_reached].mean())

    @property
    def f1(self) -> np.ndarray:
        """At each point."""
        return 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)

    @property
    def best_f1_score(self) -> float:
        """The threshold (keep scores at or above it) with the best F1; 0 if there are no detections."""
        if len(self.scores) == 0:
            return 0.0
        f1 = self.f1
        f1[:-1][self.scores[:-1] == self.scores[1:]] = -1  # no threshold cuts between equal scores
        return float(self.scores[f1.argmax()])

    @property
    def outline(self) -> np.ndarray:
        """The corners (k, 2), as recall and precision, of the staircase whose area is `ap`."""
        best = self._best_precision_from_here()
        ends = np.flatnonzero(np.diff(best, append=0))
        recalls = np.repeat(np.append(0, self.recall[ends]), 2)[1:]
        return np.column_stack([recalls, np.append(np.repeat(best[ends], 2), 0)])

    def _best_precision_from_here(self) -> np.ndarray:
        return np.maximum.accumulate(self.precision[::-1])[::-1]


@dataclass(frozen=True, eq=False)
class Matches:
    """What became of the detections (m,) of one class, in falling score order, without the ignored ones."""

    images: np.ndarray  # the index of each one's image
    boxes: np.ndarray
    scores: np.ndarray
    targets: np.ndarray  # the index of the true box hit in that image, or FALSE_POSITIVE
    positives: np.ndarray  # (images,) boxes to find in each

    @staticmethod
    def of(
        detections: Sequence[Detections],
        truths: Sequence[GroundTruth],
        min_iou: float = MIN_IOU,
        rule: Rule = "voc",
    ) -> "Matches":
        """From each image's detections of the class, in any order, and its ground truth."""
        rows = [np.empty((0, 7))]
        for image, (found, truth) in enumerate(zip(detections, truths, strict=True)):
            found = found.best_first()
            targets = match(found.xyxy, truth, min_iou, rule)
            image_rows = np.column_stack([np.full(len(found), image), found.confidence, targets, found.xyxy])
            rows.append(image_rows[targets != IGNORED])
        table = np.concatenate(rows)
        table = table[np.argsort(-table[:, 1], kind="stable")]
        positives = np.array([truth.positives for truth in truths], dtype=int)
        return Matches(table[:, 0].astype(int), table[:, 3:], table[:, 1], table[:, 2].astype(int), positives)

    @property
    def hits(self) -> np.ndarray:
        return self.targets >= 0

    @property
    def curve(self) -> PrecisionRecall:
        return PrecisionRecall.of(self.scores, self.hits, int(self.positives.sum()))


def coco_matches(
    detections: Sequence[Detections], truths: Sequence[GroundTruth], min_iou: float = MIN_IOU
) -> Matches:
    """As in pycocotools, only an image's 100 best detections of the class count. That limit is lifted where
    an image has more objects than that, since no detector could then find them all.
    """
    if max(truth.positives for truth in truths) <= _COCO_MOST_DETECTIONS:
        detections = [found.best_first()[:_COCO_MOST_DETECTIONS] for found in detections]
    return Matches.of(detections, truths, min_iou, "coco")


def coco_aps(detections: Sequence[Detections], truths: Sequence[GroundTruth]) -> np.ndarray:
    """One class's 101-point AP at each of COCO_IOUS, in percent. Their mean is its AP50:95."""
    curves = (coco_matches(detections, truths, iou).curve for iou in COCO_IOUS)
    return np.array([curve.interpolated_ap(COCO_RECALLS) for curve in curves])
