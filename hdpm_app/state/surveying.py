"""The finished run's search of the unlabelled photos. It runs only while someone looks at the tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.training import Training
from hdpm_core.backbones.weights import Weights, missing
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.labelling.survey import Find, Survey, images_to_survey, in_fair_order
from hdpm_core.model.settings import Settings

_UNASKED = 256  # images, which are searched with no button pressed


@dataclass(frozen=True)
class _Found(Event):
    survey: Survey


class Surveying(QObject):
    changed = Signal()
    told = Signal(str)
    proposals_sent = Signal(object)  # as the workspace's

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing, training: Training) -> None:
        super().__init__(parent)
        self._editing, self._training = editing, training
        self.task = CancellableTask(self, jobs)
        self.survey = self._found = self._latest = Survey()  # what is unanswered; with the answered; newest
        self.unsearched = 0
        self._searched: set[str] = set()
        self._watched = self._held = self._begun = self._was_running = False
        self.task.changed.connect(self._follow_task)
        editing.opened.connect(self._forget)
        editing.class_replaced.connect(self._forget)
        editing.changed.connect(self._refresh)
        training.model_changed.connect(self._forget)

    @property
    def weights(self) -> tuple[Weights, ...]:
        model = self._training.model
        return tuple(dict.fromkeys((*Settings().weights, *(model.weights if model else ()))))

    @property
    def has_more(self) -> bool:
        """Whether new branches have been answered, so that another search would bring the next."""
        return bool(self._found.to_label(1)) and not self.survey.to_label(1)

    def set_watched(self, watched: bool) -> None:
        self._watched = watched
        if not watched and self.task.running:  # labelling needs the cores
            self._begun = len(self._searched) >= _UNASKED
            self.task.cancel()
        self._refresh()

    def hold(self, held: bool) -> None:
        """While the user is at work on some finds, the search does not regroup them."""
        self._held, is_due = held, self._held and not held and self._found is not self._latest
        if is_due:  # later, since the caller is in the middle of showing them
            QTimer.singleShot(0, self, self._refresh)

    def search(self, most: int | None = None) -> None:
        """Those already searched come first, since their features are cached."""
        ordered = sorted(in_fair_order(self._images()), key=lambda image: image.name not in self._searched)
        model, trees, images = self._training.model, dict(self._training.trees), ordered[:most]
        unread: list[str] = []
        if model is None or not images:
            return

        def work(monitor: Monitor) -> None:
            for survey in tasks.surveys(model, trees, images, monitor):
                monitor.report(_Found(survey))

        def hear(event: Event) -> None:
            if isinstance(event, Notice):
                unread.append(event.message)
            elif isinstance(event, _Found) and event.survey.searched >= min(len(self._searched), len(images)):
                self._latest, self._searched = event.survey, {e.name for e in images[: event.survey.searched]}
                self._refresh()

        def end(_: None) -> None:
            if unread:
                self.told.emit(f"{count(len(unread), 'photo')} could not be searched. {unread[0]}")

        self._begun = True
        self.task.start("Searching the photos", work, end, on_event=hear)

    def label(self, finds: Sequence[Find]) -> None:
        """Open their photos in the editor."""
        detections = defaultdict(list)
        for find in finds:
            detections[find.image.name].append(find.detection)
        if detections:
            self.proposals_sent.emit(dict(detections))

    def _images(self) -> list[ImageRecord]:
        dataset, model = self._editing.dataset, self._training.model
        if dataset is None or model is None or not self._training.finished:
            return []
        names = [name for name in model.class_names if name in dataset.class_counts()]
        return images_to_survey(dataset, names)

    def _forget(self) -> None:
        self.survey = self._found = self._latest = Survey()
        self._searched, self.unsearched, self._begun = set(), 0, False
        self.task.cancel()
        self._refresh()

    def _follow_task(self) -> None:
        if self._was_running != self.task.running:
            self._was_running = self.task.running
            self.changed.emit()

    def _refresh(self) -> None:
        dataset, self._found = self._editing.dataset, self._found if self._held else self._latest
        if not self._watched:
            return
        self.survey = self._found.left_open(dataset) if dataset else Survey()
        self.unsearched = sum(image.name not in self._searched for image in self._images())
        if self.unsearched and not self._begun and not missing(self.weights):
            self.search(_UNASKED)
        self.changed.emit()
