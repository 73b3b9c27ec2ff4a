"""What out-of-fold candidates decide: the calibration of roots and of leaves, and the thresholds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hdpm_core.base.monitor import check_stop
from hdpm_core.data.targets import IGNORE
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.matching import FALSE_POSITIVE, IGNORED, GroundTruth, match
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.nesting import nested_classes
from hdpm_core.solvers.logistic import logistic_regression
from hdpm_core.two_stage.data.views import LabelledViews
from hdpm_core.two_stage.decision import Decided, Decision, Term
from hdpm_core.two_stage.networks.box_head import Candidates
from hdpm_core.two_stage.recipe import CalibrationRecipe, TwoStageRecipe
from hdpm_core.two_stage.trees.roi_dpm import ABSENT

# The least and the greatest slope of each `Term`.
_BOUNDS = np.array([[0.4, 0, 0.3, 0, -np.inf], [np.inf, np.inf, np.inf, np.inf, 0]])
_FIXED = 1e9  # a precision
_UNSCORED = -1.5  # the root's margin for a candidate that the head all but rules out for the class


class Matched(NamedTuple):
    """Those detections of one class that count, with their candidates numbered through all images."""

    found: Decided[np.ndarray]
    hits: np.ndarray
    positives: int

    def where(self, mask: np.ndarray) -> "Matched":
        return Matched(_select(self.found, mask), self.hits[mask], self.positives)

    def curve(self, change: np.ndarray | float = 0.0) -> PrecisionRecall:
        """If the log odds changed like this, and no box were won or lost by it."""
        confidence = expit(self.found.log_odds.astype(float) + change) * self.found.penalty
        return PrecisionRecall.of(confidence, self.hits, self.positives)

    def threshold(self, recipe: TwoStageRecipe) -> float:
        """For calibrated scores, F1 peaks at half its best value. That is steadier than the measured peak."""
        usual, least = recipe.calibration.threshold, 2 * recipe.architecture.decision.suppressed
        trust = self.positives / (self.positives + recipe.calibration.threshold_boxes)
        best = self.curve().f1.max(initial=0)
        return float(max(trust * best / 2 + (1 - trust) * usual, least))


_NONE = np.zeros(0, int)
NOTHING_MATCHED = Matched(Decided(*[_NONE] * len(Decided._fields)), _NONE, 0)  # where no image is held out


def usual_decision(recipe: TwoStageRecipe, images: Sequence[LabelledViews]) -> Decision:
    """For the roots, with what the labels say of how objects overlap, and as yet no calibration."""
    count = len(images[0].complete)
    labels, nearest = [], []
    for image in images:
        classes, boxes = (column[image.classes != IGNORE] for column in (image.classes, image.views[0].boxes))
        ious = box_iou(boxes, boxes) - np.eye(len(boxes))
        nearest.append(ious.max(axis=1, where=classes[:, None] == classes, initial=0))
        labels.append((classes, boxes))
    rivals = ~nested_classes(labels, count)
    prior = recipe.calibration
    nms_iou = float(np.clip(np.percentile(np.concatenate(nearest), 98) + 0.05, *prior.nms_ious))
    return Decision(
        recipe.architecture.decision,
        np.array(prior.slopes),
        np.full((count, 1), prior.intercept),
        rivals,
        nms_iou,
    )


def after_tuning(recipe: TwoStageRecipe, decision: Decision) -> Decision:
    share = min(recipe.tuning.usual_steps / recipe.calibration.full_tuning, 1) * (1 - recipe.tuning.undone)
    slope, intercept = recipe.calibration.after_tuning
    slope, intercept = 1 + share * (slope - 1), share * intercept
    intercepts = slope * decision.intercepts + intercept
    return replace(decision, slopes=slope * decision.slopes, intercepts=intercepts)


def with_offsets(decision: Decision, offsets: Sequence[np.ndarray]) -> Decision:
    """A decision for the roots, widened by what each node of each class adds to its root's intercept."""
    most = max(map(len, offsets))
    padded = [np.pad(row, (0, most - len(row))) for row in offsets]
    return replace(decision, intercepts=decision.intercepts + padded)


class CandidatePool:
    """The candidates of all images. A class's margins are (candidates, nodes), the root's first."""

    def __init__(self, images: Sequence[LabelledViews], found: Sequence[Candidates]) -> None:
        self._images, self._found = images, found
        self._starts = np.cumsum([0, *(len(candidates.boxes) for candidates in found)])

    def margins(self, scored: np.ndarray, by_node: Sequence[np.ndarray]) -> np.ndarray:
        """A class's, from those of the `scored` candidates."""
        margins = np.full((self._starts[-1], len(by_node)), ABSENT, np.float32)
        margins[:, 0] = _UNSCORED
        margins[scored] = np.transpose(by_node)
        return margins

    def detect(self, decision: Decision, margins: Sequence[np.ndarray]) -> list[Decided[np.ndarray]]:
        """In each image."""
        decide, results = decision.session(), []
        for start, candidates in zip(self._starts, self._found, strict=False):
            check_stop()
            stacked = np.full((len(candidates.boxes), *decision.intercepts.shape), ABSENT, np.float32)
            for class_id, of_class in enumerate(margins):
                stacked[:, class_id, : of_class.shape[1]] = of_class[start : start + len(candidates.boxes)]
            results.append(Decided(*decide(**vars(candidates), margins=stacked)))
        return results

    def match(self, detections: Sequence[Decided[np.ndarray]]) -> list[Matched]:
        """For each class."""
        targets, positives = [], np.zeros(len(self._images[0].complete), int)
        for image, candidates, found in zip(self._images, self._found, detections, strict=True):
            matches, ignored = (
                np.where(image.complete[found.classes], FALSE_POSITIVE, IGNORED),
                image.classes == IGNORE,
            )
            counts = np.bincount(image.classes[~ignored], minlength=len(positives))
            for class_id in np.flatnonzero(image.complete & ((counts > 0) | ignored.any())):
                rows, boxes = found.classes == class_id, ignored | (image.classes == class_id)
                crowds = tuple(np.flatnonzero(ignored[boxes]).tolist())
                truth = GroundTruth(image.views[0].boxes[boxes], ignored[boxes], crowds)
                matches[rows] = match(candidates.boxes[found.rows[rows]], truth)
            targets.append(matches)
            positives += counts * image.complete
        numbered = (
            in_image._replace(rows=in_image.rows + start)
            for in_image, start in zip(detections, self._starts, strict=False)
        )
        found, target = Decided(*map(np.concatenate, zip(*numbered, strict=True))), np.concatenate(targets)
        masks = ((found.classes == class_id) & (target != IGNORED) for class_id in range(len(positives)))
        return [
            Matched(_select(found, mask), target[mask] >= 0, int(count))
            for mask, count in zip(masks, positives, strict=True)
        ]


def calibrated_roots(prior: CalibrationRecipe, decision: Decision, judged: Sequence[Matched]) -> Decision:
    """Slopes are shared and intercepts held together, so rare classes borrow.

    Whenever a slope is changed after a fit, the free weights are fitted again around it.
    """
    unopposed, count = [matched.where(matched.found.penalty == 1) for matched in judged], len(judged)
    terms, hits = np.vstack([e.found.terms for e in unopposed]), np.concatenate([e.hits for e in unopposed])
    classes = np.concatenate([matched.found.classes for matched in unopposed])
    design = np.column_stack([terms, np.ones(len(hits)), np.eye(count)[classes]])
    centre = np.concatenate([prior.slopes, [prior.intercept], np.zeros(count)])
    precision = np.concatenate(
        [prior.slope_precisions, [prior.intercept_precision], np.full(count, prior.class_precision)]
    )
    slopes = slice(len(Term))

    weights = logistic_regression(design, 0.0, hits, centre, precision)
    centre[Term.ROOT], precision[Term.ROOT] = prior.root_share * weights[Term.ROOT], _FIXED
    weights = logistic_regression(design, 0.0, hits, centre, precision)
    centre[slopes], precision[slopes] = weights[slopes].clip(*_BOUNDS), _FIXED
    common, *by_class = logistic_regression(design, 0.0, hits, centre, precision)[len(Term) :]
    return replace(decision, slopes=centre[slopes], intercepts=common + np.array(by_class)[:, None])


def leaf_offsets(
    prior: CalibrationRecipe, decision: Decision, judged: Matched, margins: np.ndarray
) -> np.ndarray:
    """What each node adds to its class's intercept where it leads, given the roots' detections.

    The head and the root are too sure of some looks, and not sure enough of others.
    """
    found, hits, _ = judged.where(judged.found.penalty == 1)
    (nodes, lead), count = decision.leaders(margins[found.rows]), margins.shape[1]
    design = np.column_stack([nodes > 0, np.eye(count)[nodes, 1:]])
    precision = np.append(prior.intercept_precision, np.full(count - 1, prior.leaf_precision))
    known = found.log_odds + decision.slopes[Term.LEAD] * lead
    weights = logistic_regression(design, known, hits, np.zeros(count), precision)
    return np.append(0, weights[0] + weights[1:])


def _select(found: Decided[np.ndarray], mask: np.ndarray) -> Decided[np.ndarray]:
    return Decided(*(column[mask] for column in found))
