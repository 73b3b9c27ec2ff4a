"""What a tree of sliding-window DPMs keeps beyond any other tree: its scale, and each node's detector."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.archive import Archive, Arrays, finite_numbers
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.box_head.network import WindowBoxHead
from hdpm_core.classic.dpm.model import Dpm
from hdpm_core.classic.dpm.training.ablation import SAMPLE_LOG_RECORD, SampleStatus, ablation_counts
from hdpm_core.classic.features.scale import FULL_SIZE, ScanScale
from hdpm_core.classic.files import box_head_from_arrays, box_head_to_arrays, dpm_from_arrays, dpm_to_arrays
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.tree import Node, NodeFit, Tree

# A node's detection on a validation image, which `image` indexes. `margin` is of its best window.
VALIDATION_RECORD = np.dtype(
    [("image", np.int32), ("box", np.float64, 4), ("score", np.float64), ("margin", np.float32)]
)
_MARGINS = ("found_margins", "fitted_margins")


@dataclass(frozen=True, eq=False)
class WindowTree(Tree):
    scale: ScanScale = FULL_SIZE  # at which the nodes were trained

    def detector_entries(self) -> dict[str, Any]:
        return {"scale": asdict(self.scale)}


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowFit(NodeFit):
    dpm: Dpm
    calibration: Calibration  # of a detection's score
    detections: np.ndarray  # VALIDATION_RECORD rows
    sample_log: np.ndarray  # SAMPLE_LOG_RECORD rows
    box_head: WindowBoxHead | None = None  # the root's alone: it serves the whole class

    @cached_property
    def ablation_counts(self) -> np.ndarray:
        return ablation_counts(self.sample_log, len(self.found_margins))

    @cached_property
    def borrowed(self) -> frozenset[int]:
        return frozenset(self.sample_log["sample"][self.sample_log["fate"] == SampleStatus.BORROWED].tolist())

    def why_ablated(self, sample: int, title: str) -> str:
        dropped, rounds = self.ablation_counts[:, sample]
        return (
            f"“{title}” left it out of {dropped} of {rounds} rounds, as one of its weakest examples. "
            "The box may well be right."
        )

    def filter_pictures(
        self, tree: Tree, run: Path | None, monitor: Monitor
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        from hdpm_core.classic.filter_pictures import filter_pictures  # it loads Numba

        return filter_pictures(self.dpm, self.sample_log, tree.samples, scale_of(tree), run, monitor)

    def to_archive(self) -> Archive:
        header = {
            "calibration": asdict(self.calibration),
            "margin_calibration": asdict(self.margin_calibration),
            "validation_ap": self.validation_ap,
            "stale": self.stale,
        }
        arrays = {name: getattr(self, name) for name in (*_MARGINS, "detections")} | {
            "fates": self.sample_log
        }
        return header, arrays | box_head_to_arrays(self.box_head, "dpm") | dpm_to_arrays(self.dpm, "dpm")

    @staticmethod
    def from_archive(channels: int, header: dict[str, Any], arrays: Arrays, images: int) -> "WindowFit":
        """For filters of so many `channels`, and a tree that holds so many `images` out."""
        found, fitted = (arrays[name].astype(np.float32, casting="equiv") for name in _MARGINS)
        log = arrays["fates"].astype(SAMPLE_LOG_RECORD, casting="equiv")
        detections = arrays["detections"].astype(VALIDATION_RECORD, casting="equiv")
        if not (
            np.isin(log["sample"], range(len(found))).all()
            and np.isin(detections["image"], range(images)).all()
        ):
            raise ValueError("it belongs to another tree")
        return WindowFit(
            validation_ap=float(header["validation_ap"]),
            margin_calibration=Calibration(**finite_numbers(header["margin_calibration"])),
            found_margins=found,
            fitted_margins=fitted,
            stale=bool(header["stale"]),
            dpm=dpm_from_arrays(arrays, "dpm", channels),
            calibration=Calibration(**finite_numbers(header["calibration"])),
            detections=detections,
            sample_log=log,
            box_head=box_head_from_arrays(arrays, "dpm", channels),
        )


def window_fit(node: Node) -> WindowFit | None:
    return node.fit if isinstance(node.fit, WindowFit) else None


def fit_of(node: Node) -> WindowFit:
    """Of a node that has been trained."""
    assert isinstance(node.fit, WindowFit)
    return node.fit


def scale_of(tree: Tree) -> ScanScale:
    assert isinstance(tree, WindowTree)
    return tree.scale
