"""Model files: everything that detection needs, and nothing about the training data."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hdpm_core.base.archive import check_format, explaining, finite_numbers, read_archive, write_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.class_model import ClassModel, NodeModel
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.files import (
    backbone_from_archive,
    backbone_to_archive,
    box_head_from_arrays,
    box_head_to_arrays,
    dpm_from_arrays,
    dpm_to_arrays,
)
from hdpm_core.classic.model import SlidingWindowModel
from hdpm_core.metrics.calibration import Calibration
from hdpm_core.model.model import Model

MODEL_SUFFIX = ".hdpm"
RUN_MODEL = f"model{MODEL_SUFFIX}"  # its name in a run folder
_FORMAT, _VERSION = "HDPM model", 4
_CHOSEN = "chosen_thresholds"
_TWO_STAGE = "two_stage"  # a file that names no detector holds sliding windows
_MOST_COMPONENTS = 500


def save_model(model: Model, path: Path | str) -> None:
    if isinstance(model, SlidingWindowModel):
        content, arrays = _sliding_window_to_archive(model)
    else:
        from hdpm_core.two_stage.files import TwoStageModel, two_stage_to_archive

        assert isinstance(model, TwoStageModel)
        content, arrays = two_stage_to_archive(model)
        content["detector"] = _TWO_STAGE
    header = {"format": _FORMAT, "version": _VERSION, **content}
    write_archive(Path(path), _with_chosen_thresholds(header, model), arrays)


def _sliding_window_to_archive(model: SlidingWindowModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    classes = []
    features, arrays = backbone_to_archive(model.backbone)
    for class_index, entry in enumerate(model.classes):
        nodes = []
        arrays |= box_head_to_arrays(entry.box_head, f"{class_index}/0")
        for node_index, node in enumerate(entry.nodes):
            nodes.append({"id": node.id, "calibration": node.calibration and asdict(node.calibration)})
            arrays |= dpm_to_arrays(node.dpm, f"{class_index}/{node_index}")
        thresholds = {"threshold": entry.threshold, "root_threshold": entry.root_threshold}
        classes.append(
            {
                "name": entry.name,
                "scale": asdict(entry.scale),
                "levels_per_octave": entry.levels_per_octave,
                "most_covered": entry.nms_threshold,
                **thresholds,
                "vote_calibration": entry.vote_calibration and asdict(entry.vote_calibration),
                "nodes": nodes,
            }
        )
    return {**features, "classes": classes}, arrays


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
            return _load_mat(path)
        header, arrays = read_archive(path)
        check_format(path, header, _FORMAT, _VERSION)
        chosen = finite_numbers(header.get(_CHOSEN, {}))
        if header.get("detector") == _TWO_STAGE:
            from hdpm_core.two_stage.files import two_stage_from_archive  # it loads Numba

            return two_stage_from_archive(header, arrays).with_thresholds(chosen)
        backbone = backbone_from_archive(path, header, arrays)
        classes = tuple(
            _class_model(entry, arrays, index, backbone.channels)
            for index, entry in enumerate(header["classes"])
        )
        if not classes or not all(entry.nodes for entry in classes):
            raise ValueError("it holds no detector")
        return SlidingWindowModel(classes, backbone).with_thresholds(chosen)


def save_thresholds(path: Path, thresholds: Mapping[str, float]) -> None:
    """Store `Model.with_thresholds` in a model file of any kind or version, and change nothing else in it."""
    if path.suffix.lower() == ".mat":
        raise HdpmError(f"{path} is a voc-release5 file, which cannot hold chosen thresholds.")
    model = load_model(path).with_thresholds(thresholds)
    with explaining(path, "model"):
        header, arrays = read_archive(path)
    write_archive(path, _with_chosen_thresholds(header, model), arrays)


def _with_chosen_thresholds(header: dict[str, Any], model: Model) -> dict[str, Any]:
    rest = {key: value for key, value in header.items() if key != _CHOSEN}
    return rest | {_CHOSEN: dict(model.chosen_thresholds)} if model.chosen_thresholds else rest


def _load_mat(path: Path) -> Model:
    """SciPy's reader can crash on a damaged file, which must not take a window or a training with it."""
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder, RUN_MODEL)
        command = [sys.executable, "-P", "-m", "hdpm_core.classic.mat_file", str(path), str(converted)]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
        }
        result = subprocess.run(command, env=environment, capture_output=True)
        if result.returncode != 0:
            raise HdpmError(result.stdout.decode() or f"Cannot open the model {path}: it is damaged.")
        return load_model(converted)


def _class_model(
    entry: dict[str, Any], arrays: dict[str, np.ndarray], index: int, channels: int
) -> ClassModel:
    nodes: list[NodeModel] = []
    for node_index, node in enumerate(entry["nodes"]):
        dpm = dpm_from_arrays(arrays, f"{index}/{node_index}", channels)
        nodes.append(NodeModel(str(node["id"]), dpm, _calibration(node["calibration"])))
    limits = finite_numbers({name: entry[name] for name in ("most_covered", "threshold", "root_threshold")})
    limits["nms_threshold"] = limits.pop("most_covered")
    if sum(len(node.dpm.components) for node in nodes) > _MOST_COMPONENTS:
        raise ValueError(f"a class has more than {_MOST_COMPONENTS} components")
    if entry["levels_per_octave"] not in range(1, 21):
        raise ValueError("the levels of an octave are out of range")
    return ClassModel(
        str(entry["name"]),
        tuple(nodes),
        ScanScale(**finite_numbers(entry["scale"])),
        int(entry["levels_per_octave"]),
        **limits,
        vote_calibration=_calibration(entry.get("vote_calibration")),
        box_head=box_head_from_arrays(arrays, f"{index}/0", channels),
    )


def _calibration(entry: dict[str, Any] | None) -> Calibration | None:
    return Calibration(**finite_numbers(entry)) if entry else None
