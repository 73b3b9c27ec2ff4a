"""The second check of an image: whether each label is shifted, stray or misnamed."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from hdpm_core.audit.evidence import LEAST_VOTES, Evidence, vote_features
from hdpm_core.audit.mistakes import FINDING, LIKELY_OBJECT, Mistake
from hdpm_core.audit.mixture import Cases, log_odds
from hdpm_core.audit.objects import NEAR_IOU, RULED_OUT
from hdpm_core.audit.probe import BACKGROUND, scores
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_ioa, box_iou

_DUPLICATE_IOU = 0.65  # from it, two boxes both fit a candidate. The review has its own check for that
# By a box's IoU with an object: the log likelihood, were it the object's right box, and a shifted one.
_IF_RIGHT = (0.3, 0.5, 0.7, 0.85), (RULED_OUT, -3, -0.5, 0)
_IF_SHIFTED = (0.1, 0.25, 0.5, 0.75), (RULED_OUT, 0, 0, RULED_OUT)
_FAINTEST_PARTNER = -6.0  # log odds
_CLASS_SHARPNESS = 10  # turns the probe's scores into rough log odds
_DELETING_COST = np.log(3)  # to delete a box that should be moved or renamed loses its object


class LabelCheck:
    """Its cases are the checked boxes. `objects` are from `ObjectCheck`, and `counts` are by class."""

    def __init__(
        self, evidence: Evidence, probe: np.ndarray, objects: np.ndarray, counts: np.ndarray
    ) -> None:
        checked, measured, real = evidence.checked, evidence.measured, slice(len(evidence.labels))
        others, by_probe = evidence.image.other_classes(checked), scores(probe, measured.descriptors)
        by_candidates, partners = _candidate_features(evidence, objects)
        by_context, votes = _context_features(evidence)
        features = [
            *by_candidates,
            *by_context,
            measured.features,
            by_probe[np.arange(len(checked)), checked["class"]],
            by_probe[:, :BACKGROUND].max(axis=1, where=others, initial=0),
            by_probe[:, BACKGROUND:],
            np.log(counts[checked["class"]]),
        ]
        self.cases = Cases(np.column_stack(features), checked["mistake"], np.ones(len(checked)))
        self.evidence, self.objects, self.partners = evidence, objects, partners[real]
        names = _CLASS_SHARPNESS * by_probe[:, :BACKGROUND] + np.log(votes + LEAST_VOTES)
        self._other_names = np.where(others, names, -np.inf)[real]

    def agreement(self) -> np.ndarray:
        """Each label's IoU with the likeliest candidate of its class that lies on or beside it, or 0."""
        labels = self.evidence.labels
        ious = self.evidence.ious[labels["label"]]
        likeliest = np.where(ious > NEAR_IOU, self.objects.T[labels["class"]], -np.inf).argmax(axis=1)
        return ious[np.arange(len(labels)), likeliest]

    def log_odds(self, weights: np.ndarray) -> np.ndarray:
        """(labels, mistakes), each against the label's being right."""
        return log_odds(weights, self.cases.features[: len(self.evidence.labels)])

    def findings(self, weights: np.ndarray) -> np.ndarray:
        evidence, labels, odds = self.evidence, self.evidence.labels, self.log_odds(weights)
        rows = np.zeros(len(labels), FINDING)
        for name in ("label", "box", "class"):
            rows[name] = labels[name]
        rows["proposed_box"], rows["proposed_class"] = labels["box"], labels["class"]
        rows["log_odds"] = logsumexp(odds[:, 1:], axis=1)
        odds[np.isinf(self._other_names).all(axis=1), Mistake.MISNAMED] = -np.inf
        odds[:, Mistake.STRAY] -= _DELETING_COST
        rows["mistake"] = 1 + odds[:, 1:].argmax(axis=1)

        # Where no candidate is likely enough to be the object, box regression still points to it.
        shifted = np.flatnonzero(rows["mistake"] == Mistake.SHIFTED)
        partners = self.partners[shifted]
        confidence = expit(self.objects[partners, labels["class"][shifted]]) * (partners >= 0)
        likely = confidence[:, None] > LIKELY_OBJECT
        found, refined = evidence.candidates.boxes[partners], evidence.measured.refined[shifted]
        rows["proposed_box"][shifted] = np.where(likely, found, refined)
        rows["confidence"][shifted] = confidence

        misnamed = rows["mistake"] == Mistake.MISNAMED
        chances = softmax(self._other_names[misnamed], axis=1)
        rows["proposed_class"][misnamed], rows["confidence"][misnamed] = (
            chances.argmax(axis=1),
            chances.max(axis=1),
        )
        return rows


def _candidate_features(evidence: Evidence, objects: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """For each checked box, with its partner: the candidate that it would be a shifted box of, or -1."""
    checked = evidence.checked
    ious, odds = box_iou(checked["box"], evidence.candidates.boxes), objects.T[checked["class"]]
    # A candidate is taken if another label fits it better.
    second, first = np.sort(np.pad(evidence.ious, ((2, 0), (0, 0))), axis=0)[-2:]
    with_label = np.pad(evidence.ious, ((0, 1), (0, 0)))[checked["label"]]
    taken = (np.where(with_label == first, second, first) > ious.clip(min=MIN_IOU)) & (ious < _DUPLICATE_IOU)

    if_right = odds + np.interp(ious, *_IF_RIGHT) - 3 * taken
    if_shifted = odds + np.interp(ious, *_IF_SHIFTED) - 6 * taken
    displaced, fits = if_shifted.max(axis=1).clip(min=_FAINTEST_PARTNER), expit(odds) * ious * ~taken
    features = [
        if_right.max(axis=1).clip(min=-8),
        displaced,
        expit(displaced),
        ((fits * ious).sum(axis=1) + 0.01) / (fits.sum(axis=1) + 0.02),  # its IoU with its object
    ]
    return features, np.where(displaced > _FAINTEST_PARTNER, if_shifted.argmax(axis=1), -1)


def _context_features(evidence: Evidence) -> tuple[list[np.ndarray], np.ndarray]:
    """For each checked box, from the other labels of its image, with their votes."""
    checked, labels = evidence.checked, evidence.labels
    rest = checked["label"][:, None] != labels["label"]
    rest &= box_iou(checked["box"], labels["box"]) < MIN_IOU
    votes = evidence.votes(evidence.measured.descriptors, rest)
    peers = rest & (checked["class"][:, None] == labels["class"])
    covered = (box_ioa(checked["box"], labels["box"]) * peers).max(axis=1, initial=0)
    return [vote_features(votes, checked["class"]), np.log1p(peers.sum(axis=1)), covered], votes
