"""Platt scaling, which turns the margins of different DPMs into probabilities that can be compared.

Needs only NumPy, since the window loads it at start-up.
"""

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from hdpm_core.solvers.logistic import logistic_regression

Values = TypeVar("Values", float, np.ndarray)

# A better margin must always mean a higher probability, even where a few detections suggest otherwise.
MIN_SLOPE = 0.5
# Inverse variances of the slope and the intercept about their prior. A few dozen detections outweigh them.
_PRIOR_PRECISION = np.array([1 / 2.0**2, 1 / 1.5**2])


@dataclass(frozen=True)
class Calibration:
    """probability = logistic(slope × margin + intercept). The defaults suit a typical DPM."""

    slope: float = 4.0
    intercept: float = 1.5

    def __post_init__(self) -> None:
        if self.slope <= 0:
            raise ValueError("a calibration must rise with the margin")

    def probability(self, margins: Values) -> Values:
        return cast(Values, _logistic(self.slope * np.asarray(margins, dtype=float) + self.intercept))

    def margin(self, probability: float) -> float:
        """The inverse of `probability`; finite even at 0 and 1."""
        probability = min(max(probability, 1e-12), 1 - 1e-12)
        return float((np.log(probability / (1 - probability)) - self.intercept) / self.slope)

    @staticmethod
    def fit(margins: np.ndarray, hits: np.ndarray, prior: "Calibration | None" = None) -> "Calibration":
        """The most probable curve for held-out margins (m,) and hits (m,). Scant data stays near `prior`."""
        prior = prior or Calibration()
        design = np.column_stack([np.asarray(margins, dtype=float), np.ones(len(margins))])
        targets = np.asarray(hits, dtype=float)
        centre = np.array([prior.slope, prior.intercept])
        slope, intercept = logistic_regression(design, 0.0, targets, centre, _PRIOR_PRECISION)
        if slope < MIN_SLOPE:
            slope = MIN_SLOPE
            (intercept,) = logistic_regression(
                design[:, 1:], slope * design[:, 0], targets, centre[1:], _PRIOR_PRECISION[1:]
            )
        return Calibration(float(slope), float(intercept))


def score_text(score: float, calibrated: bool) -> str:
    """A probability in percent, or a margin with its sign."""
    return f"{score:.0%}" if calibrated else f"{score:+.2f}"


def _logistic(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
