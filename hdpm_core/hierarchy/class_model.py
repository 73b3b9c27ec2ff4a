"""What a class's tree yields for detection: its selected nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hdpm_core.dpm.model import Dpm
from hdpm_core.features.scale import ScanScale
from hdpm_core.head.box_head import BoxHead
from hdpm_core.metrics.calibration import Calibration

if TYPE_CHECKING:
    from hdpm_core.hierarchy.fusion import Pooled


@dataclass(frozen=True, eq=False)
class NodeModel:
    id: str
    dpm: Dpm
    calibration: Calibration | None  # none for a voc-release5 model, which is its class's only node


@dataclass(frozen=True, eq=False)
class ClassModel:
    name: str
    nodes: tuple[NodeModel, ...]  # the root first
    scale: ScanScale
    levels_per_octave: int
    nms_threshold: float  # the share of a box that a better one may cover
    threshold: float
    root_threshold: float  # for the root alone
    vote_calibration: Calibration | None = None  # if the nodes vote together; otherwise the surest decides
    box_head: BoxHead | None = None

    def pool(self, found: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Pooled":
        """The class's detections, from the boxes and raw scores of its first nodes, or of all."""
        from hdpm_core.hierarchy.fusion import fuse_by_max, fuse_by_vote

        if self.vote_calibration:
            boxes, scores, leaders = fuse_by_vote(found, self.nms_threshold)
            return boxes, self.vote_calibration.probability(scores), leaders
        calibrated = [
            (boxes, node.calibration.probability(scores) if node.calibration else scores)
            for node, (boxes, scores) in zip(self.nodes, found, strict=False)
        ]
        return fuse_by_max(calibrated, self.nms_threshold)
