"""What a detector supplies to the audit, for one image.

Boxes are (x0, y0, x1, y1) from 0, all in one unit of the detector's choice, such as pixels or feature cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdpm_core.audit.mistakes import Mistake
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.targets import IGNORE, class_ids, labels_of
from hdpm_core.ops.boxes import box_iou

LEAST_VOTES = 0.5  # added before taking their logarithm
_ALIKE, _SHARPNESS = 0.5, 10  # a label's vote is 1 at this cosine, and its logarithm rises so steeply
_SAME_BOX_IOU = 0.5

# A box with a class, which the audit checks: a real label, or a planted error.
CHECKED_BOX = np.dtype(
    [
        ("box", np.float32, 4),
        ("class", int),
        ("mistake", int),  # the one that was planted; NONE for a real label
        ("label", int),  # which of its image's boxes it is or was copied from; -1 for a stray box
    ]
)


@dataclass(frozen=True, eq=False)
class ImageLabels:
    boxes: np.ndarray  # (n, 4)
    classes: np.ndarray  # (n,) of each box, or IGNORE
    complete: np.ndarray  # (classes,) bool: every such object has its box, so the rest is background
    size: np.ndarray  # (2,) the image's width and height

    @staticmethod
    def of(record: ImageRecord, names: Sequence[str], size: np.ndarray) -> "ImageLabels":
        """The labels of these classes, in the unit in which the image has that size."""
        boxes = _pixel_boxes(record, names) * np.tile(size / [record.width, record.height], 2)
        complete = np.array([record.is_complete_for(name) for name in names])
        return ImageLabels(boxes.astype(np.float32), class_ids(record, names), complete, size)

    def in_pixels(self, findings: np.ndarray, record: ImageRecord, names: Sequence[str]) -> np.ndarray:
        """FINDING rows of this image. A label's box is copied, since the review knows the label by it."""
        rows, labelled = findings.copy(), findings["label"] >= 0
        for field in ("box", "proposed_box"):
            rows[field] *= np.tile([record.width, record.height] / self.size, 2)
        rows["box"][labelled] = _pixel_boxes(record, names)[rows["label"][labelled]]
        return rows

    def other_classes(self, checked: np.ndarray) -> np.ndarray:
        """A mask (checked, classes) of what each might be instead: the classes that its box does not have."""
        on_box = box_iou(checked["box"], self.boxes) > _SAME_BOX_IOU
        on_box &= checked["label"][:, None] != np.arange(len(self.classes))
        classes = np.arange(len(self.complete))
        return ~(on_box @ (self.classes[:, None] == classes)) & (checked["class"][:, None] != classes)


class CandidateBoxes(NamedTuple):
    """The detector's boxes in the image, down to very low scores. There is at least one."""

    boxes: np.ndarray  # (n, 4)
    logits: np.ndarray  # (n, classes)
    features: np.ndarray  # (n, k): whatever else tells an object from the background
    descriptors: np.ndarray  # (n, d) for the probe: centred, and much longer than 1


class Measurements(NamedTuple):
    """What the detector makes of each checked box."""

    refined: np.ndarray  # (n, 4): the box as the detector would move it
    features: np.ndarray  # (n, m): whatever tells a right label from a wrong one
    descriptors: np.ndarray  # (n, d) as for the candidates


@dataclass(frozen=True, eq=False)
class Evidence:
    """A stored `Auditor` has a weight for each column of the features, so their order is a stored format."""

    image: ImageLabels
    candidates: CandidateBoxes
    checked: np.ndarray  # as `boxes_to_check` gives them
    measured: Measurements

    @cached_property
    def ious(self) -> np.ndarray:
        """(boxes, candidates), for all the image's boxes."""
        return box_iou(self.image.boxes, self.candidates.boxes)

    @cached_property
    def labels(self) -> np.ndarray:
        """The checked boxes that are real labels."""
        return self.checked[self.checked["mistake"] == Mistake.NONE]

    def votes(self, descriptors: np.ndarray, voters: np.ndarray) -> np.ndarray:
        """(boxes, classes): how many of the image's labels look like each, weighted by (boxes, labels).

        One fish of a school is best known by the others, which a model that never saw the image cannot use.
        """
        cosines = _unit(descriptors) @ _unit(self.measured.descriptors[: len(self.labels)]).T
        classes = self.labels["class"][:, None] == np.arange(len(self.image.complete))
        return (voters * np.exp(_SHARPNESS * (cosines - _ALIKE))) @ classes

    def narrowed(self, mask: np.ndarray) -> "Evidence":
        """Without the planted errors, and with only a mask of the candidates."""
        candidates = CandidateBoxes(*(column[mask] for column in self.candidates))
        measured = Measurements(*(column[: len(self.labels)].copy() for column in self.measured))
        return Evidence(self.image, candidates, self.labels, measured)

    def widened(self, more: CandidateBoxes) -> "Evidence":
        joined = map(np.concatenate, zip(more, self.candidates, strict=True))
        return replace(self, candidates=CandidateBoxes(*joined))


def boxes_to_check(image: ImageLabels, *planted: np.ndarray) -> np.ndarray:
    """CHECKED_BOX rows: the labels that are not ignored, and then any planted errors."""
    labels = np.flatnonzero(image.classes != IGNORE)
    real = checked_boxes(image.boxes[labels], image.classes[labels], Mistake.NONE, labels)
    return np.concatenate([real, *planted])


def checked_boxes(
    boxes: np.ndarray, classes: np.ndarray, mistake: Mistake, labels: np.ndarray | int
) -> np.ndarray:
    rows = np.zeros(len(boxes), CHECKED_BOX)
    rows["box"], rows["class"], rows["mistake"], rows["label"] = boxes, classes, mistake, labels
    return rows


def regression_features(boxes: np.ndarray, refined: np.ndarray) -> list[np.ndarray]:
    """For `Measurements`: how far box regression moves each box, and how much of that is a shift."""
    moves = (refined - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2).clip(min=1e-3)
    shifts = np.hypot(*(moves[:, :2] + moves[:, 2:]).T)
    return [np.log(np.abs(moves).mean(axis=1) + 0.02), np.log(shifts + 0.05)]


def vote_features(votes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(boxes, 2): the logarithms of the votes for each one's class, and for all others."""
    for_class = votes[np.arange(len(votes)), classes]
    return np.log(np.column_stack([for_class, votes.sum(axis=1) - for_class]) + LEAST_VOTES)


def _pixel_boxes(record: ImageRecord, names: Sequence[str]) -> np.ndarray:
    return np.reshape([label.box for label in labels_of(record, names)], (-1, 4))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(min=1)[:, None]
