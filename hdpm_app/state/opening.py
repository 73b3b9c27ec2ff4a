"""Opening a path, for a job to do. A dataset opens without waiting for the slow imports."""

import gc
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hdpm_app.state.loading import tasks
from hdpm_app.state.tracing import relocated
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.collector import collector_paused
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.project import PROJECT_FOLDER
from hdpm_core.model.model import Model
from hdpm_core.runs.project_runs import keep_out_of_test, known_places, open_project
from hdpm_core.runs.run_folder import RUN_FILE, Run, is_run, point_to_dataset
from hdpm_core.runs.training_set import TrainingSet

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
    moved_runs: Mapping[Path, Path] = field(default_factory=dict)  # into the project, just now


def open_path(
    path: Path, monitor: Monitor, dataset: Dataset | None = None, orphan: Path | None = None
) -> Opened:
    """A dataset, a run with its dataset, or a model file.

    A run whose dataset has gone is joined to the `dataset` that is open, if it is that one's. So is the
    `orphan`, such a run that is open, to a dataset.
    """
    path = path.resolve()
    if path.name in (RUN_FILE, PROJECT_FOLDER):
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
        opened = _open_dataset(path, monitor)
        return _joined(opened, orphan) if orphan and _fits(orphan, opened) else opened
    places = known_places(path)
    if dataset is not None and TrainingSet.of(path).is_from(dataset):
        places.append(dataset.root)
    try:
        return _joined(_open_dataset(next(filter(Path.is_dir, places), places[0]), monitor), path)
    except HdpmError as error:
        problem = f"The run is open, but its dataset is not. {error} Press “Locate the dataset” above."
        return Opened(path, run=tasks.load_run(path), problem=problem)


def locate_dataset(path: Path, orphan: Path, monitor: Monitor) -> Opened:
    opened = _open_dataset(path.resolve(), monitor)
    if not _fits(orphan, opened):
        raise HdpmError(f"{path} does not have the images and boxes that this run learnt from.")
    return _joined(opened, orphan)


def _fits(run: Path, opened: Opened) -> bool:
    run = opened.moved_runs.get(run, run)
    return opened.editor is not None and TrainingSet.of(run).is_from(opened.editor.dataset)


def _joined(opened: Opened, folder: Path) -> Opened:
    assert opened.editor is not None
    editor, folder = opened.editor, opened.moved_runs.get(folder, folder)
    run = tasks.load_run(folder)
    if run.dataset_path != editor.dataset.root and not run.dataset_path.is_dir():
        with suppress(HdpmError):  # the window remembers it too
            point_to_dataset(folder, editor.dataset.root)
    if keep_out_of_test(editor.dataset, [folder]):
        editor = editor.reopened(Monitor())
    return replace(opened, editor=editor, run=relocated(run, editor.dataset))


def _open_dataset(path: Path, monitor: Monitor) -> Opened:
    with collector_paused():
        editor, moved_runs = open_project(path, monitor)
        editor.dataset.build_indexes()
        gc.freeze()  # or each full collection would halt the window. Having no cycles, it is still freed
    return Opened(editor.dataset.root, editor, moved_runs=moved_runs)


def open_demo(folder: Path, monitor: Monitor) -> Opened:
    demo = tasks.draw_demo(folder.resolve(), monitor=monitor)
    return replace(_open_dataset(demo.folder, monitor), demo_class=demo.class_name, photos=demo.photos)
