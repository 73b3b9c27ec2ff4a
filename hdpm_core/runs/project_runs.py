"""A dataset's runs: making room for one, listing, naming and deleting them, and moving them into the project.

Outside it lie those of a read-only dataset or of version 0.1.0, which are in the data folder, and those in
folders of the user's own that the window has opened.
"""

import filecmp
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock

from hdpm_core.base.archive import check_format, explaining
from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.events import Notice
from hdpm_core.base.files import atomic_write, data_folder, make_folder, patiently, sync_folder, write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.staging import failure_text, staged
from hdpm_core.data.automatic_split import SplitRecord
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.backups import move_backups_in
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.project import Project, is_writable, move_settings_in, owner_of, read_window_file
from hdpm_core.model.model_file import RUN_MODEL
from hdpm_core.model.tree_files import TREE_FILE
from hdpm_core.runs.run_folder import LOCK_FILE, RUN_FILE, RunHeader, is_run, read_header
from hdpm_core.runs.training_set import TrainingSet

_ABOUT_FILE = "about.json"  # apart from `run.json`, which training rewrites
_FORMAT, _VERSION = "HDPM run description", 1
_MOMENT = "%Y-%m-%d_%H%M"
# A copy may lose a file's time, so the folder's name holds it. Version 0.1.0 numbered no runs.
_FOLDER_NAME = re.compile(r"(?:run-(?P<number>\d+)|.*)_(?P<moment>\d{4}-\d\d-\d\d_\d{4})(?:-\d+)?")


@dataclass(frozen=True)
class RunEntry:
    """What can be said of a run without loading it."""

    folder: Path
    name: str
    note: str
    date: datetime
    header: RunHeader | None  # None if it cannot be read
    begun: bool  # it has something to show
    problem: str  # what is damaged

    @staticmethod
    def of(folder: Path) -> "RunEntry":
        name, date = folder.name, datetime.fromtimestamp((folder / RUN_FILE).stat().st_mtime)
        if match := _FOLDER_NAME.fullmatch(folder.name):
            with suppress(ValueError):
                date = datetime.strptime(match["moment"], _MOMENT)
                name = f"Run {match['number']}" if match["number"] else f"Run of {date:%Y-%m-%d %H:%M}"
        about, header, problem = {"name": "", "note": ""}, None, ""
        try:
            header = read_header(folder)
            about = _read_about(folder)
        except HdpmError as error:
            problem = str(error)
        begun = header is not None and any(folder.glob(f"class-*/{TREE_FILE}"))
        return RunEntry(folder, about["name"] or name, about["note"], date, header, begun, problem)

    @property
    def finished(self) -> bool:
        return self.header is not None and not self.header.classes_left

    @property
    def is_users_own(self) -> bool:
        """Whether the user chose its folder, which is then neither moved nor deleted."""
        return not owner_of(self.folder) and self.folder.parent != _outside()

    @property
    def key(self) -> str:
        """For `ProjectSettings.run_in_use`."""
        return str(self.folder) if self.is_users_own else self.folder.name

    def image_names(self) -> Collection[str]:
        """Of those that it learnt from."""
        with suppress(HdpmError):
            return TrainingSet.of(self.folder).images.keys()
        return ()

    def model_bytes(self) -> int | None:
        with suppress(OSError):
            return (self.folder / RUN_MODEL).stat().st_size
        return None


def list_runs(dataset: Dataset) -> list[RunEntry]:
    """Newest first."""
    entries = []
    for folder in (*_runs_in(_inside(dataset.root)), *_runs_outside(dataset)):
        with suppress(OSError):  # it is being deleted
            entries.append(RunEntry.of(folder))
    return sorted(entries, key=lambda run: (run.date, _number(run.folder), run.folder.name), reverse=True)


def run_in_use(runs: list[RunEntry], key: str) -> RunEntry | None:
    """The one that the user has marked, or else the newest."""
    return max((run for run in runs if run.begun), key=lambda run: run.key == key, default=None)


def new_run_folder(dataset: Dataset) -> Path:
    project = Project(dataset.root)
    project.require_root()
    parent = _inside(dataset.root) if project.writable else _outside()
    folders = [*_inside(dataset.root).glob("*"), *(run.folder for run in list_runs(dataset))]
    numbers = count(1 + max(map(_number, folders), default=0))
    with on_os_error(f"Cannot make a folder in {parent}"):
        make_folder(parent)
        while True:
            folder = parent / f"run-{next(numbers)}_{datetime.now():{_MOMENT}}"
            with suppress(FileExistsError):
                folder.mkdir()  # claims the name, even against another window
                return folder


def describe_run(folder: Path, **texts: str) -> None:
    """Give it a `name` or a `note`, each on one line. An empty name brings back the usual one."""
    read_header(folder)  # or a deleted run's folder would be made anew
    about = _read_about(folder) | {key: " ".join(text.split()) for key, text in texts.items()}
    write_file(folder / _ABOUT_FILE, json.dumps({"format": _FORMAT, "version": _VERSION, **about}).encode())


def delete_run(folder: Path) -> None:
    """It leaves the list whole before any file goes."""
    with on_os_error(f"Cannot delete {folder}", failure_text):
        with _locked(folder):
            pass  # Windows moves no folder that has an open file
        with staged(folder.parent) as doomed:
            patiently(lambda: folder.rename(doomed))


def copy_run_in(folder: Path, root: Path) -> Path:
    """Returns the copy in the dataset's project, which appears whole. One that is there already serves."""
    with on_os_error(f"Cannot copy {folder} into {root}", failure_text), _locked(folder):
        files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
        files = [path for path in files if not path.parts[0].startswith(".")]
        for number in count(1):
            target = _inside(root) / (folder.name + (f"-{number}" if number > 1 else ""))
            if not target.exists():
                break
            if len(filecmp.cmpfiles(folder, target, files, shallow=False)[0]) == len(files):
                return target
        make_folder(target.parent)
        with staged(target.parent) as new:
            for path in files:
                with atomic_write(new / path) as copy, (folder / path).open("rb") as original:
                    shutil.copyfileobj(original, copy)
                written = (folder / path).stat().st_mtime_ns
                os.utime(new / path, ns=(written, written))
            patiently(lambda: new.rename(target))
        sync_folder(target.parent)
        return target


def open_project(path: Path, monitor: Monitor) -> tuple[DatasetEditor, dict[Path, Path]]:
    """The dataset, once all that is kept for it in the data folder has moved in, and each moved run's place.

    Nothing is removed before its copy is whole. What cannot move still serves from where it is.
    """
    editor = DatasetEditor.open(path, monitor)
    dataset, project, moved = editor.dataset, Project(editor.dataset.root), {}
    try:
        move_settings_in(dataset)
        SplitRecord(project).move_in()
        move_backups_in(dataset)
        for folder in _runs_outside(dataset) if project.writable else ():
            monitor.check()
            if folder.parent == _outside():
                moved[folder] = copy_run_in(folder, dataset.root)
                delete_run(folder)
    except HdpmError as error:
        monitor.report(Notice(f"Some of your work on {dataset.root.name} stays in {data_folder()}. {error}"))
    if moved:
        monitor.report(Notice(f"The runs of {dataset.root.name} are now in {_inside(dataset.root)}."))
    if keep_out_of_test(dataset, [run.folder for run in list_runs(dataset)]):
        editor = editor.reopened(monitor)
    return editor, moved


def keep_out_of_test(dataset: Dataset, runs: Collection[Path]) -> bool:
    """Hold in training what these runs learnt from. True if the dataset must then be opened again.

    Today's training records that itself, but the automatic split knows nothing of an earlier release's runs.
    """
    if not any(image.split_is_automatic for image in dataset.images):
        return False
    names: set[str] = set()
    for run in runs:
        with suppress(HdpmError):  # it is a model file, or damaged
            names.update(TrainingSet.of(run).images if is_run_of(run, dataset) else ())
    images = [image for image in dataset.images if image.name in names]
    SplitRecord(Project(dataset.root)).hold_in_training(images)
    return any(image.split_is_automatic and image.split == "test" for image in images)


def is_run_of(folder: Path, dataset: Dataset) -> bool:
    """Whether it was trained on this dataset, here or in a place from which that has gone."""
    places = known_places(folder)
    return dataset.root in places or (
        not any(place.is_dir() for place in places) and TrainingSet.of(folder).is_from(dataset)
    )


def known_places(folder: Path) -> list[Path]:
    """Of a run's dataset: where the run says, and then where the window has found it, latest first."""
    return [read_header(folder).dataset_path, *_remembered().get(folder, ())]


def _runs_outside(dataset: Dataset) -> list[Path]:
    runs = []
    for folder in dict.fromkeys((*_runs_in(_outside()), *_remembered())):
        with suppress(HdpmError, OSError):  # it is gone, or nothing tells whose it is
            if not owner_of(folder) and is_run_of(folder, dataset):
                runs.append(folder)
    return runs


def _remembered() -> dict[Path, list[Path]]:
    places = defaultdict(list)
    with suppress(KeyError, TypeError):  # the window reports a damaged file
        for run in read_window_file()["runs"]:
            places[Path(run["folder"])].append(Path(run["dataset"]))
    return places


def _read_about(folder: Path) -> dict[str, str]:
    if not (file := folder / _ABOUT_FILE).exists():
        return {"name": "", "note": ""}
    with explaining(file, "run file"):
        check_format(file, about := json.loads(patiently(file.read_bytes)), _FORMAT, _VERSION)
        return {key: str(about[key]) for key in ("name", "note")}


def _locked(folder: Path) -> AbstractContextManager[object]:
    read_only = not is_writable(folder)  # and so not being trained. Nor is a run that has gone made anew
    try:
        return nullcontext() if read_only else FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except TimeoutError:
        raise HdpmError(f"A training is writing to {folder}.") from None


def _number(folder: Path) -> int:
    match = _FOLDER_NAME.fullmatch(folder.name)
    return int(match["number"] or 0) if match else 0


def _runs_in(parent: Path) -> list[Path]:
    return sorted(filter(is_run, parent.glob("*")))


def _inside(root: Path) -> Path:
    return Project(root).folder / "runs"


def _outside() -> Path:
    return (data_folder() / "runs").resolve()
