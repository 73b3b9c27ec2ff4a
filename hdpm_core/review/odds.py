"""From one class's measurements to the log odds that a label is wrong.

Each is the prior odds of a mistake times a likelihood ratio that is fitted to the class itself. So kinds and
classes share one scale, and a detector that tells little makes few claims.
"""

import numpy as np

from hdpm_core.evaluation.calibration import Calibration
from hdpm_core.review.evidence import ClassEvidence

PRIOR = float(np.log(0.05))  # of each kind of mistake
_USUAL_DETECTIONS = Calibration(slope=8, intercept=4)
_USUAL_BOXES = Calibration(slope=8, intercept=7)


class Odds:
    def __init__(self, evidence: ClassEvidence) -> None:
        known = evidence.hits >= 0
        scores = evidence.detections["score"]
        calibration = Calibration.fit(scores[known], evidence.hits[known], _USUAL_DETECTIONS)
        self.of_objects = _log_odds(calibration, scores)  # for each detection
        self.emptiness = _emptiness(evidence.labels)  # for each label, without the prior

    def misplacement(self, fit: float, of_object: float, emptiness: float) -> float:
        return float(
            np.interp(fit, (0.1, 0.3, 0.5, 0.7), (1, 2, 1, -3)) + of_object + np.clip(emptiness, -4, 2) / 2
        )


def probability(log_odds: float) -> float:
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _log_odds(calibration: Calibration, margins: np.ndarray) -> np.ndarray:
    return calibration.slope * margins.astype(float) + calibration.intercept


def _emptiness(labels: np.ndarray) -> np.ndarray:
    reached = np.isfinite(labels["margin"])
    pairs = labels[reached & np.isfinite(labels["decoy_margin"])]
    margins = np.append(pairs["margin"], pairs["decoy_margin"])
    calibration = Calibration.fit(margins, np.arange(len(margins)) < len(pairs), _USUAL_BOXES)
    ratios = -_log_odds(calibration, labels["margin"])
    ratios += np.nan_to_num(labels["ablated"] - 0.5) + np.nan_to_num(labels["isolation"] - 0.5)
    ratios -= 3 * np.nan_to_num(labels["node_probability"])
    return np.where(reached, ratios, -np.inf)
