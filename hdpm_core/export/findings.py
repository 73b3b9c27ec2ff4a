"""What a model found in one image, packed so that many thousands of images fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hdpm_core.data.boxes import Box
from hdpm_core.detector.model import Detection


@dataclass(frozen=True)
class Photo:
    path: Path
    upright: bool = True  # as in `ImageRecord`


@dataclass(frozen=True, eq=False)
class Finding:
    """The detections (n,) of one photo, best first."""

    photo: Photo
    size: tuple[int, int]  # width, height
    scores: np.ndarray
    class_names: tuple[str, ...]
    node_ids: tuple[str, ...]
    boxes: np.ndarray  # (n, 4)
    parts: np.ndarray  # (parts of all, 4)
    first_parts: np.ndarray  # (n + 1,) where each one's parts begin

    @staticmethod
    def of(photo: Photo, size: tuple[int, int], detections: Sequence[Detection]) -> "Finding":
        return Finding(
            photo,
            size,
            np.array([each.score for each in detections]),
            tuple(each.class_name for each in detections),
            tuple(each.node_id for each in detections),
            np.array([each.box for each in detections]),
            np.array([part for each in detections for part in each.parts], np.float32),
            np.cumsum([0, *(len(each.parts) for each in detections)]),
        )

    def detections(self, thresholds: dict[str, float]) -> list[Detection]:
        """Those that reach the threshold of their class."""
        return [
            Detection(name, score, Box(*self.boxes[index].tolist()), self.node_ids[index], self._parts(index))
            for index, (name, score) in enumerate(zip(self.class_names, self.scores.tolist(), strict=True))
            if score >= thresholds[name]
        ]

    def boxes_above(self, thresholds: dict[str, float]) -> list[Box]:
        """The boxes of `detections`, much sooner."""
        reached = self.scores >= [thresholds[name] for name in self.class_names]
        return [Box(*row) for row in self.boxes[reached].tolist()]

    def _parts(self, index: int) -> tuple[Box, ...]:
        rows = self.parts[self.first_parts[index] : self.first_parts[index + 1]]
        return tuple(Box(*row) for row in rows.tolist())


@dataclass(frozen=True)
class Results:
    """What is to be exported."""

    findings: Sequence[Finding]
    thresholds: dict[str, float]  # for every class of the model, in its order
    calibrated: bool

    def of(self, finding: Finding) -> list[Detection]:
        return finding.detections(self.thresholds)
