"""Hierarchical Deformable Part Models: everything but the window and the command line.

The public API is the names below; see docs/reference/python.md.
Each is imported on first use, since some load Numba or SciPy.
"""

import os
from importlib import import_module
from typing import Any

# ONNX Runtime reads this once, as it is imported. Without it, it stores a device id and reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_HOMES = {
    "Camera": "data.camera",
    "DetectOptions": "model.model",
    "HdpmError": "base.errors",
    "Monitor": "base.monitor",
    "Notice": "base.events",
    "Progress": "base.events",
    "Queue": "review.queue",
    "Settings": "model.settings",
    "Stopped": "base.errors",
    "boxes_at": "segmentation.clicks",
    "detect_video": "model.video",
    "evaluate": "evaluation.scoring",
    "export_video": "export.video",
    "export_onnx": "export.onnx_file",
    "gather_evidence": "review.gathering",
    "load_model": "model.model_file",
    "load_run": "runs.run_folder",
    "open_dataset": "data.opening",
    "open_video": "data.video",
    "rank_outliers": "review.outliers",
    "read_image": "data.images",
    "save_model": "model.model_file",
    "train": "runs.training",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
