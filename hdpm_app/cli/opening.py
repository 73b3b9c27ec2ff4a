"""Opening the MODEL and the DATASET that a command is given."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hdpm_app.cli.output import note
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.project_runs import keep_out_of_test
from hdpm_core.runs.run_folder import RunHeader, read_header


def open_model(path: Path) -> Model:
    model, header = load_model(path), run_header(path)
    if header and header.classes_left:
        note(f"The run in {path} is unfinished, so its model is not the final one. 'hdpm train' resumes it.")
    return model


def open_dataset_for(folder: Path, runs: Iterable[Path | None], monitor: Monitor) -> Dataset:
    """With nothing that these runs learnt from in an automatic test split."""
    dataset = open_dataset(folder, monitor)
    changed = keep_out_of_test(dataset, [run.resolve() for run in runs if run])
    return open_dataset(folder, monitor) if changed else dataset


def run_header(path: Path) -> RunHeader | None:
    """None for a model file, and for a folder whose model is all that can be read."""
    with suppress(HdpmError):
        return read_header(path)
    return None
