"""Gets the pretrained networks onto this computer, by download or from a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from hdpm_app.state.jobs import Job, Jobs
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, button, column, label, progress_bar, row, show_progress
from hdpm_core.backbones.weights import Weights, download_megabytes, missing, take_from_folder
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Progress
from hdpm_core.base.monitor import Monitor


class WeightsDialog(QDialog):
    """Goes on with the step that needs the weights once they are ready."""

    def __init__(self, parent: QWidget, jobs: Jobs) -> None:
        super().__init__(parent)
        self.setWindowTitle("Pretrained networks")
        self._jobs = jobs
        self._job: Job | None = None
        self._then: Callable[[], None] = lambda: None
        self._wanted: Sequence[Weights] = ()
        self.purpose = label(role="muted", wrap=True)
        self.reason = label(role="heading", wrap=True)
        self.report, self.bar = label(wrap=True), progress_bar()
        self.report.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.download = button(
            "Download", "download", "Fetch what is missing, and go on", self._download, primary=True
        )
        self.browse = button(
            "Choose a folder…", "folder-outline", "The folder that holds model.safetensors", self._browse
        )
        self.cancel = button("Cancel", "close", "Get nothing now", self.reject)
        buttons = row(self.browse, STRETCH, self.cancel, self.download)
        self.setLayout(
            column(self.reason, self.purpose, self.report, self.bar, STRETCH, buttons, spacing=12, margin=18)
        )
        self.download.setDefault(True)
        self.setMinimumSize(560, 250)
        self.accepted.connect(lambda: self._then())

    def ask(self, reason: str, wanted: Sequence[Weights], then: Callable[[], None]) -> None:
        self._wanted, self._then = wanted, then
        self.reason.setText(reason)
        self._show("", busy=False)
        self.open()

    def reject(self) -> None:
        if self._job is not None:
            self._job.abandon()
            self._job = None
        super().reject()

    def _names(self) -> str:
        return " and ".join(weights.name for weights in missing(self._wanted))

    def _download(self) -> None:
        def fetch(monitor: Monitor) -> None:
            for weights in self._wanted:
                weights.fetch(monitor)

        self._start("Connecting…", fetch)

    def _browse(self) -> None:
        def take(folder: Path) -> None:
            take_from_folder(folder, self._wanted)
            if missing(self._wanted):
                raise HdpmError(f"Now choose the folder of {self._names()}, or download it.")

        if folder := dialogs.ask_folder(self, f"Choose the folder of {self._names()}"):
            self._start("Checking the folder…", lambda _: take(folder))

    def _start(self, task: str, step: Callable[[Monitor], object]) -> None:
        def work(monitor: Monitor) -> str:
            """The mistake, if any. It belongs in the dialog, beside the other way to get the weights."""
            try:
                step(monitor)
            except HdpmError as error:
                return str(error)
            return ""

        self.bar.setRange(0, 0)
        self._show(task, busy=True)
        self._job = self._jobs.start(work, on_event=self._hear, on_end=self._end)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.report.setText(f"{event.task}: {event.done} of {event.total} MB")
            show_progress(self.bar, event.done, event.total)

    def _end(self) -> None:
        job, self._job = self._job, None
        assert job is not None
        self._show(job.failure or job.result or "", busy=False)
        if job.succeeded and not job.result:
            self.accept()

    def _show(self, report: str, *, busy: bool) -> None:
        self.purpose.setText(
            f"It takes one download of {download_megabytes(self._wanted)} MB from Hugging Face: "
            f"{self._names()}. After that it works offline, and your images never leave this computer. "
            "If you have the weights already, choose their folder."
        )
        self.report.setText(report)
        self.bar.setVisible(busy)
        self.download.setEnabled(not busy)
        self.browse.setEnabled(not busy)
        (self.cancel if busy else self.download).setFocus()
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
