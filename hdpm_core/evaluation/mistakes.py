"""A detector's false positives and false negatives, worst first, each with its likely cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.matching import MIN_IOU, GroundTruth
from hdpm_core.ops.boxes import box_iou

_TOUCHING = 0.1  # the IoU from which a detection is taken to mean an object


@dataclass(frozen=True)
class Mistake:
    image: ImageRecord
    box: Box  # the detection, or the label that was missed
    score: float | None  # None for a box that is not found at any threshold
    cause: str


def false_positives(
    matches: Matches, images: Sequence[ImageRecord], class_name: str, threshold: float
) -> list[Mistake]:
    """The surest first."""
    mistakes = []
    for index in np.flatnonzero(~matches.hits & (matches.scores >= threshold)):
        image, box = images[matches.images[index]], Box(*matches.boxes[index].tolist())
        mistakes.append(Mistake(image, box, float(matches.scores[index]), _cause(box, image, class_name)))
    return mistakes


def false_negatives(
    matches: Matches, images: Sequence[ImageRecord], truths: Sequence[GroundTruth], threshold: float
) -> list[Mistake]:
    """The lowest scoring first, and of those never found, the largest."""
    hits = matches.hits
    claims = zip(matches.images[hits].tolist(), matches.targets[hits].tolist(), strict=True)
    scores = dict(zip(claims, matches.scores[hits].tolist(), strict=True))
    mistakes = []
    for index, (image, truth) in enumerate(zip(images, truths, strict=True)):
        for target in np.flatnonzero(~truth.ignored).tolist():
            score = scores.get((index, target))
            if score is None or score < threshold:
                cause = "not found" if score is None else "too weak"
                mistakes.append(Mistake(image, Box(*truth.boxes[target].tolist()), score, cause))
    return sorted(mistakes, key=lambda each: (-np.inf if each.score is None else each.score, -each.box.area))


def _cause(box: Box, image: ImageRecord, class_name: str) -> str:
    labels = [label for label in image.labels if label.usable]
    shares = box_iou(np.array([box]), np.array([label.box for label in labels]).reshape(-1, 4))[0]
    own = shares[[label.class_name == class_name for label in labels]].max(initial=0) if labels else 0
    if own >= MIN_IOU:
        return "found twice"
    if own >= _TOUCHING:
        return "badly placed"
    return (
        f"on {labels[shares.argmax()].class_name}" if shares.max(initial=0) >= _TOUCHING else "no label here"
    )
