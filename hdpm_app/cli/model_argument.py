"""The MODEL that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def model_place(path: Path | None) -> Path | None:
    """For a dataset's folder, the run that is in use there."""
    from hdpm_core.data.project import Project
    from hdpm_core.runs.run_folder import is_run

    if path is None or is_run(path) or not Project(path).folder.is_dir():
        return path
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.runs.project_runs import list_runs, run_in_use

    dataset = open_dataset(path)
    run = run_in_use(list_runs(dataset), Project(dataset.root).settings().run_in_use)
    return run.folder if run else path


ModelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A run's folder, a model file, or a dataset's folder for the run in use.",
        callback=model_place,
    ),
]
