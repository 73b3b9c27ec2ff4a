"""The slow parts of the core, which take a second to import.

Only jobs use this module, through `loading.tasks`, on their own threads. Having one door also means
that two jobs never import Numba or SciPy at the same time.
"""

import gc
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hdpm_app.state.moving import relocated
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.data.collector import collector_paused
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.edits import DatasetEditor
from hdpm_core.demo.dataset import draw_demo
from hdpm_core.dpm.picture import component_pictures
from hdpm_core.features.extractors import extractor_named
from hdpm_core.hierarchy.detector import Model
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.evaluating import evaluate
from hdpm_core.runs.folder import RUN_FILE, Run, is_run, load_run, read_header
from hdpm_core.runs.model_file import load_model, save_model
from hdpm_core.runs.training import train

__all__ = [
    "component_pictures",
    "evaluate",
    "extractor_named",
    "load_model",
    "rank_outliers",
    "save_model",
]

# The libraries' objects live for good. Every full collection would go through them, and halt the window.
gc.freeze()


@dataclass(frozen=True)
class Opened:
    """What a path turned out to hold."""

    path: Path
    editor: DatasetEditor | None = None
    run: Run | None = None
    model: Model | None = None
    problem: str | None = None  # why a run comes without its dataset
    demo_class: str | None = None
    photos: tuple[Path, ...] = ()


def open_path(path: Path, homes: Mapping[Path, Path], monitor: Monitor) -> Opened:
    """A dataset, a run with its dataset, or a model file. `homes` says where each run's dataset was last."""
    path = path.resolve()
    if path.name == RUN_FILE:
        path = path.parent
    if path.is_file():
        return Opened(path, model=load_model(path))
    if not is_run(path):
        return Opened(path, _open_dataset(path, monitor))
    run = load_run(path)
    try:
        root = run.dataset_path if run.dataset_path.is_dir() else homes.get(path, run.dataset_path)
        editor = _open_dataset(root, monitor)
        return Opened(path, editor, relocated(run, editor.dataset))
    except HdpmError as error:
        return Opened(path, run=run, problem=f"The run is open, but its dataset is not. {error}")


def _open_dataset(path: Path, monitor: Monitor) -> DatasetEditor:
    with collector_paused():
        editor = DatasetEditor.open(path, monitor)
        # Both of these build an index on first use, which is better done here than on the window's thread.
        editor.dataset.class_counts()
        editor.dataset.image(editor.dataset.images[0].name)
        gc.freeze()  # as for the libraries; a dataset has no cycles, so it is still freed when it is closed
    return editor


def open_demo(folder: Path, monitor: Monitor) -> Opened:
    demo = draw_demo(folder.resolve(), monitor=monitor)
    editor = DatasetEditor.open(demo.folder, monitor)
    return Opened(demo.folder, editor, demo_class=demo.class_name, photos=demo.photos)


def start(
    dataset: Dataset,
    class_name: str,
    folder: Path,
    settings: Settings,
    earlier: Path | None,
    monitor: Monitor,
) -> Run:
    """Training starts from the `earlier` run, unless the user has deleted it."""
    start_from = earlier if earlier and is_run(earlier) else None
    return train(dataset, [class_name], folder, settings, monitor, start_from=start_from)


def resume(dataset: Dataset, folder: Path, monitor: Monitor) -> Run:
    header = read_header(folder)
    return train(dataset, header.class_names, folder, header.settings, monitor)


def latest_run(folders: list[Path], dataset: Dataset | None) -> Run | None:
    """The first of `folders` that the user has not deleted."""
    return next((relocated(load_run(folder), dataset) for folder in folders if is_run(folder)), None)
