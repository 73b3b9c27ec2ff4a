"""The open dataset, and every change to its boxes, with undo."""

from collections.abc import Callable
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

    def continues(self, last: "Edit") -> bool:
        """Nudges of one box are undone together."""
        return self.name == last.name == NUDGE and (self.image, self.key) == (last.image, last.key)


@dataclass(frozen=True)
class Switch:
    """An undoable step that turns a mark on or off."""

    name: str
    image: str | None  # None for a mark on the whole dataset
    turn: Callable[[DatasetEditor, bool], None]
    on: bool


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
        self.done: list[Edit | Switch] = []
        self.undone: list[Edit | Switch] = []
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

    def set_complete(self, image: str, class_name: str, complete: bool) -> None:
        """Say that every object of the class in the image has its box, or take that back."""
        self._do(
            Switch("complete mark", image, lambda e, on: e.set_complete(image, class_name, on), complete)
        )

    def set_parted(self, class_name: str, parted: bool) -> None:
        name = "parting of spellings" if parted else "joining of spellings"
        self._do(Switch(name, None, lambda editor, on: editor.set_parted(class_name, on), parted))

    def undo(self) -> None:
        if self.done and self._store(self.done[-1], forward=False):
            self.undone.append(self.done.pop())
            self._revisit(self.undone[-1])

    def redo(self) -> None:
        if self.undone and self._store(self.undone[-1], forward=True):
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

    def _do(self, step: Edit | Switch) -> None:
        if (isinstance(step, Edit) and step.before == step.after) or not self._store(step, forward=True):
            return
        last = self.done[-1] if self.done else None
        if isinstance(step, Edit) and isinstance(last, Edit) and step.continues(last):
            step = replace(step, before=last.before)
            self.done.pop()
        self.done.append(step)
        self.undone.clear()
        self.changed.emit()

    def _refused(self) -> bool:
        if self.saving:
            self.told.emit("The dataset is being saved. Make that change again in a moment.")
        return self.saving

    def _store(self, step: Edit | Switch, *, forward: bool) -> bool:
        if self._editor is None or self._refused():
            return False
        try:
            if isinstance(step, Switch):
                step.turn(self._editor, step.on == forward)
            else:
                labels = [each for each in self._labels(step.image) if each.key != step.key]
                if (label := step.after if forward else step.before) is not None:
                    labels.insert(step.place, label)
                self._editor.set_labels(step.image, labels)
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
                    each
                    for each in steps
                    if each.image is None or seen.image(each.image).labels == now.image(each.image).labels
                ]
        self.changed.emit()

    def _revisit(self, step: Edit | Switch) -> None:
        self.changed.emit()
        if step.image is not None:
            self.revisited.emit(step.image, step.key if isinstance(step, Edit) else "")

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
