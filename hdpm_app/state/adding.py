"""Adding photos and videos to the open dataset, one request after another."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import Job
from hdpm_app.state.wording import NO_TEST_PROPOSALS
from hdpm_core.base.events import Event, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.editing.adding import Added, add_photos, bring_labels
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.editing.proposals import takes_proposals
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.ops.detections import Detection


class Request(NamedTuple):
    paths: Sequence[Path]
    detections: Mapping[Path, Sequence[Detection]]  # to be proposed on those photos
    then: Callable[[], None]  # once the files are no longer needed, whatever has come of them
    edits: Mapping[
        Path, Callable[[Labelling], Labelling]
    ] = {}  # to make in those photos, once they are added


class Adding(QObject):
    changed = Signal()
    added = Signal(object, object)  # the names of the new images, and lists of `Detection` by image name

    def __init__(self, parent: QObject, editing: Editing) -> None:
        super().__init__(parent)
        self._editing = editing
        self._waiting: deque[Request] = deque()
        self._job: Job | None = None
        self.progress: Progress | None = None  # None while idle
        editing.changed.connect(self._go_on)

    def add(self, request: Request) -> None:
        self._waiting.append(request)
        self._go_on()

    def stop(self) -> None:
        """What has been copied so far stays."""
        if self._job is not None:
            self._job.stop()

    def _go_on(self) -> None:
        editing = self._editing
        if not self._waiting or self._job is not None or editing.saving:
            return
        request = self._waiting.popleft()

        def work(editor: DatasetEditor, monitor: Monitor) -> tuple[Added, DatasetEditor]:
            added = add_photos(editor.dataset, request.paths, monitor)
            editor = editor.reopened(Monitor(monitor.listener)) if added.new else editor
            bring_labels(editor, added, monitor)
            return added, editor

        def end(job: Job) -> None:
            if job.succeeded:
                editing.carry_on_with(job.result[1])
                self._report(job.result[0], request)
            self._job = self.progress = None
            self.changed.emit()
            request.then()

        if editing.dataset is None:
            editing.told.emit("Open a dataset first, or a folder of photos to label.")
            request.then()
        else:
            self._job = editing.in_background(work, end, self._hear)
            self._hear(Progress("Adding photos", 0, 0))

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.progress = event
            self.changed.emit()

    def _report(self, added: Added, request: Request) -> None:
        editing = self._editing
        images = {image.path: image for image in editing.dataset.images} if editing.dataset else {}
        names = {
            photo: image.name
            for photo, place in added.places.items()
            if (image := images.get(place)) and image.upright
        }
        detections = {names[p]: found for p, found in request.detections.items() if found and p in names}
        edits = {names[photo]: edit for photo, edit in request.edits.items() if photo in names}
        # A model's boxes must not become the test labels that measure it.
        allowed = {image.name for image in images.values() if takes_proposals(image)}
        editing.apply(
            "answer", {name: edits[name](editing.labelling(name)) for name in edits.keys() & allowed}
        )
        self.added.emit([images[path].name for path in added.new if path in images], detections)
        news = [f"Added {count(len(added.new), 'photo')} to {added.folder}."] if added.new else []
        if added.labelled:
            news.append(f"The labels of {count(added.labelled, 'photo')} came along, as unsaved edits.")
            splits = Counter(images[path].split for path in added.new if path in images)
            news += [f"The {split} split gets {number:,}." for split, number in splits.items() if split]
        elif added.new and not (detections or edits):
            news.append(f"Label {'them' if added.new[1:] else 'it'} next.")
        news += [f"The dataset had {count(added.known, 'photo')} already."] if added.known else []
        takes = {name in allowed for name in detections}
        news += ["The detections wait as proposals on the Dataset page."] if True in takes else []
        news += [NO_TEST_PROPOSALS] if False in takes or edits.keys() - allowed else []
        if news or not added.faults:
            editing.told.emit(" ".join(news) or "No photo was added.")
        if faults := added.faults:
            more = f" {count(len(faults) - 1, 'other file')} failed too." if faults[1:] else ""
            editing.failed.emit(f"{faults[0]}{more}")
