"""The ranked outliers of the run on show, and what has become of each."""

from collections import defaultdict
from enum import StrEnum
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import Job, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.tracing import trace
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.hierarchy.tree import Sample, Tree

if TYPE_CHECKING:
    from hdpm_core.review.outliers import Outlier


class Status(StrEnum):
    UNTOUCHED = ""
    ACCEPTED = "looks right"
    EDITED = "edited"
    DELETED = "deleted"
    MISSING = "image gone"


class Reviewing(QObject):
    ranked = Signal()

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing) -> None:
        super().__init__(parent)
        self._jobs, self._editing = jobs, editing
        self._job: Job | None = None
        self._wanted: Tree | None = None
        self.tree: Tree | None = None  # the one that `outliers` come from
        self.outliers: list[Outlier] = []
        self._samples_by_image: dict[str, list[Sample]] = {}
        # Keys hold for as long as the dataset is open, so a sample once traced follows its label anywhere.
        self._keys: dict[Sample, str] = {}
        self._accepted: set[Sample] = set()
        editing.opened.connect(self._forget)

    @property
    def ranking(self) -> bool:
        return self._wanted is not self.tree

    def rank(self, tree: Tree | None) -> None:
        if tree is self._wanted:
            return
        self._wanted = tree
        if self._job is not None:
            self._job.abandon()
        if tree is None or not self.shows_samples_of(tree):
            self._take(None, [])
        if tree is not None:
            self._job = self._jobs.start(
                lambda _: tasks.rank_outliers(tree), lambda outliers: self._take(tree, outliers)
            )

    def shows_samples_of(self, tree: Tree) -> bool:
        return self.tree is not None and self.tree.samples == tree.samples

    def record_of(self, sample: Sample) -> ImageRecord | None:
        try:
            return self._editing.dataset.image(sample.image) if self._editing.dataset else None
        except HdpmError:
            return None

    def label_of(self, sample: Sample) -> Label | None:
        if (record := self.record_of(sample)) is None or self.tree is None:
            return None
        if sample not in self._keys:
            samples = self._samples_by_image.get(sample.image, [])
            taken = {self._keys[each] for each in samples if each in self._keys}
            free = [label for label in record.labels if label.key not in taken]
            self._keys |= trace(
                [each for each in samples if each not in self._keys], free, self.tree.class_name
            )
        return next((label for label in record.labels if label.key == self._keys.get(sample)), None)

    def status(self, sample: Sample) -> Status:
        if self.tree is None or self.record_of(sample) is None:
            return Status.MISSING
        if (label := self.label_of(sample)) is None:
            return Status.DELETED
        if label.box != sample.box or label.difficult or label.class_name != self.tree.class_name:
            return Status.EDITED
        return Status.ACCEPTED if sample in self._accepted else Status.UNTOUCHED

    def accept(self, sample: Sample) -> None:
        self._accepted.add(sample)

    def _take(self, tree: Tree | None, outliers: "list[Outlier]") -> None:
        self.tree, self.outliers = tree, outliers
        self._samples_by_image = defaultdict(list)
        for sample in tree.samples if tree else ():
            self._samples_by_image[sample.image].append(sample)
        self.ranked.emit()

    def _forget(self) -> None:
        self._keys.clear()
        self._accepted.clear()
        self.rank(None)
