"""Choosing the reader for a folder. Each format is a package of its own, whose reader returns a `Dataset`."""

from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.voc.reader import read_voc


def read_files(path: Path, monitor: Monitor) -> Dataset:
    """What the dataset's own files say, without the user's edits."""
    try:
        root = path.resolve(strict=True)
        if not root.is_dir():
            raise HdpmError(
                f"{path} is a file. Choose the folder that holds the images and their annotations."
            )
        return read_voc(root, monitor)
    except OSError as error:
        raise HdpmError(f"Cannot open {error.filename or path}: {error.strerror}.") from error
