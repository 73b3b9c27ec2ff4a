"""From one class's measurements to the log odds that a label is wrong.

Each is the prior odds of a mistake times a likelihood ratio that is fitted to the class itself. So kinds and
classes share one scale, and a detector that tells little makes few claims.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hdpm_core.data.boxes import areas, overlaps
from hdpm_core.evaluation.calibration import Calibration
from hdpm_core.review.evidence import ClassEvidence

PRIOR = float(np.log(0.05))  # of each kind of mistake
_USUAL_DETECTIONS = Calibration(slope=8, intercept=4)
_USUAL_BOXES = Calibration(slope=8, intercept=7)
_LEAST_SPREAD = 0.15  # of the logarithm of a box's side
_USUAL_FIT = 0.8  # the overlap of a good detection with a right box
_FEWEST_ALIKE = 9  # boxes of a shape, from which to tell how well the detector fits that shape
_UNJUDGED = -1.0  # the emptiness of a box that no window fits: such boxes are common, and mostly right


class Odds:
    def __init__(self, evidence: ClassEvidence) -> None:
        known = evidence.hits >= 0
        scores = evidence.detections["score"]
        calibration = Calibration.fit(scores[known], evidence.hits[known], _USUAL_DETECTIONS)
        self.of_objects = _log_odds(calibration, scores)  # for each detection
        self.emptiness = _emptiness(evidence.labels)  # for each label, without the prior
        self.likeness = _likeness(evidence)  # for each box of another class, without the prior
        self.slack = _slack(evidence, self.of_objects)  # for each label: a factor on its overlaps
        sizes = np.log(areas(evidence.labels["box"])) / 2
        low, self._usual_size, high = np.percentile(sizes, [25, 50, 75])
        self._spread = max((high - low) / 1.35, _LEAST_SPREAD)

    def of_size(self, area: float) -> float:
        """The log density of such a size in the class, up to a constant. Student's t allows for odd ones."""
        deviation = (np.log(area) / 2 - self._usual_size) / self._spread
        return float(-np.log(self._spread) - 2.5 * np.log1p(deviation**2 / 4))


def misplacement(fit: float, emptiness: float) -> float:
    """The log ratio in favour of a label being meant for a detected object that it overlaps by `fit`."""
    return float(np.interp(fit, (0.1, 0.3, 0.5, 0.7), (-1, 2, 1, -3)) + np.clip(emptiness, -4, 5) / 2)


def of_misplacement(fit: float, of_object: float, emptiness: float) -> float:
    """Log odds. However sure the detector is, its own box may be the one that is a little off."""
    most = np.interp(fit, (0.3, 0.5, 0.6, 0.7), (7, 4, 2, -1)) + np.clip(emptiness, -4, 5) / 4
    return PRIOR - float(np.logaddexp(-of_object - misplacement(fit, emptiness), -most))


def omission(shared: float) -> float:
    """The same for the object lacking a label, if that share of it or of some label lies in the other."""
    return 1 - 3 * shared**2


def probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _log_odds(calibration: Calibration, margins: np.ndarray) -> np.ndarray:
    return calibration.slope * margins.astype(float) + calibration.intercept


def _telling_apart(own: np.ndarray, foreign: np.ndarray, usual: Calibration) -> Calibration:
    margins = np.append(own, foreign)
    reached = np.isfinite(margins)
    return Calibration.fit(margins[reached], (np.arange(len(margins)) < len(own))[reached], usual)


def _emptiness(labels: np.ndarray) -> np.ndarray:
    """The log likelihood ratio of background to an object."""
    reached = np.isfinite(labels["margin"])
    pairs = labels[reached & np.isfinite(labels["decoy_margin"])]
    ratios = -_log_odds(
        _telling_apart(pairs["margin"], pairs["decoy_margin"], _USUAL_BOXES), labels["margin"]
    )
    ratios += np.nan_to_num(labels["ablated"] - 0.5) + np.nan_to_num(labels["isolation"] - 0.5)
    # The root misses a rare look, for which a sub-category may vouch.
    unexplained = np.log1p(-np.nan_to_num(labels["node_probability"]).clip(max=0.998))
    return np.where(reached, ratios, _UNJUDGED) + 1.5 * unexplained


def _slack(evidence: ClassEvidence, log_odds: np.ndarray) -> np.ndarray:
    """A detector misses all the boxes of a shape that it lacks. So each is held to its like in aspect."""
    labels, found = evidence.labels, evidence.detections[log_odds > -1]
    fits = np.zeros(len(labels))
    for image in np.unique(labels["image"]):
        own, detected = (
            slice(*np.searchsorted(rows["image"], [image, image + 1])) for rows in (labels, found)
        )
        fits[own] = overlaps(labels["box"][own], found["box"][detected]).max(axis=1, initial=0)
    aspects = np.log(np.divide(*(labels["box"][:, 2:] - labels["box"][:, :2]).T))
    order = np.argsort(aspects, kind="stable")
    order = order[fits[order] > 0.3]
    if len(order) < _FEWEST_ALIKE:
        return np.ones(len(labels))
    alike = sliding_window_view(order, max(_FEWEST_ALIKE, len(order) // 25))
    usual = np.interp(aspects, np.median(aspects[alike], axis=1), np.median(fits[alike], axis=1))
    return (_USUAL_FIT / usual).clip(min=1)


def _likeness(evidence: ClassEvidence) -> np.ndarray:
    """The log odds that a box with such a margin is of this class, and not of any other."""
    margins = evidence.others["margin"]
    return _log_odds(_telling_apart(evidence.labels["margin"], margins, _USUAL_DETECTIONS), margins)
