"""What out-of-fold candidates decide: the calibration, which nodes are selected, and the thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdpm_core.base.monitor import check_stop
from hdpm_core.detector.decision import OUTVOTED, Decision
from hdpm_core.head.box_head import Candidates
from hdpm_core.head.views import IGNORE, LabelledViews
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.calibration import logistic_regression
from hdpm_core.metrics.matching import IGNORED, GroundTruth, match
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections

# The slopes and the intercept that suit a typical dataset, and the inverse variances about them.
_USUAL = np.array([1.2, 1.0, 3.0, -1.0])
_PRECISION, _CLASS_PRECISION = np.array([20, 20, 1, 1]), 4.0
_LEAST_SLOPES = np.array([0.4, 0.3, 0.0])
_NMS_IOUS = (0.5, 0.7)
_COINCIDING = 0.02  # of a class's boxes: with more on another's, the two nest. Fewer are mistakes
USUAL_THRESHOLD = 0.4
_USUAL_THRESHOLD_BOXES = 30  # it counts as much as this many boxes

# A detection that counts: its candidate, numbered through all images, and whether it hit.
JUDGED = np.dtype([("candidate", int), ("class", int), ("confidence", float), ("hit", bool)])


def usual_decision(images: Sequence[LabelledViews]) -> Decision:
    """With what the labels say of how objects overlap, and as yet no calibration of its own."""
    count = len(images[0].complete)
    pairs, nearest, totals = [], [], np.zeros(count)
    for image in images:
        classes, boxes = (each[image.classes != IGNORE] for each in (image.classes, image.views[0].boxes))
        ious = box_iou(boxes, boxes) - np.eye(len(boxes))
        nearest.append(ious.max(axis=1, where=classes[:, None] == classes, initial=0))
        pairs.append(classes[np.argwhere(ious > _NMS_IOUS[0])])
        totals += np.bincount(classes, minlength=count)
    coinciding = np.zeros((count, count))
    np.add.at(coinciding, tuple(np.vstack(pairs).T), 1)
    rivals = (coinciding <= _COINCIDING * np.minimum.outer(totals, totals)) & ~np.eye(count, dtype=bool)
    nms_iou = float(np.clip(np.percentile(np.concatenate(nearest), 98) + 0.05, *_NMS_IOUS))
    return Decision(_USUAL[:3], np.full(count, _USUAL[3]), rivals, nms_iou)


class Scoring:
    """`margins` are (candidates, classes, 2): the root's, and the best selected node's."""

    def __init__(self, images: Sequence[LabelledViews], found: Sequence[Candidates]) -> None:
        self._images, self._found = images, found
        self._starts = np.cumsum([0, *(len(own.boxes) for own in found)])
        self._logits = np.vstack([own.logits for own in found])
        self._steadiness = np.concatenate([own.steadiness for own in found])
        self.positives = sum(
            np.bincount(image.classes[image.classes != IGNORE], minlength=len(image.complete))
            * image.complete
            for image in images
        )

    def detect(self, decision: Decision, margins: np.ndarray) -> list[tuple[np.ndarray, Detections]]:
        """For each image, its detections in fine cells, and which candidate each is."""
        decide, results = decision.session(), []
        for start, own in zip(self._starts, self._found, strict=False):
            check_stop()
            kept, classes, confidence = decide(**vars(own), margins=margins[start : start + len(own.boxes)])
            results.append((start + kept, Detections.of(own.boxes[kept], confidence, classes)))
        return results

    def judge(self, decision: Decision, margins: np.ndarray) -> np.ndarray:
        """JUDGED rows."""
        rows: list[tuple[int, int, float, bool]] = []
        for image, (candidates, found) in zip(self._images, self.detect(decision, margins), strict=True):
            for class_id in np.intersect1d(found.class_id, np.flatnonzero(image.complete)):
                own, boxes = found.class_id == class_id, np.isin(image.classes, [class_id, IGNORE])
                ignored = image.classes[boxes] == IGNORE
                truth = GroundTruth(image.views[0].boxes[boxes], ignored, tuple(np.flatnonzero(ignored)))
                targets = match(found.xyxy[own], truth)
                columns = candidates[own], found.class_id[own], found.confidence[own], targets >= 0
                rows += zip(*(column[targets != IGNORED].tolist() for column in columns), strict=True)
        return np.array(rows, JUDGED)

    def calibrated(self, decision: Decision, margins: np.ndarray) -> Decision:
        """Slopes are shared and intercepts held together, so rare classes borrow."""
        judged, count = self.judge(decision, margins), len(decision.intercepts)
        signs = self._signs(judged, margins[judged["candidate"], judged["class"]])
        unopposed = judged["confidence"] > 2 * OUTVOTED * self._confidence(decision, judged, signs)
        design = np.column_stack([signs, np.ones(len(judged)), np.eye(count)[judged["class"]]])[unopposed]
        centre = np.append(_USUAL, np.zeros(count))
        precision, hits = np.append(_PRECISION, np.full(count, _CLASS_PRECISION)), judged["hit"][unopposed]
        slopes = np.maximum(logistic_regression(design, 0.0, hits, centre, precision)[:3], _LEAST_SLOPES)
        rest = logistic_regression(design[:, 3:], design[:, :3] @ slopes, hits, centre[3:], precision[3:])
        return replace(decision, slopes=slopes, intercepts=rest[0] + rest[1:])

    def rescored_ap(
        self, decision: Decision, judged: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> float:
        """The AP of one class's JUDGED rows if their margins (candidates, 2) changed like this."""
        old, new = (
            self._confidence(decision, judged, self._signs(judged, each[judged["candidate"]]))
            for each in (before, after)
        )
        return self.curve(judged, judged["confidence"] * new / old).ap

    def curve(self, judged: np.ndarray, confidence: np.ndarray | None = None) -> PrecisionRecall:
        """Of one class's JUDGED rows."""
        positives = int(np.take(self.positives, judged["class"][0])) if len(judged) else 0
        return PrecisionRecall.of(
            judged["confidence"] if confidence is None else confidence, judged["hit"], positives
        )

    def threshold(self, judged: np.ndarray) -> float:
        """For calibrated scores, F1 peaks at half its best value. That is steadier than the measured peak."""
        curve = self.curve(judged)
        trust = curve.positives / (curve.positives + _USUAL_THRESHOLD_BOXES)
        return float(max(trust * curve.f1.max(initial=0) / 2 + (1 - trust) * USUAL_THRESHOLD, 2 * OUTVOTED))

    def _signs(self, judged: np.ndarray, margins: np.ndarray) -> np.ndarray:
        logits = self._logits[judged["candidate"], judged["class"]]
        tree = (margins[:, 0] + margins.max(axis=1)) / 2
        return np.column_stack([logits, tree, self._steadiness[judged["candidate"]]])

    @staticmethod
    def _confidence(decision: Decision, judged: np.ndarray, signs: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -signs @ decision.slopes - decision.intercepts[judged["class"]]))
