"""The open dataset's project: its settings, and its runs with their figures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.preferences import Preferences
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.project import Project, ProjectSettings
from hdpm_core.evaluation.run_figures import RunFigures, digest_of_test_split
from hdpm_core.runs.project_runs import RunEntry, copy_run_in, delete_run, describe_run, list_runs, run_in_use


@dataclass(frozen=True)
class _Figured(Event):
    folder: Path
    figures: RunFigures


class OpenProject(QObject):
    changed = Signal()
    replaced = Signal(object, object)  # a run's folder that has left the list, and its copy or None
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing, preferences: Preferences) -> None:
        super().__init__(parent)
        self._jobs, self._editing, self._preferences = jobs, editing, preferences
        self._project: Project | None = None  # None too once its settings have failed, which is said once
        self.settings = ProjectSettings()
        self.runs: list[RunEntry] = []  # newest first
        self.figures: dict[Path, RunFigures] = {}
        self.measuring = CancellableTask(self, jobs)

    @property
    def in_use(self) -> RunEntry | None:
        return run_in_use(self.runs, self.settings.run_in_use)

    def entry(self, folder: Path | None) -> RunEntry | None:
        return next((run for run in self.runs if run.folder == folder), None)

    def figures_of(self, folder: Path | None) -> RunFigures:
        return self.figures.get(folder or Path(), RunFigures())

    def name_of(self, path: Path) -> str:
        """Of a run or a model file."""
        return run.name if (run := self.entry(path)) else path.name

    def open(self, dataset: Dataset | None) -> None:
        self.measuring.cancel()
        self._project, self.settings = Project(dataset.root) if dataset else None, ProjectSettings()
        self.runs, self.figures = list_runs(dataset) if dataset else [], {}
        self._with_settings(lambda project: setattr(self, "settings", project.settings()))

    def remember(self, **changes: Any) -> None:
        """Fields of `ProjectSettings`."""
        if (settings := replace(self.settings, **changes)) != self.settings:
            self.settings = settings
            self._with_settings(lambda project: project.change_settings(**changes))

    def relist(self) -> None:
        dataset = self._editing.dataset
        self.runs = list_runs(dataset) if dataset else []
        self._summarise()
        self.changed.emit()

    def measure(self, wanted: Callable[[RunEntry], bool] = lambda _: False) -> None:
        """Read the stored figures of all runs, and bring those of the `wanted` up to date."""
        self.relist()
        if (dataset := self._editing.dataset) is None or not (runs := self.runs):
            return

        to_measure = list(filter(wanted, runs))

        def work(monitor: Monitor) -> None:
            test_digest = digest_of_test_split(dataset)
            stored = {run.folder: RunFigures.stored(run, dataset, test_digest) for run in runs}
            for folder, figures in stored.items():
                monitor.report(_Figured(folder, figures))
            for run in to_measure:
                if not stored[run.folder].is_complete:
                    try:
                        monitor.report(_Figured(run.folder, tasks.measure_run(run, dataset, monitor)))
                    except HdpmError as error:
                        if tasks.is_run(run.folder):  # or the user has deleted it meanwhile
                            monitor.report(Notice(f"{run.name} is not measured. {error}"))

        def hear(event: Event) -> None:
            if isinstance(event, _Figured):
                self.figures[event.folder] = event.figures
                self._summarise()
                self.changed.emit()
            elif isinstance(event, Notice):
                self.told.emit(event.message)

        self.measuring.start("Measuring the runs", work, on_event=hear)

    def use(self, run: RunEntry) -> None:
        self.remember(run_in_use=run.key)
        self.relist()

    def describe(self, run: RunEntry, **texts: str) -> None:
        try:
            describe_run(run.folder, **texts)
        except HdpmError as error:
            self.failed.emit(str(error))
        self.relist()

    def delete(self, run: RunEntry) -> None:
        """A folder of the user's own only leaves the list."""
        self._jobs.start(
            lambda _: None if run.is_users_own else delete_run(run.folder), lambda _: self._replace(run, None)
        )

    def copy_in(self, run: RunEntry) -> None:
        if (dataset := self._editing.dataset) is not None:
            self._jobs.start(
                lambda _: copy_run_in(run.folder, dataset.root), lambda copy: self._replace(run, copy)
            )

    def _replace(self, run: RunEntry, copy: Path | None) -> None:
        self._preferences.forget_runs([run.folder])
        if self.settings.run_in_use == run.key:
            self.remember(run_in_use=copy.name if copy else "")
        self.relist()
        self.replaced.emit(run.folder, copy)

    def _with_settings(self, step: Callable[[Project], None]) -> None:
        try:
            if self._project is not None:
                step(self._project)
        except HdpmError as error:
            self._project = None
            self.failed.emit(f"{error} The chosen class and the run in use last only while this is open.")

    def _summarise(self) -> None:
        """For Welcome, which must not wait for a disk that may have gone."""
        if (dataset := self._editing.dataset) is None:
            return
        shown = [image for image in dataset.images if image.split and image.labels] or dataset.images
        cover, classes, run = shown[len(shown) // 2], len(dataset.census.boxes), self.in_use
        facts = [count(len(dataset.images) - len(dataset.census.removed), "image")]
        facts += [count(classes, "class", "classes")] * bool(classes)
        facts += [count(len(self.runs), "run")] * bool(self.runs)
        summary = {"picture": str(cover.path), "facts": ", ".join(facts)}
        if run is None or run.folder in self.figures:
            figures = self.figures_of(run.folder if run else None)
            aps = None if figures.trained_on_test else figures.aps
            summary["score"] = f"mAP50 {aps[0]:.1f}" if aps else ""
        self._preferences.describe_recent(dataset.root, summary)
