"""The open dataset, and every change to its boxes, with undo."""

from dataclasses import dataclass, replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.jobs import Jobs
from hdpm_app.state.wording import count
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset, Label
from hdpm_core.data.edits import DatasetEditor, SaveReport

NUDGE = "nudge"


@dataclass(frozen=True)
class Edit:
    """One undoable step. It concerns a single label, so undoing it never disturbs the others."""

    name: str  # completes "Undo …"
    image: str
    key: str
    place: int  # among the image's labels
    before: Label | None
    after: Label | None


class Editing(QObject):
    opened = Signal()
    changed = Signal()  # the labels, or what can be undone or saved
    revisited = Signal(object, str)  # the image and the label key that undo or redo has just changed
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._editor: DatasetEditor | None = None
        self.dataset: Dataset | None = None
        self.done: list[Edit] = []
        self.undone: list[Edit] = []
        self.saving = False

    def open(self, editor: DatasetEditor | None) -> None:
        self._editor, self.dataset = editor, editor.dataset if editor else None
        self.done, self.undone = [], []
        self.opened.emit()
        self.changed.emit()

    def add(self, image: str, class_name: str, box: Box, *, difficult: bool = False) -> str | None:
        """Returns the new label's key."""
        if self._editor is None or self._refused():
            return None
        label = Label(self._editor.new_label_key(image), class_name, box, difficult)
        self._do(Edit("new box", image, label.key, len(self._labels(image)), None, label))
        return label.key

    def change(self, image: str, key: str, name: str, **fields: Any) -> None:
        for place, label in enumerate(self._labels(image)):
            if label.key == key:
                self._do(Edit(name, image, key, place, label, replace(label, **fields)))

    def delete(self, image: str, key: str) -> None:
        for place, label in enumerate(self._labels(image)):
            if label.key == key:
                self._do(Edit("delete", image, key, place, label, None))

    def undo(self) -> None:
        if self.done and self._store(self.done[-1], self.done[-1].before):
            self.undone.append(self.done.pop())
            self._revisit(self.undone[-1])

    def redo(self) -> None:
        if self.undone and self._store(self.undone[-1], self.undone[-1].after):
            self.done.append(self.undone.pop())
            self._revisit(self.done[-1])

    def save(self) -> None:
        """Write the edited annotation files into the dataset."""
        if (editor := self._editor) is None or self.saving or not editor.dataset.edited_images:
            return
        self.saving = True
        self.changed.emit()
        self._jobs.start(lambda _: editor.save(), self._report, on_end=self._end_saving)

    def _labels(self, image: str) -> tuple[Label, ...]:
        return self.dataset.image(image).labels if self.dataset else ()

    def _do(self, edit: Edit) -> None:
        if edit.before == edit.after or not self._store(edit, edit.after):
            return
        last = self.done[-1] if self.done else None
        if last and (last.name, last.image, last.key) == (NUDGE, edit.image, edit.key) and edit.name == NUDGE:
            edit = replace(edit, before=self.done.pop().before)
        self.done.append(edit)
        self.undone.clear()
        self.changed.emit()

    def _refused(self) -> bool:
        if self.saving:
            self.told.emit("The dataset is being saved. Make that change again in a moment.")
        return self.saving

    def _store(self, edit: Edit, label: Label | None) -> bool:
        if self._editor is None or self._refused():
            return False
        labels = [each for each in self._labels(edit.image) if each.key != edit.key]
        if label is not None:
            labels.insert(edit.place, label)
        try:
            self._editor.set_labels(edit.image, labels)
        except HdpmError as error:
            self._resynchronise()
            self.failed.emit(str(error))
            return False
        self.dataset = self._editor.dataset
        return True

    def _resynchronise(self) -> None:
        """Take the editor's view. Steps for an image that another program has changed no longer apply."""
        if self._editor is not None and (seen := self.dataset) is not None:
            now = self.dataset = self._editor.dataset
            for steps in (self.done, self.undone):
                steps[:] = [
                    each for each in steps if seen.image(each.image).labels == now.image(each.image).labels
                ]
        self.changed.emit()

    def _revisit(self, edit: Edit) -> None:
        self.changed.emit()
        self.revisited.emit(edit.image, edit.key)

    def _end_saving(self) -> None:
        self.saving = False
        self._resynchronise()

    def _report(self, report: SaveReport) -> None:
        if report.saved:
            backup = f" The earlier versions are kept in {report.backup}." if report.backup else ""
            self.told.emit(f"Saved {count(len(report.saved), 'annotation file')} in the dataset.{backup}")
        if report.failed:
            others = (
                f" {count(len(report.failed) - 1, 'other file')} failed too." if report.failed[1:] else ""
            )
            self.failed.emit(f"{report.failed[0].message}{others}")
