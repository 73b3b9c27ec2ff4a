"""The open dataset, and every change to its boxes, with undo."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.dataset_lock import DatasetLock
from hdpm_app.state.jobs import Jobs
from hdpm_app.state.wording import count
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing.backups import Backup
from hdpm_core.data.editing.editor import DatasetEditor, SaveReport
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict

NUDGE = "nudge"


@dataclass(frozen=True)
class UndoStep:
    """One undoable change: of some images, or of whether a class's spellings are parted."""

    name: str  # completes "Undo …"
    before: Mapping[str, Labelling] = field(default_factory=dict)  # by image
    after: Mapping[str, Labelling] = field(default_factory=dict)
    parting: tuple[str, bool] | None = None  # the class, and whether the step parts it

    @property
    def place(self) -> tuple[str, str] | None:
        """The first image that it changes, and the key of a label that it changes there, or ""."""
        for image, before in self.before.items():
            changed = set(before.labels) ^ set(self.after[image].labels)
            labels = (*self.after[image].labels, *before.labels)
            return image, next((label.key for label in labels if label in changed), "")
        return None

    def continues(self, last: "UndoStep") -> bool:
        """Nudges of one box are undone together."""
        return self.name == last.name == NUDGE and self.place == last.place

    def without(self, images: set[str]) -> "UndoStep":
        return replace(
            self,
            before={name: each for name, each in self.before.items() if name not in images},
            after={name: each for name, each in self.after.items() if name not in images},
        )


class Editing(QObject):
    opened = Signal()
    changed = Signal()  # the labels, or what can be undone or saved
    revisited = Signal(object, str)  # the image and the label key that undo or redo has just changed
    copy_wanted = Signal()  # Save was asked of a format that is only read
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._editor: DatasetEditor | None = None
        self.dataset: Dataset | None = None
        self.done: list[UndoStep] = []
        self.undone: list[UndoStep] = []
        self.saving = False
        self.claim = DatasetLock()

    def open(self, editor: DatasetEditor | None) -> None:
        self._editor, self.dataset = editor, editor.dataset if editor else None
        self.done, self.undone = [], []
        self.opened.emit()
        self.changed.emit()
        if self.dataset is None:
            self.claim.release()
        elif not self.claim.move_to(self.dataset.root):
            self.told.emit(
                f"{self.dataset.root.name} is open in another window too. Edits made there show here when "
                "you open it again, or edit the same image. Neither window overwrites the other's."
            )

    def delete(self, image: str, key: str) -> None:
        self.judge(Verdict.DELETE, [Subject(image, key)])

    def judge(self, verdict: Verdict, subjects: Iterable[Subject]) -> bool:
        """Give one verdict on boxes or suggestions in any images, as one step to undo. See `apply`.

        Subjects that are no longer in the dataset are passed over.
        """
        return self.judge_each(verdict.value, ((verdict, subject) for subject in subjects))

    def judge_each(self, name: str, rulings: Iterable[tuple[Verdict, Subject]]) -> bool:
        """As `judge`, with a verdict of its own for each subject."""
        wanted: dict[str, Labelling] = {}
        for verdict, subject in rulings:
            if self.dataset is not None and subject.image in self.dataset:
                present = wanted.get(subject.image) or self.labelling(subject.image)
                wanted[subject.image] = present.judged(verdict, subject)
        return self.apply(name, wanted)

    def set_complete(self, image: str, class_name: str, complete: bool) -> None:
        """Say that every object of the class in the image has its box, or take that back."""
        self.apply("complete mark", {image: self.labelling(image).completing(class_name, complete)})

    def labelling(self, image: str) -> Labelling:
        return Labelling.of(self.dataset.image(image)) if self.dataset else Labelling(())

    def apply(self, name: str, wanted: Mapping[str, Labelling]) -> bool:
        """Change images as one step to undo. False if that could not be stored, which the user is told."""
        before = {image: present for image in wanted if (present := self.labelling(image)) != wanted[image]}
        return not before or self._do(UndoStep(name, before, {image: wanted[image] for image in before}))

    def set_parted(self, class_name: str, parted: bool) -> None:
        name = "parting of spellings" if parted else "joining of spellings"
        self._do(UndoStep(name, parting=(class_name, parted)))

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
        if not editor.saves_in_place:
            self.copy_wanted.emit()
            return
        self.saving = True
        self.changed.emit()
        self._jobs.start(lambda _: editor.save(), self._report, on_end=self._end_saving)

    def discard(self) -> None:
        """Take back every unsaved edit, also those of other days, as one step to undo."""
        if (editor := self._editor) is not None and not self._refused():
            edited = editor.dataset.edited_images
            self.apply("discarding of edits", {image: editor.as_saved(image) for image in edited})

    def restore(self, backup: Backup) -> None:
        """Put the dataset's files back as they were before a save."""

        def take(editor: DatasetEditor) -> None:
            self.open(editor)
            self.told.emit(f"The files are as they were before {backup.time:%Y-%m-%d %H:%M:%S}.")

        if (editor := self._editor) is not None and not self._refused():
            self.saving = True
            self.changed.emit()
            self._jobs.start(lambda _: editor.restored(backup), take, on_end=self._end_saving)

    def _do(self, step: UndoStep) -> bool:
        if not self._store(step, forward=True):
            return False
        step = replace(step, after={image: self.labelling(image) for image in step.after})  # as tidied
        if self.done and step.continues(self.done[-1]):
            step = replace(step, before=self.done.pop().before)
        if step.parting or step.before != step.after:
            self.done.append(step)
        self.undone.clear()
        self.changed.emit()
        return True

    def _refused(self) -> bool:
        if self.saving:
            self.told.emit("The dataset is being saved. Make that change again in a moment.")
        return self.saving

    def _store(self, step: UndoStep, *, forward: bool) -> bool:
        if self._editor is None or self._refused():
            return False
        try:
            if step.parting:
                self._editor.set_parted(step.parting[0], step.parting[1] == forward)
            else:
                self._editor.set_labellings(step.after if forward else step.before)
        except HdpmError as error:
            self._resynchronise()
            self.failed.emit(str(error))
            return False
        self.dataset = self._editor.dataset
        return True

    def _resynchronise(self) -> None:
        """Take the editor's view. Steps for an image that another program has changed no longer apply."""
        if self._editor is not None and (seen := self.dataset) is not None:
            self.dataset = self._editor.dataset
            touched = {image for step in (*self.done, *self.undone) for image in step.before}
            changed = {image for image in touched if Labelling.of(seen.image(image)) != self.labelling(image)}
            for steps in (self.done, self.undone):
                remains = (step.without(changed) for step in steps)
                steps[:] = [step for step in remains if step.parting or step.before]
        self.changed.emit()

    def _revisit(self, step: UndoStep) -> None:
        self.changed.emit()
        if place := step.place:
            self.revisited.emit(*place)

    def _end_saving(self) -> None:
        self.saving = False
        self._resynchronise()

    def _report(self, report: SaveReport) -> None:
        if report.saved:
            backup = " File › Restore earlier files takes that back." if report.backup else ""
            self.told.emit(f"Saved {count(len(report.saved), 'file')} in the dataset.{backup}")
        if report.failed:
            others = (
                f" {count(len(report.failed) - 1, 'other file')} failed too." if report.failed[1:] else ""
            )
            self.failed.emit(f"{report.failed[0].message}{others}")
