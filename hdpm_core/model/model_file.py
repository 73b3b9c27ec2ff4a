"""Model files: everything that detection needs, and nothing about the training data."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdpm_core.base.archive import check_format, explaining, finite_numbers, read_archive, write_archive
from hdpm_core.base.errors import HdpmError
from hdpm_core.model.detector import detector_named
from hdpm_core.model.model import Model

MODEL_SUFFIX = ".hdpm"
RUN_MODEL = f"model{MODEL_SUFFIX}"  # its name in a run folder
_FORMAT, _VERSION = "HDPM model", 5
_CHOSEN = "chosen_thresholds"


def save_model(model: Model, path: Path | str) -> None:
    """Write a model, with its chosen thresholds, as one `.hdpm` file in place of any that is there."""
    content, arrays = detector_named(model.detector).model_archive(model)
    header = {"format": _FORMAT, "version": _VERSION, "detector": model.detector, **content}
    write_archive(Path(path), _with_chosen_thresholds(header, model), arrays)


def load_model(path: Path | str) -> Model:
    """Open a model file of any version, a run folder's model or a voc-release5 `.mat` file.

    For example:

        model = load_model("fish.hdpm")
        model.thresholds  # the lowest confidence that it reports, by class: {"fish": 0.41}
    """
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
        detector = detector_named(header.get("detector", "sliding_window"))  # unnamed before version 5
        return detector.read_model(path, header, arrays).with_thresholds(chosen)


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
