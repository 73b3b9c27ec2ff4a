"""The open dataset, and every change to its boxes, with undo."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, Signal

from hdpm_app.state.jobs import Job, Jobs
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Listener
from hdpm_core.base.files import data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.classes import tidy
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.editing import class_changes
from hdpm_core.data.editing.backups import Backup
from hdpm_core.data.editing.editor import DatasetEditor, SaveReport
from hdpm_core.data.editing.verdicts import Labelling, Subject, Verdict
from hdpm_core.data.project import path_digest

NUDGE = "nudge"
_MOST_AT_ONCE = 8  # images; each is a write to disk, so a bulk change to more is made in the background


class DatasetLock:
    """Notices that another window has the dataset open. `DatasetEditor` keeps the two from harm."""

    def __init__(self) -> None:
        self._lock: QLockFile | None = None

    def move_to(self, dataset: Path) -> bool:
        """False if another window has it."""
        self.release()
        self._lock = QLockFile(str(data_folder() / f"open-{path_digest(dataset)}.lock"))
        self._lock.setStaleLockTime(0)  # held for as long as its process lives
        return self._lock.tryLock(0) or self._lock.error() != QLockFile.LockError.LockFailedError

    def release(self) -> None:
        if self._lock is not None:
            self._lock.unlock()


@dataclass(frozen=True)
class UndoStep:
    """One undoable change: of some images, or of whether a class's spellings are parted."""

    name: str  # completes "Undo …"
    before: Mapping[str, Labelling] = field(default_factory=dict)  # by image
    after: Mapping[str, Labelling] = field(default_factory=dict)
    parting: tuple[str, bool] | None = None  # the class, and whether the step parts it
    renaming: tuple[str, str] | None = None  # a class that goes, and its heir or ""
    merges: bool = False  # the heir was a class before
    bulk: bool = False  # nothing waits for it, so it may be stored in the background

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
            before={name: labelling for name, labelling in self.before.items() if name not in images},
            after={name: labelling for name, labelling in self.after.items() if name not in images},
        )


class Editing(QObject):
    opened = Signal()
    changed = Signal()  # the labels, or what can be undone or saved
    revisited = Signal(object, str)  # the image and the label key that undo or redo has just changed
    class_replaced = Signal(str, str)  # a class that has gone, or "", and the one in its place, or ""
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
        self.saving = False  # or otherwise writing in the background, so that edits must wait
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

    def judge(self, verdict: Verdict, subjects: Iterable[Subject]) -> bool:
        """Give one verdict on boxes or suggestions in any images, as one step to undo. See `apply`.

        Subjects that are no longer in the dataset are passed over.
        """
        return self.judge_each(verdict.value, ((verdict, subject) for subject in subjects))

    def judge_each(
        self, name: str, rulings: Iterable[tuple[Verdict, Subject]], *, bulk: bool = False
    ) -> bool:
        """As `judge`, with a verdict of its own for each subject."""
        wanted: dict[str, Labelling] = {}
        for verdict, subject in rulings:
            if self.dataset is not None and subject.image in self.dataset:
                present = wanted.get(subject.image) or self.labelling(subject.image)
                wanted[subject.image] = present.judged(verdict, subject)
        return self.apply(name, wanted, bulk=bulk)

    def set_complete(self, image: str, class_name: str, complete: bool) -> None:
        """Say that every object of the class in the image has its box, or take that back."""
        self.apply("complete mark", {image: self.labelling(image).completing(class_name, complete)})

    def labelling(self, image: str) -> Labelling:
        return Labelling.of(self.dataset.image(image)) if self.dataset else Labelling(())

    def apply(self, name: str, wanted: Mapping[str, Labelling], *, bulk: bool = False) -> bool:
        """Change images as one step to undo. False if that could not be stored, which the user is told."""
        step = replace(self._step(name, wanted), bulk=bulk)
        return not step.before or self._do(step)

    def set_parted(self, class_name: str, parted: bool) -> None:
        name = "parting of spellings" if parted else "joining of spellings"
        self._do(UndoStep(name, parting=(class_name, parted)))

    def rename_class(self, old: str, new: str, *, merge: bool) -> None:
        if self._editor is None or (dataset := self.dataset) is None:
            return
        if (spelt := self._editor.spelt(new)) == old:
            if tidy(new) != old:
                self.told.emit(f"“{old}” and “{new}” are spellings of one class, so nothing has changed.")
            return
        wanted = class_changes.renaming(dataset, old, spelt, merge=merge)
        step = self._step("merging of classes" if merge else "renaming of a class", wanted)
        self._do(replace(step, renaming=(old, spelt), merges=merge, bulk=True))

    def delete_class(self, name: str) -> None:
        if self.dataset is not None:
            step = self._step("deletion of a class", class_changes.deleting(self.dataset, name))
            self._do(replace(step, renaming=(name, ""), bulk=True))

    def undo(self) -> None:
        if self.done:
            self._store(self.done[-1], False, lambda: self._revisit(self.done, self.undone))

    def redo(self) -> None:
        if self.undone:
            self._store(self.undone[-1], True, lambda: self._revisit(self.undone, self.done))

    def in_background(
        self,
        work: Callable[[DatasetEditor, Monitor], object],
        on_end: Callable[[Job], None],
        on_event: Listener | None = None,
    ) -> Job:
        """Give the editor to a job. Edits are refused until it ends."""

        def end() -> None:
            self.saving = False
            on_end(job)
            self._resynchronise()

        editor = self._editor
        assert editor is not None
        self.saving = True
        job = self._jobs.start(lambda monitor: work(editor, monitor), on_event=on_event, on_end=end)
        self.changed.emit()
        return job

    def carry_on_with(self, editor: DatasetEditor) -> None:
        """Take the same dataset as it has been opened again, and keep what can be undone."""
        if self.dataset is not None and self.dataset.root == editor.dataset.root:
            self._editor = editor
            self._resynchronise()

    @property
    def saves_in_place(self) -> bool:
        return self._editor is not None and self._editor.saves_in_place

    def save(self, then: Callable[[], object] = lambda: None) -> None:
        """Write the edited annotation files into the dataset. `then` follows if all were written."""
        if (editor := self._editor) is None or self.saving or not editor.dataset.edited_images:
            return
        if not editor.saves_in_place:
            self.copy_wanted.emit()
            return
        self.in_background(lambda editor, _: editor.save(), lambda job: self._report(job, then))

    def discard(self) -> None:
        """Take back every unsaved edit, also those of other days, as one step to undo."""
        if (editor := self._editor) is not None and not self._refused():
            edited = editor.dataset.edited_images
            self.apply("discarding of edits", {image: editor.as_saved(image) for image in edited})

    def restore(self, backup: Backup) -> None:
        """Put the dataset's files back as they were before a save."""

        def take(job: Job) -> None:
            if job.succeeded:
                self.open(job.result)
                self.told.emit(f"The files are as they were before {backup.time:%Y-%m-%d %H:%M:%S}.")

        if self._editor is not None and not self._refused():
            self.in_background(lambda editor, _: editor.restored(backup), take)

    def _step(self, name: str, wanted: Mapping[str, Labelling]) -> UndoStep:
        before = {image: present for image in wanted if (present := self.labelling(image)) != wanted[image]}
        return UndoStep(name, before, {image: wanted[image] for image in before})

    def _do(self, step: UndoStep) -> bool:
        return self._store(step, True, lambda: self._record(step))

    def _record(self, step: UndoStep) -> None:
        step = replace(step, after={image: self.labelling(image) for image in step.after})  # as tidied
        if self.done and step.continues(self.done[-1]):
            step = replace(step, before=self.done.pop().before)
        if step.parting or step.renaming or step.before != step.after:
            self.done.append(step)
        self.undone.clear()
        self.changed.emit()

    def _refused(self) -> bool:
        if self.saving:
            self.told.emit("The dataset is being written. Make that change again in a moment.")
        return self.saving

    def _store(self, step: UndoStep, forward: bool, then: Callable[[], None]) -> bool:
        """`then` follows if the step was stored. False if it is known by now that it was not."""

        def write(editor: DatasetEditor, _: Monitor | None = None) -> None:
            if step.parting:
                editor.set_parted(step.parting[0], step.parting[1] == forward)
            else:
                editor.set_labellings(step.after if forward else step.before)

        def show(job: Job | None = None) -> None:
            if editor is not None and editor is self._editor and (job is None or job.succeeded):
                self.dataset = editor.dataset
                if step.renaming:
                    old, new = step.renaming
                    self.class_replaced.emit(*((old, new) if forward else ("" if step.merges else new, old)))
                then()

        editor = self._editor
        if editor is None or self._refused():
            return False
        if step.bulk and len(step.before) > _MOST_AT_ONCE:
            self.in_background(write, show)
            return True
        try:
            write(editor)
        except HdpmError as error:
            self._resynchronise()
            self.failed.emit(str(error))
            return False
        show()
        return True

    def _resynchronise(self) -> None:
        """Take the editor's view. Steps for an image that another program has changed no longer apply."""
        if self._editor is not None and (seen := self.dataset) is not None:
            self.dataset = now = self._editor.dataset
            changed = {
                image
                for image in {image for step in (*self.done, *self.undone) for image in step.before}
                if image not in now or Labelling.of(seen.image(image)) != self.labelling(image)
            }
            for steps in (self.done, self.undone):
                remains = (step.without(changed) for step in steps)
                steps[:] = [step for step in remains if step.parting or step.renaming or step.before]
        self.changed.emit()

    def _revisit(self, source: list[UndoStep], target: list[UndoStep]) -> None:
        target.append(step := source.pop())
        self.changed.emit()
        if not step.bulk and (place := step.place):
            self.revisited.emit(*place)

    def _report(self, job: Job, then: Callable[[], object]) -> None:
        report: SaveReport = job.result or SaveReport((), ())
        if report.saved:
            backup = " File › Restore earlier files takes that back." if report.backup else ""
            self.told.emit(f"Saved {count(len(report.saved), 'file')} in the dataset.{backup}")
        if report.failed:
            others = (
                f" {count(len(report.failed) - 1, 'other file')} failed too." if report.failed[1:] else ""
            )
            self.failed.emit(f"{report.failed[0].message}{others}")
        elif job.succeeded:
            then()
