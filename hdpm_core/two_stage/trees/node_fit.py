"""What a run keeps of each trained node. The nodes' weights are only in the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdpm_core.base.archive import Archive, Arrays
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.tree import NodeFit

FOUND_MARGIN = -0.2  # from which a node is said to find a box
_LEAST_TELLING = 0.25  # the recall of a whole class, below which its nodes' say nothing
_MARGIN_CALIBRATION = Calibration(slope=3.0, intercept=1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class RoiFit(NodeFit):
    outliers: np.ndarray  # (samples,) bool: ablated. Only a root has any, since they join no sub-category

    @staticmethod
    def of(validation_ap: float, margins: np.ndarray, outliers: np.ndarray) -> "RoiFit":
        """`margins` (samples,) are out of fold, and of the boxes as they are labelled."""
        return RoiFit(
            validation_ap=validation_ap,
            margin_calibration=_MARGIN_CALIBRATION,
            found_margins=margins,
            fitted_margins=margins,
            outliers=outliers,
        )

    @property
    def ablation_counts(self) -> np.ndarray:
        return np.array([self.outliers, np.full_like(self.outliers, self.outliers.any())], int)

    def why_ablated(self, sample: int, title: str) -> str:
        return "Training left it out, since models that had not seen this box take it for a mistake."

    def recall(self, samples: tuple[int, ...]) -> float | None:
        """An SVM with few examples puts nearly all below the margin, though the model finds them."""
        found = self.found_margins >= FOUND_MARGIN
        return float(found[list(samples)].mean()) if found.mean() >= _LEAST_TELLING else None

    def to_archive(self) -> Archive:
        return {"validation_ap": self.validation_ap}, {
            "margins": self.found_margins,
            "ablated": self.outliers,
        }

    @staticmethod
    def from_archive(header: dict[str, Any], arrays: Arrays, _images: int) -> "RoiFit":
        if (log := arrays.get("fates")) is not None:  # version 4, where a fate of 2 is ablation
            margins = arrays["found_margins"]
            arrays = {
                "margins": margins,
                "ablated": np.isin(range(len(margins)), log["sample"][log["fate"] == 2]),
            }
        margins = arrays["margins"].astype(np.float32, casting="equiv")
        return RoiFit.of(
            float(header["validation_ap"]), margins, arrays["ablated"].reshape(margins.shape) > 0
        )
