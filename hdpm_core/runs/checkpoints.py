"""Keeps a run folder up to date while training goes on."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from hdpm_core.audit.audit_file import AUDIT_FILE, LATER_AUDIT_FILE, write_audit
from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.files import patiently
from hdpm_core.base.monitor import Monitor
from hdpm_core.model.detector import PACKAGES, detector_named
from hdpm_core.model.events import NodeDone, SelectionMade, SplitMade, TreeEvent, TreeStarted
from hdpm_core.model.fitting import Checkpoint, FitState, TrainingData
from hdpm_core.model.model_file import RUN_MODEL, load_model, save_model
from hdpm_core.model.tree import ROOT_ID, NodeFit
from hdpm_core.model.tree_files import write_fit, write_tree
from hdpm_core.runs.leases import revoke_leases
from hdpm_core.runs.out_of_fold_file import OUT_OF_FOLD_FILE, write_out_of_fold
from hdpm_core.runs.run_folder import (
    LOCK_FILE,
    RUN_FILE,
    SCORE_FILE,
    RunHeader,
    class_folder,
    is_run,
    read_header,
    read_trees,
    write_header,
)

_BEING_CLEARED = ""  # in place of the data's digest, while an earlier run is removed


class OtherRun(HdpmError):
    """The folder holds a run of other data or settings, which only `overwrite` replaces."""


@contextmanager
def recording(
    folder: Path, header: RunHeader, digests: Mapping[str, str], *, overwrite: bool
) -> Iterator["Recorder"]:
    """Take sole use of a new folder, or of an earlier run of the same data and settings."""
    try:
        if (
            folder.is_dir()
            and not is_run(folder)
            and any(not path.name.startswith(".") for path in folder.iterdir())
        ):
            raise HdpmError(f"{folder} holds other files. Choose a new or empty folder for the run.")
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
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
        yield Recorder(folder, header, digests)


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
    with on_os_error(f"Cannot overwrite the run in {folder}"):
        if b"HDPM run" not in (folder / RUN_FILE).read_bytes():
            raise HdpmError(f"{folder / RUN_FILE} is not from an HDPM run. Choose a new or empty folder.")
        write_header(folder, replace(header, data_digest=_BEING_CLEARED))
        detector_files = (name for detector in PACKAGES for name in detector_named(detector).run_files)
        for name in (RUN_MODEL, SCORE_FILE, OUT_OF_FOLD_FILE, AUDIT_FILE, LATER_AUDIT_FILE, *detector_files):
            patiently(partial((folder / name).unlink, missing_ok=True))
        for path in folder.iterdir():
            if re.fullmatch(r"class-[0-9]+", path.name):
                patiently(partial(shutil.rmtree, path))


class Recorder:
    """Writes what a fit reports to its run folder."""

    def __init__(self, folder: Path, header: RunHeader, digests: Mapping[str, str]) -> None:
        self.folder, self.header, self._digests = folder, header, digests
        self._fits: set[NodeFit | None] = set()  # that are on disk
        self._state = FitState()

    def resume_state(self, names: Sequence[str]) -> FitState:
        """Where a fit of these classes stands. Of the finished ones, it needs no trees."""
        header = self.header
        trees = read_trees(self.folder, header, [name for name in names if name in header.classes_left])
        self._fits.update(node.fit for tree in trees.values() for node in tree.nodes.values())
        done = header.class_names[: header.finished_classes]
        finished = tuple(name for name in done if name in names and name not in header.skipped)
        skipped = {name: reason for name, reason in header.skipped.items() if name in names}
        model = load_model(self.folder) if finished else None
        self._state = FitState(model, trees, finished, skipped)
        return self._state

    def record(self, event: Event) -> None:
        if not isinstance(event, Checkpoint):
            return self.record_tree(event)
        earlier, state = self._state, event.state
        if state.model and state.model is not earlier.model:
            save_model(state.model, self.folder / RUN_MODEL)
        if state.out_of_fold and state.out_of_fold is not earlier.out_of_fold:
            write_out_of_fold(self.folder, state.out_of_fold, self._digests)
        if state.audit and state.audit is not earlier.audit:
            write_audit(self.folder / AUDIT_FILE, state.audit)
        if state.history and state.history is not earlier.history:
            state.history.write(self.folder)
        count = max((self.header.class_names.index(name) + 1 for name in state.finished), default=0)
        header = replace(self.header, finished_classes=count, skipped=dict(state.skipped))
        if header != self.header:
            write_header(self.folder, header)
        self.header, self._state = header, state

    def record_tree(self, event: Event) -> None:
        """Only to the class's own folder, which a worker on another machine may write as well."""
        # A joint fit's tree grows in a second and is never resumed from, so its splits are not worth writing.
        resumable = not self.header.settings.detector.joint and isinstance(event, SplitMade)
        if isinstance(event, TreeEvent) and (
            resumable or isinstance(event, TreeStarted | NodeDone | SelectionMade)
        ):
            folder = class_folder(self.folder, self.header.class_names.index(event.tree.class_name))
            for node in event.tree.nodes.values():
                if node.fit and node.fit not in self._fits:
                    write_fit(folder, node.id, node.fit)
                    self._fits.add(node.fit)
            write_tree(folder, event.tree, self.header.dataset_path)


def parent_state(header: RunHeader, data: TrainingData, resume: FitState, monitor: Monitor) -> FitState:
    """The warm start that the run's parent gives. It only saves time, so a damaged one counts as none."""
    if header.parent is None:
        return FitState()
    try:
        return _read_parent(header.parent, header, data, resume, monitor)
    except HdpmError as error:
        monitor.report(Notice(f"Training afresh. {error}"))
        return FitState()


def _read_parent(
    parent: Path, header: RunHeader, data: TrainingData, resume: FitState, monitor: Monitor
) -> FitState:
    earlier = read_header(parent) if is_run(parent) else None
    if not header.settings.detector.joint:
        names = [name for name in data.class_names if name in header.classes_left]
        return _parent_trees(parent, earlier, header, resume, names, monitor)
    # An unfinished parent's model may yet change, and this run would then resume to another result.
    if earlier is None or earlier.classes_left:
        reason = "holds no finished model"
    elif earlier.settings.retired:
        reason = "holds the pretrained detector of an earlier release, which today's cannot start from"
    elif earlier.settings != header.settings:
        reason = "has other settings"
    else:
        model = load_model(parent)
        history = header.settings.detector.read_history(parent, model)
        return FitState(model, origin=str(parent), history=history)
    monitor.report(Notice(f"Training afresh: {parent} {reason}."))
    return FitState()


def _parent_trees(
    parent: Path,
    earlier: RunHeader | None,
    header: RunHeader,
    resume: FitState,
    names: Sequence[str],
    monitor: Monitor,
) -> FitState:
    """For those of these classes that have no root yet."""
    names = [name for name in names if not (name in resume.trees and resume.trees[name].nodes[ROOT_ID].fit)]
    stored, trees = read_trees(parent, earlier, names) if earlier else {}, {}
    for name in names:
        if earlier is None or name not in stored or stored[name].nodes[ROOT_ID].fit is None:
            monitor.report(Notice(f"Training {name} afresh: {parent} holds no model of it."))
        elif earlier.settings != header.settings:
            monitor.report(Notice(f"Training {name} afresh: {parent} has other settings."))
        else:
            trees[name] = stored[name]
    return FitState(trees=trees, origin=str(parent))
