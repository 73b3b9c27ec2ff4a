"""What sliding windows that never trained on an image say of it and of its boxes, for the label checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.classic.dpm.model import LOWEST_MARGIN
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.metrics.matching import IGNORED, MIN_IOU, GroundTruth, match
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections

USUAL_CALIBRATION = Calibration(slope=8, intercept=4)  # of the margins that all scores here are

# The fields are stored under these names. `image` indexes `OutOfFoldPredictions.images`, and `node`, the
# nearest sub-category, the tree's nodes. NaN means unknown.
_PLACE = [("image", np.int32), ("box", np.float64, 4), ("node", np.int32)]
DETECTION = np.dtype([*_PLACE, ("score", np.float32)])
LABEL = np.dtype(
    [
        *_PLACE,
        ("margin", np.float32),  # the model's score for the box; -inf if it cannot judge such a box
        ("fit", np.float32),  # its IoU with an object, as the box head predicts it
        ("decoy_margin", np.float32),  # the same two for a box of its size on the background
        ("decoy_fit", np.float32),
        ("node_probability", np.float32),  # under the sub-category that scores it best
        ("ablated", np.float32),  # the share of the selective rounds that dropped it
        ("isolation", np.float32),  # the share of boxes with closer neighbours in the VSN
    ]
)
OTHER = np.dtype([*_PLACE, ("margin", np.float32), ("fit", np.float32), ("class", np.int32)])


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """For one class."""

    images: tuple[tuple[str, str], ...]  # the name and fingerprint of each
    labels: np.ndarray  # LABEL rows, by image: the boxes of the class that were not difficult or excluded
    detections: np.ndarray  # DETECTION rows, by image and best first
    hits: np.ndarray  # (detections,) int8: 1 on a label, 0 on none, -1 where that says nothing
    others: np.ndarray  # OTHER rows, by image: the usable boxes of all other classes

    @staticmethod
    def of(
        class_name: str, records: Sequence[ImageRecord], by_image: Sequence[Detections]
    ) -> "OutOfFoldPredictions":
        """From each image's out-of-fold detections of the class, best first, scored by their margins.

        A box scores as the best detection on it. With none, a box of the class scores like the background,
        and one of another class is not judged. The caller may fill in better measures afterwards.
        """
        labels, detections, hits, others = [], [], [], []
        classes: dict[str, int] = {}
        for number, (record, found) in enumerate(zip(records, by_image, strict=True)):
            scores = found.confidence
            detections += [(number, box, 0, score) for box, score in zip(found.xyxy, scores, strict=True)]
            # Scores are calibrated on the hits, so the test split's labels do not count.
            counts = record.split in ("train", "val") and record.is_complete_for(class_name)
            targets = match(found.xyxy, GroundTruth.of(record, class_name))
            hits += np.where(counts & (targets != IGNORED), targets >= 0, -1).tolist()

            usable = [label for label in record.labels if label.usable]
            on_box = box_iou(np.reshape([label.box for label in usable], (-1, 4)), found.xyxy) >= MIN_IOU
            margins = np.where(on_box, scores, -np.inf).max(axis=1, initial=-np.inf)
            for label, margin in zip(usable, margins, strict=True):
                place = number, label.box, 0
                if label.class_name != class_name:
                    others.append(
                        (*place, margin, np.nan, classes.setdefault(label.class_name, len(classes)))
                    )
                elif not label.ignored:
                    labels.append((*place, max(margin, LOWEST_MARGIN), np.nan, LOWEST_MARGIN, *[np.nan] * 4))
        return OutOfFoldPredictions(
            tuple((record.name, record.fingerprint) for record in records),
            np.array(labels, LABEL),
            np.array(detections, DETECTION),
            np.array(hits, np.int8),
            np.array(others, OTHER),
        )
