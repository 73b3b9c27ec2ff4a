"""Keeps a run folder up to date while training goes on."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event
from hdpm_core.detector.model import Model
from hdpm_core.features.whitening import PcaWhitening
from hdpm_core.hierarchy.class_model import ClassModel
from hdpm_core.hierarchy.events import NodeDone, SelectionMade, SplitMade, TreeStarted
from hdpm_core.io.model_file import RUN_MODEL, load_model, save_model
from hdpm_core.io.run_folder import (
    PROJECTION_FILE,
    RUN_FILE,
    RunHeader,
    class_folder,
    is_run,
    read_class_tree,
    read_header,
    read_projection,
    write_header,
    write_projection,
)
from hdpm_core.io.tree_files import write_fit, write_tree
from hdpm_core.training.leases import revoke_leases

_LOCK_FILE = ".lock"
_BEING_CLEARED = ""  # in place of the data's digest, while an earlier run is removed


class OtherRun(HdpmError):
    """The folder holds a run of other data or settings, which only `overwrite` replaces."""


@contextmanager
def recording(folder: Path, header: RunHeader, *, overwrite: bool) -> Iterator["Recorder"]:
    """Take sole use of a new folder, or of an earlier run of the same data and settings."""
    try:
        if (
            folder.is_dir()
            and not is_run(folder)
            and any(not path.name.startswith(".") for path in folder.iterdir())
        ):
            raise HdpmError(f"{folder} holds other files. Choose a new or empty folder for the run.")
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise HdpmError(f"Another training is writing to {folder}.") from None
    except OSError as error:
        raise HdpmError(f"Cannot keep a run in {folder}: {error.strerror}.") from error
    with lock:
        if links := [path for path in folder.glob("class-*") if path.is_symlink()]:
            raise HdpmError(f"{links[0]} is a link. A run is written only inside its own folder.")
        if is_run(folder):
            revoke_leases(folder)
            if overwrite or read_header(folder).data_digest == _BEING_CLEARED:
                _clear(folder, header)
            else:
                header = _resumed(folder, header)
        write_header(folder, header)
        yield Recorder(folder, header)


def _resumed(folder: Path, header: RunHeader) -> RunHeader:
    earlier = read_header(folder)
    for what, same in (
        ("classes", earlier.class_names == header.class_names),
        ("settings", earlier.settings == header.settings),
        ("images or labels", earlier.data_digest == header.data_digest),
    ):
        if not same:
            raise OtherRun(f"{folder} holds a run with other {what}. Choose another folder, or overwrite it.")
    return replace(earlier, dataset_path=header.dataset_path)


def _clear(folder: Path, header: RunHeader) -> None:
    """Remove a run's own files and no others. If that is cut short, the next training completes it."""
    try:
        if b"HDPM run" not in (folder / RUN_FILE).read_bytes():
            raise HdpmError(f"{folder / RUN_FILE} is not from an HDPM run. Choose a new or empty folder.")
        write_header(folder, replace(header, data_digest=_BEING_CLEARED))
        for name in (RUN_MODEL, PROJECTION_FILE):
            (folder / name).unlink(missing_ok=True)
        for path in folder.iterdir():
            if re.fullmatch(r"class-[0-9]+", path.name):
                shutil.rmtree(path)
    except OSError as error:
        raise HdpmError(f"Cannot overwrite the run in {folder}: {error.strerror or error}.") from error


class Recorder:
    """What the classes of a run share. They are finished in order."""

    def __init__(self, folder: Path, header: RunHeader) -> None:
        self.folder, self.header = folder, header
        self.projection = read_projection(folder)
        saved = load_model(folder).classes if header.finished_classes else ()
        self._finished = tuple(model for model in saved if model.name not in header.classes_left)

    def keep_projection(self, projection: PcaWhitening) -> None:
        write_projection(self.folder, projection)
        self.projection = projection

    def save_model(self, current: ClassModel) -> None:
        save_model(Model((*self._finished, current), self.projection), self.folder / RUN_MODEL)

    def finish_class(self, final: ClassModel) -> None:
        self.save_model(final)
        self._finished += (final,)
        self._update(replace(self.header, finished_classes=self.header.class_names.index(final.name) + 1))

    def skip_class(self, name: str, reason: str) -> None:
        self._update(replace(self.header, skipped=self.header.skipped | {name: reason}))

    def _update(self, header: RunHeader) -> None:
        write_header(self.folder, header)
        self.header = header


class ClassRecorder:
    """One class's own folder in a run, which a worker on another machine may write as well."""

    def __init__(self, run: Path, header: RunHeader, name: str, projection: PcaWhitening | None) -> None:
        self.header, self.name, self.projection = header, name, projection
        self._folder = class_folder(run, header.class_names.index(name))
        self.earlier_tree = tree = read_class_tree(run, header, name, projection)
        self._written = {node.fit for node in tree.nodes.values()} if tree else set()

    def record(self, event: Event) -> None:
        if isinstance(event, TreeStarted | NodeDone | SplitMade | SelectionMade):
            for node in event.tree.nodes.values():
                if node.fit is not None and node.fit not in self._written:
                    write_fit(self._folder, node.id, node.fit)
                    self._written.add(node.fit)
            write_tree(self._folder, event.tree, self.header.dataset_path)
