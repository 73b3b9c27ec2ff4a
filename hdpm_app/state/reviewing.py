"""The review of the run on show: checking its labels, and the lists of items that follow the edits."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.review_items import AblatedItems, RankedItems
from hdpm_app.state.training import Training
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.features.backbones import weights_of
from hdpm_core.features.weights import missing
from hdpm_core.hierarchy.tree import Node, Tree

if TYPE_CHECKING:
    from hdpm_core.io.run_folder import Run


class Reviewing(QObject):
    changed = Signal()  # the items, or whether the labels are being checked
    told = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing, training: Training) -> None:
        super().__init__(parent)
        self._editing, self._training = editing, training
        self._run: Run | None = None
        self._prepared = False
        self._ablated: AblatedItems | None = None
        self.queue: RankedItems | None = None
        self.checking = CancellableTask(self, jobs)
        self.checking.changed.connect(self.changed)
        editing.opened.connect(self._forget)
        editing.changed.connect(self._follow_edits)
        training.changed.connect(self._follow_run)

    @property
    def can_check(self) -> bool:
        if self._editing.dataset is None or self._run is None or self._run.model is None:
            return False
        return self._run.finished or not self._training.in_stages

    def prepare(self) -> None:
        """Get the queue ready unasked, but only once for a run: what the user has stopped stays stopped."""
        if self.can_check and not self._prepared:
            self._prepared = True
            self._start(gather=not missing(weights_of(self._training.settings)))

    def check(self) -> None:
        """With a queue there already, the images are examined anew, with the labels as they now are."""
        self._start(gather=True, again=self.queue is not None)

    def ablated_by(self, tree: Tree, node: Node) -> AblatedItems | None:
        if (dataset := self._editing.dataset) is None:
            return None
        known = self._ablated.node if self._ablated else None
        if known is None or known.fit is not node.fit:
            self._ablated = AblatedItems(tree, node, dataset)
        return self._ablated

    def _start(self, *, gather: bool, again: bool = False) -> None:
        run, dataset = self._run, self._editing.dataset
        if run is None or dataset is None:
            return

        def work(monitor: Monitor) -> RankedItems | None:
            evidence = (
                tasks.gather_evidence(run, dataset, monitor, again=again)
                if gather
                else tasks.load_evidence(run)
            )
            return RankedItems(tasks.Queue(run, evidence), dataset) if evidence else None

        self.checking.start("Ranking the labels", work, self._take, on_event=self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.told.emit(event.message)

    def _take(self, queue: RankedItems | None) -> None:
        self.queue = queue
        self._follow_edits()  # those made meanwhile

    def _follow_edits(self) -> None:
        for items in (self.queue, self._ablated):
            if items is not None and self._editing.dataset is not None:
                items.follow(self._editing.dataset)
        self.changed.emit()

    def _follow_run(self) -> None:
        if self._training.run is not self._run:
            self._run = self._training.run
            self._drop_queue()

    def _forget(self) -> None:
        self._ablated = None
        self._drop_queue()

    def _drop_queue(self) -> None:
        self.queue, self._prepared = None, False
        self.checking.cancel()
