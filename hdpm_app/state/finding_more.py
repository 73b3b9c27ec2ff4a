"""“Find more like this”: the latest search for what looks like one box."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.loading import tasks
from hdpm_app.state.workspace import Workspace
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal, renamed
from hdpm_core.labelling.live_model import LiveModel


@dataclass(frozen=True)
class _Found(Event):
    image: str
    proposals: tuple[Proposal, ...]


class FindingMore(QObject):
    changed = Signal()
    ended = Signal()  # not after a stop

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.task = CancellableTask(self, workspace.jobs)
        self.class_name = ""  # of the exemplar, or "" with no search
        self.found: dict[str, tuple[Proposal, ...]] = {}  # by image
        workspace.editing.opened.connect(self._forget)
        workspace.editing.class_replaced.connect(self._rename)

    def start(self, image: ImageRecord, label: Label, images: Sequence[ImageRecord], live: LiveModel) -> None:
        """The search shares the features of the `live` model."""
        model = live.model

        def work(monitor: Monitor) -> None:
            exemplar = tasks.Exemplar(image, label, live.store(), model)

            def search(other: ImageRecord) -> Event:
                try:
                    return _Found(other.name, tuple(exemplar.find(other)))
                except HdpmError as error:
                    return Notice(f"{error} It was not searched.")

            for event in monitor.map(search, images, "Looking for more"):
                monitor.report(event)

        self.class_name, self.found = label.class_name, {}
        self.task.start("Looking for more", work, lambda _: self.ended.emit(), on_event=self._hear)
        self.changed.emit()

    def _forget(self) -> None:
        self.task.cancel()
        self.class_name, self.found = "", {}

    def _hear(self, event: Event) -> None:
        if isinstance(event, _Found):
            self.found[event.image] = event.proposals
            self.changed.emit()
        elif isinstance(event, Notice):
            self._workspace.told.emit(event.message)

    def _rename(self, old: str, new: str) -> None:
        if old and old == self.class_name:
            self.task.cancel()
            self.class_name = new
            self.found = {image: renamed(found, old, new) for image, found in self.found.items()}
