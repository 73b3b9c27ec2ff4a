"""The run on show and the user's corrections: whether it lacks some, and what it has gained from them."""

from PySide6.QtCore import QObject, QTimer, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.training import Training
from hdpm_core.base.monitor import Monitor
from hdpm_core.review.comparison import BeforeAndAfter
from hdpm_core.runs.run_folder import Run

_PAUSE_MILLISECONDS = 500  # a burst of edits is checked once


class Corrections(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing, training: Training) -> None:
        super().__init__(parent)
        self._editing, self._training = editing, training
        self._run: Run | None = None
        self._watched = False
        self._checking = CancellableTask(self, jobs)
        self.comparing = CancellableTask(self, jobs)
        self.comparing.changed.connect(self.changed)
        self.outdated = False
        self.gains: dict[str | None, BeforeAndAfter] | None = None  # as `compare_runs` gives them
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MILLISECONDS)
        self._pause.timeout.connect(self._check)
        editing.opened.connect(lambda: setattr(self, "_watched", False))
        editing.changed.connect(self._pause.start)
        training.changed.connect(self._follow_run)
        training.completed.connect(self.compare)

    @property
    def can_compare(self) -> bool:
        run = self._run
        return bool(run and run.finished and run.header.parent and self._editing.dataset)

    def watch(self) -> None:
        """The first check reads every image, so it waits for an edit, or for someone to look at the run."""
        if not self._watched:
            self._watched = True
            self._check()

    def compare(self) -> None:
        """Measure the run against the one that it started from."""
        run, dataset = self._run, self._editing.dataset
        if run is None or dataset is None or not self.can_compare or self.comparing.running:
            return

        def work(monitor: Monitor) -> dict[str | None, BeforeAndAfter]:
            before = tasks.parent_run(run)
            return tasks.compare_runs(before, run, dataset, monitor) if before else {}

        def take(gains: dict[str | None, BeforeAndAfter]) -> None:
            self.gains = gains

        self.comparing.start("Comparing", work, take)

    def _follow_run(self) -> None:
        if self._training.run is not self._run:
            self._run, self.outdated, self.gains = self._training.run, False, None
            self.comparing.cancel()
            self.changed.emit()
            self._check()

    def _check(self) -> None:
        self._checking.cancel()
        run, dataset, edited = self._run, self._editing.dataset, self._editing.done or self._editing.undone
        if run is not None and dataset is not None and (self._watched or edited):
            self._checking.start(
                "Checking",
                lambda monitor: (
                    tasks.is_run(run.folder) and tasks.is_older_than_edits(run.folder, dataset, monitor)
                ),
                self._mark,
            )

    def _mark(self, outdated: bool) -> None:
        self.outdated = outdated
        self.changed.emit()
