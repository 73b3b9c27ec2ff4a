"""From a path that the user picked to a dataset."""

from dataclasses import replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.labels import unusable_problems
from hdpm_core.data.voc.reader import read_voc


def open_dataset(path: Path, monitor: Monitor | None = None) -> Dataset:
    """What the files say."""
    root = Path(path).resolve()
    if not root.is_dir():
        raise HdpmError(f"There is no folder {path}.")
    dataset = read_voc(root, monitor or Monitor())
    unusable = (problem for image in dataset.images for problem in unusable_problems(image))
    return replace(dataset, problems=(*dataset.problems, *unusable))
