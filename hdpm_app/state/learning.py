"""Runs the `Learner` in the background, for as long as the user has an unfinished image before them."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.jobs import Job
from hdpm_app.state.loading import tasks
from hdpm_app.state.workspace import Workspace
from hdpm_core.labelling.learner import Learner
from hdpm_core.model.model import Model


class Learning(QObject):
    changed = Signal()  # the proposals, or what the learner is doing

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.learner = Learner()
        self.enabled = True
        self.updating = False
        self._watched = self._whole_folder = False
        self._order: Sequence[str] = ()
        self._on_show: Sequence[str] = ()
        self._adopted: Model | None = None
        self._job: Job | None = None
        workspace.editing.opened.connect(self._forget)
        workspace.editing.class_replaced.connect(lambda old, new: self.learner.rename(old, new))
        for signal in (workspace.editing.changed, workspace.class_changed, workspace.detecting.model_changed):
            signal.connect(self.go_on)

    @property
    def busy(self) -> bool:
        return self._job is not None

    @property
    def wanted(self) -> bool:
        """Someone who only looks at finished images pays nothing."""
        dataset, names = self._workspace.dataset, self._on_show
        images = (dataset.image(name) for name in names if name in dataset) if dataset else ()
        return self._whole_folder or not all(map(self.learner.pool.is_finished, images))

    def look_at(self, order: Sequence[str], images: Sequence[str], *, whole_folder: bool = False) -> None:
        self._order, self._on_show, self._whole_folder = order, images, whole_folder
        self.go_on()

    def set_watched(self, watched: bool) -> None:
        self._watched = watched
        self.go_on()

    def set_enabled(self, enabled: bool) -> None:
        self.enabled = enabled
        self.go_on()
        self.changed.emit()

    def set_threshold(self, threshold: float | None) -> None:
        self.learner.chosen_threshold = threshold
        self.changed.emit()

    def go_on(self) -> None:
        workspace, learner = self._workspace, self.learner
        if (dataset := workspace.dataset) is None:
            return
        on_show = [name for name in self._on_show if name in dataset]
        learner.see(dataset, workspace.classes.names, self._order, on_show)
        learner.predictions.searches_all = self._whole_folder
        if self._job or not (self.enabled and self._watched and self.wanted) or workspace.training.live:
            return
        self._offer_trained_model()
        if (step := learner.next_step()) is None:
            return

        def end() -> None:
            self._job, self.updating, self.enabled = None, False, self.enabled and job.succeeded
            if job.succeeded:
                step.take(job.result)
            self.go_on()
            self.changed.emit()

        job = self._job = workspace.jobs.start(lambda m: tasks.run_late_importer(step.work, m), on_end=end)
        self.updating = step.is_update
        if step.is_update:
            self.changed.emit()

    def _offer_trained_model(self) -> None:
        workspace = self._workspace
        if (model := workspace.detecting.model) is not None and model is not self._adopted:
            trees = filter(None, map(workspace.detector_tree, model.class_names))
            if self.learner.live.adopt(model, len({s.image for tree in trees for s in tree.samples})):
                self._adopted = model

    def _forget(self) -> None:
        if self._job is not None:
            self._job.abandon()
        self.learner, self._job, self._adopted, self.updating = Learner(), None, None, False
        self._order, self._on_show, self._whole_folder = (), (), False
