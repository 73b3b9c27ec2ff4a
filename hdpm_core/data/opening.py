"""From a path that the user picked to a dataset."""

from pathlib import Path

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.editor import DatasetEditor


def open_dataset(path: Path | str, monitor: Monitor | None = None) -> Dataset:
    """Read a folder of images and labels in any format of `formats.registry.READERS`, or with no labels.

    The user's unsaved edits are applied, and no image or label file is changed. A bad file becomes one of
    `Dataset.problems`; HdpmError is raised only if nothing can be used. `monitor` gets the progress, and can
    stop the reading. To change labels, use `DatasetEditor.open` instead.

        dataset = open_dataset("pets")
        dataset.class_counts()  # boxes: {"cat": 120, "dog": 85}
        dataset.split_counts()  # images: {"train": 160, "test": 40}
    """
    return DatasetEditor.open(Path(path), monitor).dataset
