"""The review of the run on show: checking its labels, and the lists of items that follow the edits."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.editing import Editing
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.review_items import OutlierItems, RankedItems
from hdpm_app.state.training import Training
from hdpm_core.backbones.weights import missing
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.model.tree import Node, Tree
from hdpm_core.review.outliers import Outlier, outliers_by_node

if TYPE_CHECKING:
    from hdpm_core.review.checks import RunEvidence
    from hdpm_core.runs.run_folder import Run


class Reviewing(QObject):
    changed = Signal()  # the items, or whether the labels are being checked
    told = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, editing: Editing, training: Training) -> None:
        super().__init__(parent)
        self._editing, self._training = editing, training
        self._run: Run | None = None
        self._prepared = False
        self._outliers: OutlierItems | None = None
        self._ranked: tuple[Tree, dict[str, list[Outlier]]] | None = None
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
        return not self._run.header.provisional

    def prepare(self) -> None:
        """Get the queue ready unasked, but only once for a run: what the user has stopped stays stopped."""
        if self.can_check and not self._prepared:
            self._prepared = True
            self._start(lambda *arguments: tasks.load_evidence(*arguments), self._take_known)

    def check(self) -> None:
        """With a queue there already, the images are examined anew, with the labels as they now are."""
        again = self.queue is not None
        self._start(lambda *arguments: tasks.gather_evidence(*arguments, again=again), self._take)

    def outliers_by_node(self, tree: Tree) -> dict[str, list[Outlier]]:
        if self._ranked is None or self._ranked[0] is not tree:
            self._ranked = tree, outliers_by_node(tree)
        return self._ranked[1]

    def outliers_of(self, tree: Tree, node: Node) -> OutlierItems | None:
        if (dataset := self._editing.dataset) is None:
            return None
        known = self._outliers.node if self._outliers else None
        if known is None or known.fit is not node.fit:
            self._outliers = OutlierItems(tree, node, self.outliers_by_node(tree)[node.id], dataset)
        return self._outliers

    def _start(
        self,
        gather: "Callable[[Run, Dataset, Monitor], RunEvidence | None]",
        take: Callable[[RankedItems | None], None],
    ) -> None:
        run, dataset = self._run, self._editing.dataset
        if run is None or dataset is None:
            return

        def work(monitor: Monitor) -> RankedItems | None:
            evidence = gather(run, dataset, monitor)
            return RankedItems(tasks.Queue(run, evidence), dataset) if evidence else None

        self.checking.start("Ranking the labels", work, take, on_event=self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.told.emit(event.message)

    def _take(self, queue: RankedItems | None) -> None:
        self.queue = queue
        self._follow_edits()  # those made meanwhile

    def _take_known(self, queue: RankedItems | None) -> None:
        """The default detector's training images can be reviewed while it examines the others."""
        self._take(queue)
        settings = self._training.settings
        if (queue is None or settings.detector.joint) and not missing(settings.weights):
            self._start(lambda *arguments: tasks.gather_evidence(*arguments), self._take_rest)

    def _take_rest(self, whole: RankedItems | None) -> None:
        if self.queue is not None and whole is not None:
            self.queue.take_in(whole)
        self._take(self.queue or whole)

    def _follow_edits(self) -> None:
        for items in (self.queue, self._outliers):
            if items is not None and self._editing.dataset is not None:
                items.follow(self._editing.dataset)
        self.changed.emit()

    def _follow_run(self) -> None:
        if self._training.run is not self._run:
            self._run = self._training.run
            self._drop_queue()

    def _forget(self) -> None:
        self._outliers = None
        self._drop_queue()

    def _drop_queue(self) -> None:
        self.queue, self._prepared = None, False
        self.checking.cancel()
