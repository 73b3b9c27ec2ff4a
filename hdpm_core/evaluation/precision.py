"""Precision, recall and average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.evaluation.matching import IGNORED, Truth, match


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
        first_reached = np.searchsorted(self.recall, np.arange(11) / 10)
        return 100 * float(np.append(self._best_precision_from_here(), 0)[first_reached].mean())

    @property
    def best_f1_score(self) -> float:
        """The threshold (keep scores at or above it) with the best F1; 0 if there are no detections."""
        if len(self.scores) == 0:
            return 0.0
        f1 = 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)
        f1[:-1][self.scores[:-1] == self.scores[1:]] = -1  # no threshold cuts between equal scores
        return float(self.scores[f1.argmax()])

    def _best_precision_from_here(self) -> np.ndarray:
        return np.maximum.accumulate(self.precision[::-1])[::-1]


def evaluate_detections(
    detections: Sequence[tuple[np.ndarray, np.ndarray]], truths: Sequence[Truth]
) -> PrecisionRecall:
    """The curve of one class, from each image's (boxes (m, 4), scores (m,)) in any order, and its truth."""
    all_scores, all_hits = [np.empty(0)], [np.empty(0, dtype=bool)]
    for (boxes, scores), truth in zip(detections, truths, strict=True):
        scores = np.asarray(scores, dtype=float)
        order = np.argsort(-scores, kind="stable")
        outcomes = match(np.asarray(boxes, dtype=float).reshape(-1, 4)[order], truth)
        counted = outcomes != IGNORED
        all_scores.append(scores[order][counted])
        all_hits.append(outcomes[counted] >= 0)
    positives = sum(truth.positives for truth in truths)
    return PrecisionRecall.of(np.concatenate(all_scores), np.concatenate(all_hits), positives)
