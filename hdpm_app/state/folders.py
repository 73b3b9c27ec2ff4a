"""Names for the files and folders that the window makes."""

import itertools
import re
from datetime import datetime
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import data_folder


def file_name(text: str) -> str:
    """`text` with nothing left that a file system could take for a path."""
    return re.sub(r"\W+", "-", text).strip("-")[:30] or "unnamed"


def new_run_folder(dataset: Path, class_name: str) -> Path:
    name = f"{file_name(dataset.name)}_{file_name(class_name)}_{datetime.now():%Y-%m-%d_%H%M}"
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
