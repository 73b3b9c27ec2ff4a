"""The images on the Detect page, the model in use, and what it has found so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.export import write_detections
from hdpm_app.state.failures import explain
from hdpm_app.state.jobs import Job, Jobs
from hdpm_app.state.pictures import Pictures
from hdpm_app.state.wording import count
from hdpm_core.base.events import Event
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.images import find_images, read_image

if TYPE_CHECKING:
    from hdpm_core.hierarchy.detector import Detection, Model


@dataclass(frozen=True)
class Photo:
    path: Path
    upright: bool = True


@dataclass(frozen=True)
class Finding(Event):
    """Everything above the slider's floor in one photo, so that moving the slider needs no more work."""

    photo: Photo
    size: tuple[int, int] = (1, 1)
    detections: "Sequence[Detection]" = ()
    failure: str | None = None


class Detecting(QObject):
    photos_changed = Signal()
    model_changed = Signal()
    changed = Signal()  # findings or threshold
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, pictures: Pictures) -> None:
        super().__init__(parent)
        self._jobs, self._pictures = jobs, pictures
        self._job: Job | None = None
        self._watched = False
        self.trained: Model | None = None
        self.opened: tuple[Path, Model] | None = None
        self._prefers_opened = False
        self.model: Model | None = None
        self.photos: list[Photo] = []
        self.findings: dict[Photo, Finding] = {}
        self.chosen_threshold: float | None = None  # None leaves each class at the model's own

    @property
    def floor(self) -> float:
        model = self.model
        return min(model.lowest_score, *map(model.threshold, model.class_names)) if model else 0.0

    @property
    def complete(self) -> bool:
        return len(self.findings) == len(self.photos)

    def offer_trained(self, model: "Model | None") -> None:
        self.trained = model
        self.prefer_opened(self._prefers_opened)

    def offer_opened(self, path: Path, model: "Model") -> None:
        self.opened = path, model
        self.prefer_opened(True)

    def prefer_opened(self, prefer: bool) -> None:
        self._prefers_opened = prefer
        model = self.opened[1] if self.opened and (prefer or self.trained is None) else self.trained
        if model is not self.model:
            self.model, self.findings, self.chosen_threshold = model, {}, None
            self._restart()
        self.model_changed.emit()

    def watch(self, watched: bool) -> None:
        """Work starts only while someone looks, so that a new model does not take cores from training."""
        self._watched = watched
        if watched and self._job is None:
            self._restart()

    def add_paths(self, paths: list[Path]) -> None:
        def take(found: list[Path]) -> None:
            if found:
                self.add([Photo(path) for path in found])
            else:
                self.failed.emit(f"There are no images in {', '.join(map(str, paths))}.")

        self._jobs.start(lambda _: find_images(paths), take)

    def add(self, photos: Sequence[Photo]) -> None:
        """New photos go first. One that is given again is read again."""
        self._pictures.forget({photo.path for photo in photos})
        for photo in photos:
            self.findings.pop(photo, None)
        self.photos = list(dict.fromkeys([*photos, *self.photos]))
        self.photos_changed.emit()
        self._restart()

    def clear(self) -> None:
        self.photos, self.findings = [], {}
        self.photos_changed.emit()
        self._restart()

    def set_threshold(self, threshold: float | None) -> None:
        self.chosen_threshold = threshold
        self.changed.emit()

    def threshold(self, class_name: str) -> float:
        if self.chosen_threshold is not None:
            return self.chosen_threshold
        return self.model.threshold(class_name) if self.model else 0.0

    def shown(self, photo: Photo) -> "list[Detection]":
        found = self.findings[photo].detections if photo in self.findings else ()
        return [each for each in found if each.score >= self.threshold(each.class_name)]

    def export(self, path: Path) -> None:
        rows = [(photo.path, detection) for photo in self.photos for detection in self.shown(photo)]
        report = f"Wrote {count(len(rows), 'detection')} to {path}."
        if failed := sum(each.failure is not None for each in self.findings.values()):
            report += f" It leaves out {count(failed, 'image')} that failed."
        self._jobs.start(lambda _: write_detections(path, rows), lambda _: self.told.emit(report))

    def _restart(self) -> None:
        if self._job is not None:
            self._job.abandon()
            self._job = None
        if self._watched and (model := self.model) is not None and not self.complete:
            floor, photos = self.floor, [photo for photo in self.photos if photo not in self.findings]
            self._job = self._jobs.start(
                lambda monitor: _detect_all(model, photos, floor, monitor), on_event=self._hear
            )
        self.changed.emit()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Finding):
            self.findings[event.photo] = event
            self.changed.emit()


def _detect_all(model: "Model", photos: list[Photo], floor: float, monitor: Monitor) -> None:
    def detect(photo: Photo) -> Finding:
        try:
            image = read_image(photo.path, upright=photo.upright)
            return Finding(photo, (image.shape[1], image.shape[0]), model.detect(image, min_score=floor))
        except Exception as error:  # one bad image must not cost the rest
            return Finding(photo, failure=explain(error))

    monitor.report(detect(photos[0]))  # the one on screen gets every core
    for finding in monitor.map(detect, photos[1:]):
        monitor.report(finding)
