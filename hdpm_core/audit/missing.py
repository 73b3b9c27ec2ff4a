"""The third check of an image: whether a detection is an object that lacks its label."""

import numpy as np
from scipy.special import expit, logit, softmax

from hdpm_core.audit.evidence import LEAST_VOTES, vote_features
from hdpm_core.audit.labels import LabelCheck
from hdpm_core.audit.mistakes import FINDING, Mistake
from hdpm_core.audit.mixture import Cases, posterior
from hdpm_core.audit.objects import NEAR_IOU
from hdpm_core.audit.probe import BACKGROUND
from hdpm_core.data.targets import IGNORE
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_ioa, box_iou

_FAINTEST = -7.5  # log odds of a candidate that could be a missing box


class MissingCheck:
    """Its cases are the detections. One on a label is measured as if it had none: a planted error."""

    def __init__(
        self, labels: LabelCheck, weights: np.ndarray, scores: np.ndarray, rivals: np.ndarray
    ) -> None:
        """`weights` are for the `labels`, and `scores` are the probe's for the candidates."""
        evidence, image, checked = labels.evidence, labels.evidence.image, labels.evidence.labels["label"]
        truth, found = image.boxes, evidence.candidates
        chances = np.eye(Mistake.MISSING)[np.full(len(truth), Mistake.NONE)]
        chances[checked] = softmax(labels.log_odds(weights), axis=1)
        trust = chances[:, [Mistake.NONE]]

        # The labels that it looks like have a say in each candidate's class.
        votes = evidence.votes(found.descriptors, (trust * (evidence.ious < MIN_IOU))[checked].T)
        classes = (labels.objects + np.log(votes + LEAST_VOTES)).argmax(axis=1)
        odds = labels.objects.max(axis=1)
        rows = _suppress(found.boxes, classes, odds, rivals)
        boxes, classes, odds, votes = (column[rows] for column in (found.boxes, classes, odds, votes))
        ious = evidence.ious[:, rows]

        # The box that each lies on, or -1. That may have a rival class, or be ignored and stand for a crowd.
        alike, inside = image.classes[:, None] == classes, box_ioa(boxes, truth).T
        on = (ious >= MIN_IOU) & (alike | rivals[image.classes][:, classes])
        on |= (image.classes[:, None] == IGNORE) & (inside > 0.5)
        owners = np.vstack([np.zeros(len(rows)), on * (ious + alike)]).argmax(axis=0) - 1
        owned = np.arange(len(truth))[:, None] == owners

        rest = trust * ~owned
        beaten_by = (odds[:, None] > odds) * (classes[:, None] == classes) * expit(odds)[:, None]
        overlaps = (
            ious * rest * alike,
            (inside * rest * alike) ** 2,
            (box_ioa(truth, boxes) * rest * alike) ** 2,
            ious * rest * ~alike,
            inside * rest * ~alike,
            beaten_by * box_iou(boxes, boxes),
        )
        features = [
            odds,
            expit(odds),
            scores[rows, classes],
            scores[rows, BACKGROUND:],
            np.log1p((rest * alike).sum(axis=0)),
            vote_features(votes, classes),
            *(overlap.max(axis=0, initial=0) for overlap in overlaps),
        ]

        # A planted error counts if its label is right. The object of a shifted or misnamed label lacks none.
        near = (ious > NEAR_IOU) & alike
        near[checked] |= labels.partners[:, None] == rows
        meant = chances[:, [Mistake.SHIFTED]] * near + chances[:, [Mistake.MISNAMED]] * (ious > MIN_IOU)
        costs = np.where(owners >= 0, (trust * owned * alike).sum(axis=0), 1 - meant.max(axis=0, initial=0))
        costs = costs.clip(min=0) * image.complete[classes]
        self.cases = Cases(np.column_stack(features), 1 * (owners >= 0), costs)
        self._boxes, self._classes, self._odds = boxes, classes, odds

    def findings(self, weights: np.ndarray) -> np.ndarray:
        features, labelled, costs = self.cases
        chances = posterior(weights, features)[:, 1] * costs * (1 - labelled)
        rows = np.zeros(len(chances), FINDING)
        rows["label"], rows["mistake"], rows["confidence"] = -1, Mistake.MISSING, expit(self._odds)
        rows["log_odds"] = logit(chances.clip(max=1 - 1e-6))
        rows["box"] = rows["proposed_box"] = self._boxes
        rows["class"] = rows["proposed_class"] = self._classes
        return rows[chances > 0]


def _suppress(boxes: np.ndarray, classes: np.ndarray, odds: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The candidates that NMS leaves, within each one's class and its rivals."""
    rows = np.argsort(-odds, kind="stable")[: (odds > _FAINTEST).sum()]
    classes, alive = classes[rows], np.ones(len(rows), bool)
    competing = rivals[np.ix_(classes, classes)] | (classes[:, None] == classes)
    beats = np.triu((box_iou(boxes[rows], boxes[rows]) > MIN_IOU) & competing, 1)
    for row in np.flatnonzero(beats.any(axis=1)):
        if alive[row]:
            alive[beats[row]] = False
    return rows[alive]
