"""Opening the MODEL that a command is given."""

from contextlib import suppress
from pathlib import Path

from hdpm_app.cli.output import note
from hdpm_core.base.errors import HdpmError
from hdpm_core.model.model import Model
from hdpm_core.model.model_file import load_model
from hdpm_core.runs.run_folder import RunHeader, read_header


def open_model(path: Path) -> Model:
    model, header = load_model(path), run_header(path)
    if header and header.classes_left:
        note(f"The run in {path} is unfinished, so its model is not the final one. 'hdpm train' resumes it.")
    return model


def run_header(path: Path) -> RunHeader | None:
    """None for a model file, and for a folder whose model is all that can be read."""
    with suppress(HdpmError):
        return read_header(path)
    return None
