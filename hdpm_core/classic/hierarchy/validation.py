"""How nodes, alone and together, do on the images that none of them trained on."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.detection import find_by_vote
from hdpm_core.classic.dpm.model import LOWEST_MARGIN, Dpm
from hdpm_core.classic.dpm.packing import pack
from hdpm_core.classic.features.pyramid import FeatureExtractor
from hdpm_core.classic.fusion import calibrate, fuse_by_max, fuse_by_vote
from hdpm_core.classic.hierarchy.training_set import TrainingImage
from hdpm_core.classic.tree import VALIDATION_RECORD, WindowFit
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.matching import IGNORED, match
from hdpm_core.ops.detections import Detections


class Validation:
    def __init__(self, images: Sequence[TrainingImage], nms_threshold: float) -> None:
        self._images, self._nms_threshold = images, nms_threshold
        self._truths = [image.truth for image in images]
        self._detections: dict[WindowFit, list[Detections]] = {}  # selection asks for each node many times
        self.positives = np.array([image.truth.positives for image in images], np.int64)

    def scan(
        self, dpm: Dpm, box_head: WindowBoxHead | None, backbone: FeatureExtractor, monitor: Monitor
    ) -> np.ndarray:
        """VALIDATION_RECORD rows, image by image and best first."""
        packed = pack(dpm, backbone)

        def scan_image(index: int) -> np.ndarray:
            pyramid, limit = self._images[index].scene.pyramid(), self._nms_threshold
            found, windows = find_by_vote(
                pyramid, dpm, packed, backbone, LOWEST_MARGIN, limit, box_head=box_head
            )
            rows = np.zeros(len(found), VALIDATION_RECORD)
            rows["image"], rows["box"] = index, found.xyxy
            rows["score"], rows["margin"] = found.confidence, windows["score"]
            return rows

        return np.concatenate(
            [np.zeros(0, VALIDATION_RECORD), *monitor.map(scan_image, range(len(self._images)))]
        )

    def matches(self, rows: np.ndarray) -> Matches:
        """Of one node's VALIDATION_RECORD rows."""
        return Matches.of(self.by_image(rows), self._truths)

    def margins(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The margin of each row that counts, and whether the row is a true positive."""
        pairs = zip(self.by_image(rows), self._truths, strict=True)
        targets = np.concatenate([np.zeros(0, int), *(match(found.xyxy, truth) for found, truth in pairs)])
        return rows["margin"][targets != IGNORED], targets[targets != IGNORED] >= 0

    def fused_matches(self, fits: Sequence[WindowFit], fusion: str) -> Matches:
        """Of the nodes together. The scores of a vote are not yet probabilities."""
        for fit in fits:
            if fit not in self._detections:
                self._detections[fit] = self.by_image(fit.detections)
        by_node = [self._detections[fit] for fit in fits]
        if fusion == "max":
            by_node = [[calibrate(found, fit.calibration) for found in self._detections[fit]] for fit in fits]
        fuse = {"vote": fuse_by_vote, "max": fuse_by_max}[fusion]
        return Matches.of(
            [fuse(found, self._nms_threshold) for found in zip(*by_node, strict=True)], self._truths
        )

    def by_image(self, rows: np.ndarray) -> list[Detections]:
        parts = np.split(rows, np.searchsorted(rows["image"], np.arange(len(self._images))))[1:]
        return [Detections.of(part["box"], part["score"]) for part in parts]
