"""Which true box each detection hits, by the PASCAL VOC rules."""

from dataclasses import dataclass

import numpy as np

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.ops.boxes import box_iou

MIN_IOU = 0.5
FALSE_POSITIVE = -1
IGNORED = -2


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The boxes (n, 4) of one class in one image. A hit on an `ignored` (n,) one does not count."""

    boxes: np.ndarray
    ignored: np.ndarray

    @staticmethod
    def of(record: ImageRecord, class_name: str) -> "GroundTruth":
        """The usable labels of the class, in the record's order. Difficult and excluded ones are ignored."""
        labels = [label for label in record.labels if label.class_name == class_name and label.usable]
        return GroundTruth(
            np.array([label.box for label in labels], dtype=float).reshape(-1, 4),
            np.array([label.ignored for label in labels], dtype=bool),
        )

    @property
    def positives(self) -> int:
        """How many boxes there are to find."""
        return len(self.ignored) - int(np.count_nonzero(self.ignored))


def match(boxes: np.ndarray, truth: GroundTruth) -> np.ndarray:
    """For boxes (m, 4) in falling score order: the index of the true box hit, FALSE_ALARM or IGNORED.

    A detection claims only the box that it overlaps most, and a second claim on a box is a false alarm.
    """
    outcomes = np.full(len(boxes), FALSE_POSITIVE)
    if len(boxes) == 0 or len(truth.boxes) == 0:
        return outcomes
    overlap = box_iou(boxes, truth.boxes)
    nearest = overlap.argmax(axis=1).tolist()
    claimed = set()
    for detection in np.flatnonzero(overlap.max(axis=1) >= MIN_IOU).tolist():
        target = nearest[detection]
        if truth.ignored[target]:
            outcomes[detection] = IGNORED
        elif target not in claimed:
            claimed.add(target)
            outcomes[detection] = target
    return outcomes
