"""What out-of-fold candidates decide: the calibration of roots and of leaves, and the thresholds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hdpm_core.base.monitor import check_stop
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.matching import FALSE_POSITIVE, IGNORED, GroundTruth, match
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.nesting import nested_classes
from hdpm_core.solvers.logistic import logistic_regression
from hdpm_core.two_stage.data.views import IGNORE, LabelledViews
from hdpm_core.two_stage.decision import OUTVOTED, Decided, Decision, Sign, leaders
from hdpm_core.two_stage.networks.box_head import Candidates
from hdpm_core.two_stage.trees.roi_dpm import ABSENT

# For each `Sign`: the slope that suits a typical dataset, the inverse variance about that, and its bounds.
_USUAL_SLOPES = np.array([1.2, 2.0, 1.5, 0.8, -4.5])
_PRECISIONS = np.array([10.0, 1, 4, 10, 0.5])
_BOUNDS = np.array([[0.4, 0, 0.3, 0, -np.inf], [np.inf, np.inf, np.inf, np.inf, 0]])
_USUAL_INTERCEPT, _INTERCEPT_PRECISION = -0.7, 1.0
_CLASS_PRECISION, _LEAF_PRECISION = 4.0, 8.0  # of an intercept about the common one, and about its class's
# Of its fitted slope. The final box head knows much that the folds' weaker heads needed the root for.
_ROOT_SHARE = 0.5
_FIXED = 1e9  # a precision
_UNSCORED = -1.5  # the root's margin for a candidate that the head all but rules out for the class
_NMS_IOUS = (0.5, 0.7)
_USUAL_THRESHOLD = 0.35
_USUAL_THRESHOLD_BOXES = 30  # it counts as much as this many boxes


class Judged(NamedTuple):
    """Those detections of one class that count, with their candidates numbered through all images."""

    found: Decided[np.ndarray]
    hits: np.ndarray
    positives: int

    def where(self, mask: np.ndarray) -> "Judged":
        return Judged(_select(self.found, mask), self.hits[mask], self.positives)

    def curve(self, change: np.ndarray | float = 0.0) -> PrecisionRecall:
        """If the log odds changed like this, and no box were won or lost by it."""
        confidence = expit(self.found.log_odds.astype(float) + change) * self.found.standing
        return PrecisionRecall.of(confidence, self.hits, self.positives)

    @property
    def threshold(self) -> float:
        """For calibrated scores, F1 peaks at half its best value. That is steadier than the measured peak."""
        trust = self.positives / (self.positives + _USUAL_THRESHOLD_BOXES)
        best = self.curve().f1.max(initial=0)
        return float(max(trust * best / 2 + (1 - trust) * _USUAL_THRESHOLD, 2 * OUTVOTED))


_NONE = np.zeros(0, int)
NOTHING_JUDGED = Judged(Decided(*[_NONE] * len(Decided._fields)), _NONE, 0)  # where no image is held out


def usual_decision(images: Sequence[LabelledViews]) -> Decision:
    """For the roots, with what the labels say of how objects overlap, and as yet no calibration."""
    count = len(images[0].complete)
    labels, nearest = [], []
    for image in images:
        classes, boxes = (each[image.classes != IGNORE] for each in (image.classes, image.views[0].boxes))
        ious = box_iou(boxes, boxes) - np.eye(len(boxes))
        nearest.append(ious.max(axis=1, where=classes[:, None] == classes, initial=0))
        labels.append((classes, boxes))
    rivals = ~nested_classes(labels, count)
    nms_iou = float(np.clip(np.percentile(np.concatenate(nearest), 98) + 0.05, *_NMS_IOUS))
    return Decision(_USUAL_SLOPES, np.full((count, 1), _USUAL_INTERCEPT), rivals, nms_iou)


def with_offsets(decision: Decision, offsets: Sequence[np.ndarray]) -> Decision:
    """A decision for the roots, widened by what each node of each class adds to its root's intercept."""
    most = max(map(len, offsets))
    padded = [np.pad(own, (0, most - len(own))) for own in offsets]
    return replace(decision, intercepts=decision.intercepts + padded)


class Scoring:
    """The candidates of all images. A class's margins are (candidates, nodes), the root's first."""

    def __init__(self, images: Sequence[LabelledViews], found: Sequence[Candidates]) -> None:
        self._images, self._found = images, found
        self._starts = np.cumsum([0, *(len(own.boxes) for own in found)])

    def margins(self, scored: np.ndarray, by_node: Sequence[np.ndarray]) -> np.ndarray:
        """A class's, from those of the `scored` candidates."""
        margins = np.full((self._starts[-1], len(by_node)), ABSENT, np.float32)
        margins[:, 0] = _UNSCORED
        margins[scored] = np.transpose(by_node)
        return margins

    def detect(self, decision: Decision, margins: Sequence[np.ndarray]) -> list[Decided[np.ndarray]]:
        """In each image."""
        decide, results = decision.session(), []
        for start, own in zip(self._starts, self._found, strict=False):
            check_stop()
            stacked = np.full((len(own.boxes), *decision.intercepts.shape), ABSENT, np.float32)
            for class_id, each in enumerate(margins):
                stacked[:, class_id, : each.shape[1]] = each[start : start + len(own.boxes)]
            results.append(Decided(*decide(**vars(own), margins=stacked)))
        return results

    def judge(self, detections: Sequence[Decided[np.ndarray]]) -> list[Judged]:
        """For each class."""
        targets, positives = [], np.zeros(len(self._images[0].complete), int)
        for image, candidates, found in zip(self._images, self._found, detections, strict=True):
            own, ignored = (
                np.where(image.complete[found.classes], FALSE_POSITIVE, IGNORED),
                image.classes == IGNORE,
            )
            counts = np.bincount(image.classes[~ignored], minlength=len(positives))
            for class_id in np.flatnonzero(image.complete & ((counts > 0) | ignored.any())):
                rows, boxes = found.classes == class_id, ignored | (image.classes == class_id)
                crowds = tuple(np.flatnonzero(ignored[boxes]).tolist())
                truth = GroundTruth(image.views[0].boxes[boxes], ignored[boxes], crowds)
                own[rows] = match(candidates.boxes[found.rows[rows]], truth)
            targets.append(own)
            positives += counts * image.complete
        numbered = (
            each._replace(rows=each.rows + start)
            for each, start in zip(detections, self._starts, strict=False)
        )
        found, target = Decided(*map(np.concatenate, zip(*numbered, strict=True))), np.concatenate(targets)
        masks = ((found.classes == class_id) & (target != IGNORED) for class_id in range(len(positives)))
        return [
            Judged(_select(found, mask), target[mask] >= 0, int(count))
            for mask, count in zip(masks, positives, strict=True)
        ]


def calibrated_roots(decision: Decision, judged: Sequence[Judged]) -> Decision:
    """Slopes are shared and intercepts held together, so rare classes borrow.

    Whenever a slope is changed after a fit, the free weights are fitted again around it.
    """
    unopposed, count = [each.where(each.found.standing == 1) for each in judged], len(judged)
    signs, hits = np.vstack([e.found.signs for e in unopposed]), np.concatenate([e.hits for e in unopposed])
    classes = np.concatenate([each.found.classes for each in unopposed])
    design = np.column_stack([signs, np.ones(len(hits)), np.eye(count)[classes]])
    centre = np.concatenate([_USUAL_SLOPES, [_USUAL_INTERCEPT], np.zeros(count)])
    precision = np.concatenate([_PRECISIONS, [_INTERCEPT_PRECISION], np.full(count, _CLASS_PRECISION)])
    slopes = slice(len(Sign))

    weights = logistic_regression(design, 0.0, hits, centre, precision)
    centre[Sign.ROOT], precision[Sign.ROOT] = _ROOT_SHARE * weights[Sign.ROOT], _FIXED
    weights = logistic_regression(design, 0.0, hits, centre, precision)
    centre[slopes], precision[slopes] = weights[slopes].clip(*_BOUNDS), _FIXED
    common, *own = logistic_regression(design, 0.0, hits, centre, precision)[len(Sign) :]
    return replace(decision, slopes=centre[slopes], intercepts=common + np.array(own)[:, None])


def leaf_offsets(decision: Decision, judged: Judged, margins: np.ndarray) -> np.ndarray:
    """What each node adds to its class's intercept where it leads, given the roots' detections.

    The head and the root are too sure of some looks, and not sure enough of others.
    """
    found, hits, _ = judged.where(judged.found.standing == 1)
    (nodes, lead), count = leaders(margins[found.rows]), margins.shape[1]
    design = np.column_stack([nodes > 0, np.eye(count)[nodes, 1:]])
    precision = np.append(_INTERCEPT_PRECISION, np.full(count - 1, _LEAF_PRECISION))
    known = found.log_odds + decision.slopes[Sign.LEAD] * lead
    weights = logistic_regression(design, known, hits, np.zeros(count), precision)
    return np.append(0, weights[0] + weights[1:])


def _select(found: Decided[np.ndarray], mask: np.ndarray) -> Decided[np.ndarray]:
    return Decided(*(column[mask] for column in found))
