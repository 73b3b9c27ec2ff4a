"""Names for the files and folders that the window makes."""

import itertools
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder
from hdpm_core.model.settings import Settings


def file_name(text: str) -> str:
    """`text` with nothing left that a file system could take for a path."""
    return re.sub(r"\W+", "-", text).strip("-")[:30] or "unnamed"


def classes_name(class_names: Sequence[str]) -> str:
    """For a file that holds these classes."""
    return file_name(class_names[0]) if len(class_names) == 1 else f"{len(class_names)}-classes"


def new_run_folder(dataset: Path, class_names: Sequence[str], settings: Settings) -> Path:
    """The name is all that menus show of a run, so it holds each choice that the user made."""
    choices = file_name(f"{settings.features} {settings.preset}")
    name = f"{file_name(dataset.name)}_{classes_name(class_names)}_{choices}_{datetime.now():%Y-%m-%d_%H%M}"
    parent, numbers = data_folder() / "runs", itertools.count(2)
    folder = parent / name
    try:
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                folder.mkdir()  # claims the name, even against another window
                return folder
            except FileExistsError:
                folder = parent / f"{name}-{next(numbers)}"
    except OSError as error:
        raise HdpmError(f"Cannot make the folder {folder}: {error.strerror}.") from error
