"""Keeping the thresholds that the user has chosen with a run or a model file."""

from collections.abc import Mapping
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.model.model_file import RUN_MODEL, save_thresholds
from hdpm_core.runs.run_folder import is_run, read_header


def keep_thresholds(path: Path, thresholds: Mapping[str, float]) -> None:
    """The classes that are not named go back to the trained ones.

    Training writes a run's model anew until the run is finished, and never afterwards.
    """
    file = path / RUN_MODEL if path.is_dir() else path
    if file.name == RUN_MODEL and is_run(file.parent) and read_header(file.parent).classes_left:
        raise HdpmError(
            f"The run in {file.parent} is unfinished, and training would replace its model. "
            "Finish it before you save thresholds, or save the model as a file and set them there."
        )
    save_thresholds(file, thresholds)
