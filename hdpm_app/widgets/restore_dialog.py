"""Chooses a save, to put the dataset's files back as they were before it."""

from PySide6.QtWidgets import QDialog, QListWidget, QWidget

from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.widgets.controls import STRETCH, button, column, label, row
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.backups import Backup, backups_of

_PURPOSE = (
    "Put the annotation files back as they were before a save. The present files are kept too, so you can "
    "come back to them here. Unsaved edits and verdicts stay; the undo history is cleared."
)


class RestoreDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Restore earlier files")
        self._workspace = workspace
        self._backups: list[Backup] = []
        self.versions = QListWidget()
        self.versions.setAccessibleName("Earlier versions")
        self.restore = button("Restore", "backup-restore", "", self._restore, primary=True)
        buttons = row(STRETCH, button("Cancel", "close", "", self.reject), self.restore)
        self.setLayout(column(label(_PURPOSE, wrap=True), self.versions, buttons, spacing=12, margin=18))
        self.resize(600, 340)
        workspace.editing.opened.connect(self.reject)

    def ask(self) -> None:
        if (dataset := self._workspace.dataset) is not None:
            self._workspace.jobs.start(
                lambda _: backups_of(dataset), lambda found: self._list(dataset, found)
            )

    def _list(self, dataset: Dataset, backups: list[Backup]) -> None:
        if self._workspace.dataset is None or self._workspace.dataset.root != dataset.root:
            return
        if not backups:
            self._workspace.told.emit(f"There is no save of {dataset.root.name} to go back from.")
            return
        self._backups = backups
        self.versions.clear()
        for backup in backups:
            changed = count(len(backup.originals), "file")
            text = f"before {backup.time:%Y-%m-%d %H:%M:%S}, when {changed} changed"
            self.versions.addItem(
                f"The originals, {text}" if backup is backups[0] else f"As they were {text}"
            )
        self.versions.setCurrentRow(len(backups) - 1)
        self.open()

    def _restore(self) -> None:
        self.accept()
        self._workspace.go_to(Page.DATASET)
        self._workspace.editing.restore(self._backups[self.versions.currentRow()])
