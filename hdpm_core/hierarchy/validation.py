"""How nodes, alone and together, do on the images that none of them trained on."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.dpm.detection import find_by_vote
from hdpm_core.dpm.model import LOWEST_MARGIN, Dpm
from hdpm_core.dpm.packing import pack
from hdpm_core.features.pyramid import Backbone
from hdpm_core.head.box_head import BoxHead
from hdpm_core.hierarchy.fusion import fuse_by_max, fuse_by_vote
from hdpm_core.hierarchy.training_set import TrainingImage
from hdpm_core.hierarchy.tree import VALIDATION_RECORD, NodeFit
from hdpm_core.metrics.average_precision import PrecisionRecall
from hdpm_core.metrics.matching import IGNORED, match

# A detection that counts. `image` indexes the validation images.
OUTCOME = np.dtype([("image", np.int32), ("score", np.float64), ("hit", np.bool_)])


class Validation:
    def __init__(self, images: Sequence[TrainingImage], nms_threshold: float) -> None:
        self._images, self._nms_threshold = images, nms_threshold
        self.positives = np.array([image.truth.positives for image in images], np.int64)

    def scan(self, dpm: Dpm, box_head: BoxHead | None, backbone: Backbone, monitor: Monitor) -> np.ndarray:
        """VALIDATION_RECORD rows, image by image and best first."""
        packed = pack(dpm, backbone)

        def scan_image(index: int) -> np.ndarray:
            pyramid, limit = self._images[index].scene.pyramid(), self._nms_threshold
            found = find_by_vote(pyramid, dpm, packed, backbone, LOWEST_MARGIN, limit, box_head=box_head)
            rows = np.zeros(len(found.scores), VALIDATION_RECORD)
            rows["image"], rows["box"] = index, found.boxes
            rows["score"], rows["margin"] = found.scores, found.windows["score"]
            return rows

        return np.concatenate(
            [np.zeros(0, VALIDATION_RECORD), *monitor.map(scan_image, range(len(self._images)))]
        )

    def outcomes_of_scan(self, rows: np.ndarray, measure: str) -> np.ndarray:
        """OUTCOME rows, scored by the rows' "score" or "margin"."""
        return self._outcomes([(part["box"], part[measure]) for part in self._by_image(rows)])

    def outcomes_together(self, fits: Sequence[NodeFit], fusion: str) -> np.ndarray:
        """OUTCOME rows of the nodes' pooled detections. A joint vote's scores are not yet probabilities."""
        joint_vote = fusion == "vote"
        pool = fuse_by_vote if joint_vote else fuse_by_max
        per_node = [
            [
                (part["box"], part["score"] if joint_vote else fit.calibration.probability(part["score"]))
                for part in self._by_image(fit.detections)
            ]
            for fit in fits
        ]
        return self._outcomes([pool(found, self._nms_threshold)[:2] for found in zip(*per_node, strict=True)])

    def curve(self, outcomes: np.ndarray) -> PrecisionRecall:
        return PrecisionRecall.of(outcomes["score"], outcomes["hit"], int(self.positives.sum()))

    def _by_image(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.searchsorted(rows["image"], np.arange(len(self._images))))[1:]

    def _outcomes(self, found: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        parts = [np.zeros(0, OUTCOME)]
        for index, (boxes, scores) in enumerate(found):
            matches = match(boxes, self._images[index].truth)
            part = np.zeros(len(matches), OUTCOME)
            part["image"], part["score"], part["hit"] = index, scores, matches >= 0
            parts.append(part[matches != IGNORED])
        return np.concatenate(parts)
