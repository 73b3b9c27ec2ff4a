"""Which ground-truth box each detection hits, at any IoU, by the rule of PASCAL VOC or of COCO."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.ops.boxes import box_ioa, box_iou

MIN_IOU = 0.5
FALSE_POSITIVE = -1
IGNORED = -2

Rule = Literal["voc", "coco"]


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The boxes (n, 4) of one class in one image. A hit on an `ignored` (n,) one does not count."""

    boxes: np.ndarray
    ignored: np.ndarray
    crowds: tuple[int, ...] = ()  # those of the ignored boxes that hold many objects

    @staticmethod
    def of(record: ImageRecord, class_name: str) -> "GroundTruth":
        """The class's usable labels, in their order. Difficult, excluded and crowd ones are ignored."""
        labels = [label for label in record.labels if label.class_name == class_name and label.usable]
        return GroundTruth(
            np.array([label.box for label in labels], dtype=float).reshape(-1, 4),
            np.array([label.ignored for label in labels], dtype=bool),
            tuple(index for index, label in enumerate(labels) if label.crowd),
        )

    @property
    def positives(self) -> int:
        """How many boxes there are to find."""
        return len(self.ignored) - int(np.count_nonzero(self.ignored))


def match(boxes: np.ndarray, truth: GroundTruth, min_iou: float = MIN_IOU, rule: Rule = "voc") -> np.ndarray:
    """For boxes (m, 4) in falling score order: the index of the true box hit, FALSE_POSITIVE or IGNORED.

    By VOC's rule a detection can hit only the box with which its IoU is highest, and a second hit is a false
    positive. By COCO's it takes the best box that is still free, and an ignored one only if none is.
    By both, a detection that hits nothing is ignored if a crowd covers `min_iou` of its own area.
    """
    targets = np.full(len(boxes), FALSE_POSITIVE)
    if len(boxes) == 0 or len(truth.boxes) == 0:
        return targets
    iou, crowds = box_iou(boxes, truth.boxes), list(truth.crowds)
    if crowds:
        iou[:, crowds] = box_ioa(boxes, truth.boxes[crowds])
    if last_resorts := np.flatnonzero(truth.ignored).tolist() if rule == "coco" else crowds:
        targets[(iou[:, last_resorts] >= min_iou).any(axis=1)] = IGNORED
        iou[:, last_resorts] = -1
    taken = set()
    for detection in np.flatnonzero(iou.max(axis=1) >= min_iou).tolist():
        target = int(iou[detection].argmax())
        if iou[detection, target] < min_iou or target in taken:
            continue
        if truth.ignored[target]:
            targets[detection] = IGNORED
            continue
        targets[detection] = target
        taken.add(target)
        if rule == "coco":
            iou[:, target] = -1
    return targets
