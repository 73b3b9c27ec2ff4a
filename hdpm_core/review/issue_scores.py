"""From one class's out-of-fold predictions to the log odds that a label is wrong.

Each is the prior odds of a mistake times a likelihood ratio that is fitted to the class itself. So kinds and
classes share one scale, and a detector that tells little makes few claims.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hdpm_core.metrics.calibration import Calibration
from hdpm_core.ops.boxes import box_area, box_ioa, box_iou
from hdpm_core.review.out_of_fold import USUAL_CALIBRATION, OutOfFoldPredictions

PRIOR = float(np.log(0.05))  # of each kind of mistake
_USUAL_SLOPE = 8  # of the log odds over objectness
_USUAL_CENTRE = -0.85  # the margin halfway between a box and the background
_INSIDE = 0.7  # IoA: the share of a detection's area
_LEAST_SPREAD = 0.15  # of the logarithm of a box's side
_USUAL_IOU = 0.8  # of a good detection with a right box
_FEWEST_ALIKE = 9  # boxes of a shape, from which to tell how well the detector fits that shape
_UNJUDGED = -1.0  # the background score of a box that no window fits: such boxes are common, and mostly right


class IssueScores:
    """Each array has an entry for each row of one of the predictions' tables. None includes the prior."""

    def __init__(self, predictions: OutOfFoldPredictions) -> None:
        objectness = _Objectness(predictions.labels)
        self.detection_log_odds = _detection_log_odds(predictions)  # detections: that it is an object
        self.other_log_odds = _other_log_odds(predictions, objectness)  # others: that it is of this class
        self.background = _background(predictions.labels, objectness)  # labels: that it holds no object
        self.slack = _slack(predictions, self.detection_log_odds)  # labels: a factor on its IoUs
        sizes = np.log(box_area(predictions.labels["box"])) / 2
        self._usual_size, self._spread = np.median(sizes), max(float(_spread(sizes)), _LEAST_SPREAD)

    def of_size(self, area: float) -> float:
        """The log density of such a size in the class, up to a constant. Student's t allows for odd ones."""
        deviation = (np.log(area) / 2 - self._usual_size) / self._spread
        return float(-np.log(self._spread) - 2.5 * np.log1p(deviation**2 / 4))


def misplacement(iou: float, background: float) -> float:
    """The log ratio in favour of a label being meant for a detected object with which it has this IoU."""
    return float(np.interp(iou, (0.1, 0.3, 0.5, 0.7), (-1, 2, 1, -3)) + np.clip(background, -4, 5) / 2)


def misplacement_log_odds(iou: float, of_object: float, background: float) -> float:
    """Log odds. However confident the detector is, its own box may be the one that is a little off."""
    most = np.interp(iou, (0.3, 0.5, 0.6, 0.7), (7, 4, 2, -1)) + np.clip(background, -4, 5) / 4
    return PRIOR - float(np.logaddexp(-of_object - misplacement(iou, background), -most))


def omission(shared: float) -> float:
    """The same for the object lacking a label, if that share of it or of some label lies in the other."""
    return 1 - 3 * shared**2


def probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _log_odds(calibration: Calibration, margins: np.ndarray) -> np.ndarray:
    return calibration.slope * margins.astype(float) + calibration.intercept


def _detection_log_odds(predictions: OutOfFoldPredictions) -> np.ndarray:
    """For each detection, the log odds of an object. One inside a box of another class is often only a part
    or a look-alike of that, so those are calibrated among themselves."""
    found, known = predictions.detections, predictions.hits >= 0
    usual = Calibration.fit(found["score"][known], predictions.hits[known], USUAL_CALIBRATION)
    log_odds = np.empty(len(found))
    inside = _greatest(box_ioa, found, predictions.others) > _INSIDE
    for group in (inside, ~inside):
        calibration = Calibration.fit(found["score"][group & known], predictions.hits[group & known], usual)
        log_odds[group] = _log_odds(calibration, found["score"][group])
    return log_odds


class _Objectness:
    """Blends margin and predicted IoU, each by how well it tells the class's boxes from their decoys.

    A usual box measures 0.5 and a usual decoy -0.5. One that no window fits measures -inf.
    """

    def __init__(self, labels: np.ndarray) -> None:
        pairs = labels[np.isfinite(labels["margin"]) & np.isfinite(labels["decoy_margin"])]
        own, decoys = (
            np.nan_to_num([pairs[f"{side}margin"], pairs[f"{side}fit"]]).astype(float)
            for side in ("", "decoy_")
        )
        self._weights, self._centre = np.array([1.0, 0.0]), _USUAL_CENTRE
        if len(pairs) >= _FEWEST_ALIKE:
            high, low = np.median(own, axis=1), np.median(decoys, axis=1)
            weights = (high - low).clip(min=0) / (_spread(own) ** 2 + _spread(decoys) ** 2 + 1e-3)
            if (gap := weights @ (high - low)) > 0:
                self._weights, self._centre = weights / gap, float(weights @ (high + low) / 2 / gap)
        self.own, self.decoys = self.of(pairs), self._weights @ decoys - self._centre

    def of(self, rows: np.ndarray) -> np.ndarray:
        reached = np.isfinite(rows["margin"])
        signs = np.nan_to_num([np.where(reached, rows["margin"], 0), rows["fit"]])
        return np.where(reached, self._weights @ signs - self._centre, -np.inf)


def _discriminator(own: np.ndarray, foreign: np.ndarray) -> Calibration:
    """From objectness to the log odds that a box is one of `own`."""
    own, foreign = own[np.isfinite(own)], foreign[np.isfinite(foreign)]
    usual = Calibration(_USUAL_SLOPE, float(np.log((len(own) + 1) / (len(foreign) + 1))))
    return Calibration.fit(np.append(own, foreign), np.arange(len(own) + len(foreign)) < len(own), usual)


def _background(labels: np.ndarray, objectness: _Objectness) -> np.ndarray:
    """The log likelihood ratio of background to an object."""
    ratios = -_log_odds(_discriminator(objectness.own, objectness.decoys), objectness.of(labels))
    ratios += np.nan_to_num(labels["ablated"] - 0.5) + np.nan_to_num(labels["isolation"] - 0.5)
    # The root misses a rare look, for which a sub-category may vouch.
    unexplained = np.log1p(-np.nan_to_num(labels["node_probability"]).clip(max=0.998))
    return np.where(np.isfinite(labels["margin"]), ratios, _UNJUDGED) + 1.5 * unexplained


def _other_log_odds(predictions: OutOfFoldPredictions, objectness: _Objectness) -> np.ndarray:
    """The log odds that a box is of this class and not of its own.

    Each class is set against this one by itself, since all its boxes may look somewhat like this one's.
    """
    own, measures = objectness.of(predictions.labels), objectness.of(predictions.others)

    def against(foreign: np.ndarray) -> np.ndarray:
        # A box is not suspect for its class being outnumbered: the odds start at 1 to 2 at most.
        outnumbered = max(np.log(2 * (len(own) + 1) / (len(foreign) + 1)), 0)
        return _log_odds(_discriminator(own, foreign), foreign) - outnumbered

    log_odds = against(measures)
    for number in np.flatnonzero(np.bincount(predictions.others["class"]) >= _FEWEST_ALIKE):
        rows = predictions.others["class"] == number
        log_odds[rows] = against(measures[rows])
    return log_odds


def _greatest(measure: Callable[..., np.ndarray], rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each row's box, the greatest `measure` with a box of its image. Both are sorted by image."""
    greatest, images = np.zeros(len(rows)), (rows["image"].astype(int), among["image"].astype(int))
    for image in np.intersect1d(*images):
        own, other = (slice(*np.searchsorted(each, [image, image + 1])) for each in images)
        greatest[own] = measure(rows["box"][own], among["box"][other]).max(axis=1)
    return greatest


def _spread(values: np.ndarray) -> np.ndarray:
    """Along the last axis: a standard deviation that the wrong boxes hardly move."""
    return np.subtract(*np.percentile(values, [75, 25], axis=-1)) / 1.35


def _slack(predictions: OutOfFoldPredictions, log_odds: np.ndarray) -> np.ndarray:
    """A detector fits some aspect ratios badly, so a box's IoU is set against that of similar boxes."""
    labels = predictions.labels
    ious = _greatest(box_iou, labels, predictions.detections[log_odds > -1])
    aspects = np.log(np.divide(*(labels["box"][:, 2:] - labels["box"][:, :2]).T))
    order = np.argsort(aspects, kind="stable")
    order = order[ious[order] > 0.3]
    if len(order) < _FEWEST_ALIKE:
        return np.ones(len(labels))
    alike = sliding_window_view(order, max(_FEWEST_ALIKE, len(order) // 25))
    usual = np.interp(aspects, np.median(aspects[alike], axis=1), np.median(ious[alike], axis=1))
    return (_USUAL_IOU / usual).clip(min=1)
