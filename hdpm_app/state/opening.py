"""Opening a path, for a job to do. A dataset opens without waiting for the slow imports."""

import gc
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hdpm_app.state.loading import tasks
from hdpm_app.state.tracing import relocated
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.collector import collector_paused
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.model.model import Model
from hdpm_core.runs.run_folder import RUN_FILE, Run, is_run

_OTHER_MODELS = {".onnx", ".pt", ".pth"}
_LABEL_FILES = {".yaml", ".yml", ".json", ".xml", ".csv", ".txt"}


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
        if path.suffix.lower() in _OTHER_MODELS:
            raise HdpmError(
                f"{path.name} is a model for other programs. Open a .hdpm file or a run's folder."
            )
        if path.suffix.lower() in _LABEL_FILES:
            raise HdpmError(f"{path.name} is not a model. To open a dataset, choose its whole folder.")
        return Opened(path, model=tasks.load_model(path))
    if not is_run(path):
        return Opened(path, _open_dataset(path, monitor))
    run = tasks.load_run(path)
    try:
        root = run.dataset_path if run.dataset_path.is_dir() else homes.get(path, run.dataset_path)
        editor = _open_dataset(root, monitor)
        return Opened(path, editor, relocated(run, editor.dataset))
    except HdpmError as error:
        return Opened(path, run=run, problem=f"The run is open, but its dataset is not. {error}")


def _open_dataset(path: Path, monitor: Monitor) -> DatasetEditor:
    with collector_paused():
        editor = DatasetEditor.open(path, monitor)
        editor.dataset.build_indexes()
        gc.freeze()  # or each full collection would halt the window. Having no cycles, it is still freed
    return editor


def open_demo(folder: Path, monitor: Monitor) -> Opened:
    demo = tasks.draw_demo(folder.resolve(), monitor=monitor)
    editor = DatasetEditor.open(demo.folder, monitor)
    return Opened(demo.folder, editor, demo_class=demo.class_name, photos=demo.photos)
