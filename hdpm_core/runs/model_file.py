"""Model files: everything that detection needs, and nothing about the training data."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.evaluation.calibration import Calibration
from hdpm_core.features.extractors import CHANNELS
from hdpm_core.features.scale import ScanScale
from hdpm_core.hierarchy.detector import ClassModel, Model, NodeModel
from hdpm_core.runs.archive import check_format, explaining, read_archive, write_archive
from hdpm_core.runs.dpm_arrays import dpm_from_arrays, dpm_to_arrays
from hdpm_core.runs.mat_file import read_mat_model

MODEL_SUFFIX = ".hdpm"
RUN_MODEL = f"model{MODEL_SUFFIX}"  # its name in a run folder
_FORMAT, _VERSION = "HDPM model", 1


def save_model(model: Model, path: Path | str) -> None:
    classes = []
    arrays: dict[str, np.ndarray] = {}
    for class_index, entry in enumerate(model.classes):
        nodes = []
        for node_index, node in enumerate(entry.nodes):
            nodes.append({"id": node.id, "calibration": node.calibration and asdict(node.calibration)})
            arrays |= dpm_to_arrays(node.dpm, f"{class_index}/{node_index}")
        thresholds = {"threshold": entry.threshold, "root_threshold": entry.root_threshold}
        classes.append(
            {
                "name": entry.name,
                "scale": asdict(entry.scale),
                "levels_per_octave": entry.levels_per_octave,
                **thresholds,
                "nodes": nodes,
            }
        )
    header = {"format": _FORMAT, "version": _VERSION, "features": model.features, "classes": classes}
    write_archive(Path(path), header, arrays)


def load_model(path: Path | str) -> Model:
    """Open a model file, a run folder's model or a voc-release5 `.mat` file."""
    path = Path(path)
    if path.is_dir():
        if not (path / RUN_MODEL).exists():
            raise HdpmError(
                f"{path} holds no {RUN_MODEL}: it is not a run, or training stopped before its first model."
            )
        path /= RUN_MODEL
    with explaining(path, "model"):
        if path.suffix.lower() == ".mat":
            return read_mat_model(path)
        header, arrays = read_archive(path)
        check_format(path, header, _FORMAT, _VERSION)
        if header["features"] not in CHANNELS:
            raise HdpmError(f"{path} needs the features {header['features']!r}. Update HDPM to open it.")
        channels = CHANNELS[header["features"]]
        classes = tuple(
            _class_model(entry, arrays, index, channels) for index, entry in enumerate(header["classes"])
        )
        if not classes or not all(entry.nodes for entry in classes):
            raise ValueError("it holds no detector")
        return Model(header["features"], classes)


def _class_model(
    entry: dict[str, Any], arrays: dict[str, np.ndarray], index: int, channels: int
) -> ClassModel:
    nodes = tuple(
        NodeModel(
            str(node["id"]),
            dpm_from_arrays(arrays, f"{index}/{node_index}", channels),
            node["calibration"] and Calibration(**_numbers(node["calibration"])),
        )
        for node_index, node in enumerate(entry["nodes"])
    )
    thresholds = _numbers({name: entry[name] for name in ("threshold", "root_threshold")})
    if entry["levels_per_octave"] not in range(1, 21):
        raise ValueError("the levels of an octave are out of range")
    return ClassModel(
        str(entry["name"]),
        nodes,
        ScanScale(**_numbers(entry["scale"])),
        int(entry["levels_per_octave"]),
        **thresholds,
    )


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    if not all(math.isfinite(value) for value in values.values()):
        raise ValueError("a number is not finite")
    return {name: float(value) for name, value in values.items()}
