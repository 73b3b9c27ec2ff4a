"""What a class's tree yields for detection: its selected nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.ops.detections import Detections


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
    box_head: WindowBoxHead | None = None

    @property
    def calibrated(self) -> bool:
        return self.nodes[0].calibration is not None

    def fuse(self, by_node: Sequence[Detections]) -> Detections:
        """The class's calibrated detections, from the raw ones of its first nodes, or of all."""
        from hdpm_core.classic.fusion import calibrate, fuse_by_max, fuse_by_vote  # they load Numba

        if self.vote_calibration:
            return calibrate(fuse_by_vote(by_node, self.nms_threshold), self.vote_calibration)
        pairs = zip(by_node, self.nodes, strict=False)
        return fuse_by_max([calibrate(found, node.calibration) for found, node in pairs], self.nms_threshold)
