"""The first check of an image: whether each candidate is an object of a class, whatever the labels say."""

import numpy as np

from hdpm_core.audit.evidence import Evidence
from hdpm_core.audit.mixture import Cases, log_odds
from hdpm_core.audit.probe import BACKGROUND, BADLY_PLACED, scores
from hdpm_core.data.targets import IGNORE
from hdpm_core.metrics.matching import MIN_IOU

RULED_OUT = -9.0  # log odds
NEAR_IOU = 0.2


class ObjectCheck:
    """Its cases are the candidates and classes that the detector or the probe allows. A hit is of kind 1."""

    def __init__(self, evidence: Evidence, probe: np.ndarray) -> None:
        image, found = evidence.image, evidence.candidates
        self.evidence, self.scores = evidence, scores(probe, found.descriptors)
        rows, classes = self._pairs = np.nonzero((found.logits > -6) | (self.scores[:, :BACKGROUND] > 0.2))
        is_class, by_class = np.eye(len(image.complete), dtype=bool)[classes], self.scores[rows, :BACKGROUND]
        features = [
            found.logits[rows, classes].clip(min=-7),
            found.logits[rows].max(axis=1),
            found.features[rows],
            by_class[is_class],
            by_class.max(axis=1, where=~is_class, initial=0),
            self.scores[rows, BADLY_PLACED],
            is_class,
        ]
        ious = evidence.ious[:, rows]
        hits = ((ious > MIN_IOU) & (image.classes[:, None] == classes)).any(axis=0)
        ignored = (ious[image.classes == IGNORE] > NEAR_IOU).any(axis=0)
        self.cases = Cases(
            np.column_stack(features), 1 * hits, 1.0 * (hits | image.complete[classes]) * ~ignored
        )

    def log_odds(self, weights: np.ndarray) -> np.ndarray:
        """(candidates, classes)"""
        odds = np.full(self.evidence.candidates.logits.shape, RULED_OUT)
        odds[self._pairs] = log_odds(weights, self.cases.features)[:, 1].clip(min=RULED_OUT)
        return odds
