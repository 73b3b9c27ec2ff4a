"""From a path that the user picked to a dataset."""

from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.editor import DatasetEditor


def open_dataset(path: Path | str, monitor: Monitor | None = None) -> Dataset:
    """What the files say, with the user's unsaved edits applied. Nothing is written into the dataset."""
    return DatasetEditor.open(Path(path), monitor).dataset
