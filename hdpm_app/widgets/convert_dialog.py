"""Copies the open dataset into another format, and says what that format could not hold."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from hdpm_app.state.jobs import Job, Jobs
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    STRETCH,
    button,
    chooser,
    column,
    holder,
    progress_bar,
    row,
    show_progress,
)
from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Event, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.formats.converting import Conversion, convert_dataset
from hdpm_core.data.formats.registry import FORMATS, READERS

_PURPOSE = "The images and boxes are copied, with your unsaved edits applied. The dataset stays as it is."
_INSTEAD_OF_SAVING = (
    "HDPM reads {} files, but cannot change them. Your edits are kept, and training uses them. "
    "To have them in files, save a copy in one of these formats."
)


class ConvertDialog(QDialog):
    open_wanted = Signal(Path)

    def __init__(self, parent: QWidget, jobs: Jobs) -> None:
        super().__init__(parent)
        self.setWindowTitle("Convert the dataset")
        self._jobs = jobs
        self._job: Job | None = None
        self._dataset: Dataset | None = None
        self._written: Path | None = None
        self.format = chooser("The format to write")
        for name, form in FORMATS.items():
            self.format.addItem(form.title, name)
        self.folder = QLineEdit(placeholderText="A new or empty folder")
        self.folder.setAccessibleName("Folder for the copy")
        self.folder.setToolTip("Where to write the copy. The dataset itself stays as it is.")
        browse = button("Choose…", "folder-outline", "Choose where the new folder goes", self._browse)
        fields = QFormLayout()
        fields.setContentsMargins(0, 0, 0, 0)
        fields.addRow("Format", row(self.format, STRETCH))
        fields.addRow("New folder", row(self.folder, browse))
        self._fields, self.bar = holder(fields), progress_bar()
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setAccessibleName("What the copy could not hold")
        self.start = button("Convert", "swap-horizontal", "Write the copy", self._start, primary=True)
        self.leave = button("Close", "close", "", self.reject)
        self.open_copy = button("Open the copy", "folder-image", "Go on working in the copy", self._open_copy)
        buttons = row(self.open_copy, STRETCH, self.leave, self.start)
        self.setLayout(column(self._fields, self.report, self.bar, buttons, spacing=12, margin=18))
        self.start.setDefault(True)
        self.resize(620, 360)
        self.format.activated.connect(self._suggest_folder)

    def ask(self, dataset: Dataset, *, saving: bool = False) -> None:
        self._dataset, self._written = dataset, None
        self.format.setCurrentIndex(int(self.format.itemData(0) == dataset.format))
        self.folder.setText("")
        self._suggest_folder()
        reason = [_INSTEAD_OF_SAVING.format(READERS[dataset.format].title)] if saving else []
        self.report.setPlainText("\n\n".join([*reason, _PURPOSE]))
        self._refresh()
        self.open()

    def reject(self) -> None:
        """During the work it only stops that, so that the outcome is always seen."""
        if self._job is None:
            super().reject()
        else:
            self._job.stop()

    def _name(self) -> str:
        return f"{self._dataset.root.name if self._dataset else ''}-{self.format.currentData()}"

    def _suggest_folder(self) -> None:
        if self._dataset is not None and not self.folder.isModified():
            parent = Path(self.folder.text() or self._dataset.root).parent
            self.folder.setText(str(parent / self._name()))

    def _browse(self) -> None:
        if parent := dialogs.ask_folder(self, "Choose where the new folder goes"):
            self.folder.setText(str(parent / self._name()))

    def _start(self) -> None:
        if (dataset := self._dataset) is None:
            return
        # A bare name goes beside the dataset: the window has no working folder that the user knows of.
        out = dataset.root.parent / Path(self.folder.text().strip() or self._name()).expanduser()
        to = self.format.currentData()

        def work(monitor: Monitor) -> Conversion | str:
            try:
                return convert_dataset(dataset, out, to, monitor)
            except Stopped:
                return "Stopped. Nothing was written."
            except HdpmError as error:
                return str(error)

        self.report.setPlainText("Converting…")
        self.bar.setRange(0, 0)
        self._job = self._jobs.start(work, self._show, on_event=self._hear, on_end=self._end)
        self._refresh()

    def _show(self, outcome: Conversion | str) -> None:
        self._written = None if isinstance(outcome, str) else outcome.folder
        self.report.setPlainText(outcome if isinstance(outcome, str) else _describe(outcome))
        self._refresh()

    def _open_copy(self) -> None:
        self.accept()
        self.open_wanted.emit(self._written)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            show_progress(self.bar, event.done, event.total)

    def _end(self) -> None:
        self.report.setPlainText((self._job and self._job.failure) or "")
        self._job = None
        self._refresh()

    def _refresh(self) -> None:
        idle = self._job is None
        self._fields.setEnabled(idle)
        self.start.setEnabled(idle)
        self.open_copy.setVisible(idle and self._written is not None)
        self.bar.setVisible(not idle)
        self.leave.setText("Close" if idle else "Stop")


def _describe(result: Conversion) -> str:
    written = f"{count(result.images, 'image')} and {count(result.boxes, 'box', 'boxes')}"
    return "\n\n".join([f"Wrote {written} to {result.folder}.", *result.remarks])
