"""The run on show: being trained, stopped or finished."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.eta import Eta
from hdpm_app.state.jobs import CancellableTask, Job, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.losses import LossCurve
from hdpm_core.base.events import Event, Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.data.dataset import Dataset
from hdpm_core.evaluation.scoring import ClassAccuracy
from hdpm_core.model.events import (
    ClassSkipped,
    LossReport,
    ModelSaved,
    NodeDone,
    NodeStarted,
    RoundDone,
    RunProgress,
    TreeEvent,
    TreeStarted,
)
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID, Tree
from hdpm_core.runs.run_folder import Run


@dataclass
class TrainingProgress:
    """What is known only while a run trains."""

    job: Job
    again: bool  # it started from an earlier run, after corrections
    task: Progress | None = None
    task_eta: Eta = field(default_factory=Eta)
    run_done: float = 0.0  # of a two-stage run
    run_eta: Eta = field(default_factory=Eta)
    saved_classes: tuple[str, ...] = ()  # of the model in the run's folder
    class_name: str = ""  # whose sliding-window tree is in training now. All below is about this class
    done: float = 0.0
    eta: Eta = field(default_factory=Eta)
    node_id: str | None = None  # in training now
    last_node_id: str = ROOT_ID
    last_round: RoundDone | None = None  # of `node_id`
    news: list[str] = field(default_factory=list)  # the notices since the last node was done

    @property
    def node_share(self) -> float:
        return self.last_round.round / self.last_round.rounds if self.last_round else 0.0

    def advance_task(self, step: Progress) -> None:
        if self.task is None or self.task.task != step.task:
            self.task_eta = Eta()
            self.run_eta.change_pace()  # the last stage may have been quick only because it was cached
        self.task = step
        self.task_eta.advance(step.done / max(step.total, 1))

    def advance(self, event: TreeEvent) -> None:
        self.task, self.class_name, self.done = None, event.tree.class_name, event.done
        self.node_id = event.node_id if isinstance(event, NodeStarted | RoundDone) else None
        self.last_node_id = self.node_id or self.last_node_id
        self.last_round = event if isinstance(event, RoundDone) else None
        if isinstance(event, TreeStarted):
            self.eta, self.last_node_id = Eta(), ROOT_ID
        elif isinstance(event, NodeDone):
            self.news.clear()
        elif isinstance(event, RoundDone):
            self.eta.advance(event.done)


class Training(QObject):
    changed = Signal()
    model_changed = Signal()
    begun = Signal(str)  # this class now has a tree in `folder`
    completed = Signal()  # training has gone to its end, and the run is on show
    fell_through = Signal()  # training ended before it had anything to show
    told = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._loading: Job | None = None
        self._dataset: Dataset | None = None  # where the images of a run that is loaded now are
        self.live: TrainingProgress | None = None
        self.run: Run | None = None  # as it is stored; none while it trains
        self.folder: Path | None = None
        self.settings: Settings = Settings()
        self.class_names: tuple[str, ...] = ()
        self.classes_left: tuple[str, ...] = ()  # not finished, and not skipped
        self.skipped: dict[str, str] = {}  # the reason, by class
        self.trees: dict[str, Tree] = {}
        self.model: Model | None = None
        self.finished = False
        self.notices: list[str] = []
        # Each round's stage and loss, by class and node.
        self.objectives: dict[tuple[str, str], list[tuple[str, float]]] = {}
        self.losses = LossCurve()
        self.test_results: dict[str, ClassAccuracy] = {}
        self.test_remarks: list[str] = []  # on the split that gave them
        self.testing = CancellableTask(self, jobs)
        self.testing.changed.connect(self.changed)

    @property
    def loading(self) -> bool:
        return self._loading is not None

    @property
    def in_stages(self) -> bool:
        """Whether the run trains all its classes together, and not one after another."""
        return self.settings.detector.joint

    @property
    def classes_done(self) -> int:
        return len(self.class_names) - len(self.skipped) - len(self.classes_left)

    @property
    def share_done(self) -> float:
        """Of the run in training, each class counting the same."""
        if self.in_stages:
            return self.live.run_done if self.live else 0.0
        wanted = max(1, len(self.class_names) - len(self.skipped))
        current = self.live.done if self.live and self.live.class_name in self.classes_left else 0.0
        return (self.classes_done + current) / wanted

    def is_provisional(self, tree: Tree) -> bool:
        """Whether it is a first tree, grown with nothing held out, which the run is going to replace."""
        grown = tree.nodes[ROOT_ID].fit is not None or len(tree.nodes) > 1
        return self.in_stages and not self.finished and grown and not tree.validation_images

    def live_for(self, class_name: str) -> TrainingProgress | None:
        if self.live is None or class_name not in (
            self.classes_left if self.in_stages else [self.live.class_name]
        ):
            return None
        return self.live

    def show(self, run: Run | None) -> None:
        """Put a stored run on show, or none."""
        self._abandon_side_jobs()
        if run is None or run.folder != self.folder:
            self.notices, self.objectives, self.losses = [], {}, LossCurve()
        self.folder, self.trees = (run.folder, dict(run.trees)) if run else (None, {})
        self.class_names, self.classes_left = (
            (run.header.class_names, run.header.classes_left) if run else ((), ())
        )
        self.skipped = dict(run.header.skipped) if run else {}
        self.settings = run.settings if run else self.settings.for_new_run()
        self.run, self.finished = run, run is not None and run.finished
        self.set_model(run.model if run else None)

    def show_latest(self, folders: list[Path], dataset: Dataset | None) -> None:
        self.show(None)
        self._dataset = dataset
        if folders:
            self._load(folders)

    def start(
        self, dataset: Dataset, names: Sequence[str], folder: Path, settings: Settings, earlier: Path | None
    ) -> None:
        self.show(None)
        self._dataset = dataset
        self.folder, self.settings = folder, settings
        self.class_names = self.classes_left = tuple(names)
        self._launch(
            lambda monitor: tasks.start(dataset, names, folder, settings, earlier, monitor),
            again=earlier is not None,
        )

    def resume(self, dataset: Dataset) -> None:
        if (folder := self.folder) is not None and self.live is None:
            self._dataset = dataset
            self._launch(lambda monitor: tasks.resume(dataset, folder, monitor))

    def _launch(self, work: Callable[[Monitor], Run], *, again: bool = False) -> None:
        self._abandon_side_jobs()
        self.run, self.notices, self.losses = None, [], LossCurve()
        self.live = TrainingProgress(self._jobs.start(work, on_event=self._hear, on_end=self._end), again)
        self.changed.emit()

    def stop(self) -> None:
        if self.live is not None:
            self.live.job.stop()
            self.changed.emit()

    def abandon(self) -> None:
        """Stop, for the sake of other work. The finished nodes stay in the run's folder."""
        if self.live is not None:
            self.live.job.abandon()
            self.live = None
        self.show(None)

    def test(self, dataset: Dataset) -> None:
        """Measure the model on the test split."""
        if (model := self.model) is None or self.testing.running:
            return

        def take(results: dict[str, ClassAccuracy]) -> None:
            self.test_results, self.test_remarks = results, dataset.split_remarks()

        task = "Detecting in the test images"
        self.testing.start(task, lambda monitor: tasks.evaluate(model, dataset, "test", monitor), take)

    def name_node(self, class_name: str, node_id: str, name: str) -> None:
        """Of the stored run on show. An empty name brings back the usual one."""
        if self.run is not None:
            names = tasks.name_node(self.run.folder, class_name, node_id, name)
            # In place, since the other pages take another `Run` for other training, and start afresh.
            self.trees[class_name] = self.run.trees[class_name] = replace(self.trees[class_name], names=names)
            self.changed.emit()

    def save_model(self, path: Path) -> None:
        if (model := self.model) is not None:
            self._jobs.start(
                lambda _: tasks.save_model(model, path),
                lambda _: self.told.emit(f"Saved the model as {path}."),
            )

    def _hear(self, event: Event) -> None:
        if (live := self.live) is None:
            return
        if isinstance(event, Progress):
            live.advance_task(event)
        elif isinstance(event, RunProgress):
            live.run_done = event.done
            live.run_eta.advance(event.done)
        elif isinstance(event, LossReport):
            self.losses.add(event)
        elif isinstance(event, ModelSaved):
            live.saved_classes = event.class_names
        elif isinstance(event, Notice):
            if event.message not in self.notices:  # each class may say the same
                self.notices.append(event.message)
            live.news.append(event.message)
            if isinstance(event, ClassSkipped):
                self.skipped[event.class_name] = event.reason
                self.trees.pop(event.class_name, None)
                self.classes_left = tuple(name for name in self.classes_left if name != event.class_name)
        elif isinstance(event, TreeEvent) and self.in_stages:
            self.trees[event.tree.class_name] = event.tree
            if isinstance(event, TreeStarted):
                self.begun.emit(event.tree.class_name)
        elif isinstance(event, TreeEvent):
            class_name = event.tree.class_name
            self.trees[class_name] = event.tree
            live.advance(event)
            if isinstance(event, TreeStarted):
                rest = self.class_names[self.class_names.index(class_name) :]
                self.classes_left = tuple(name for name in rest if name not in self.skipped)
                self.begun.emit(class_name)
            elif isinstance(event, NodeStarted):
                self.objectives[class_name, event.node_id] = []
            elif isinstance(event, RoundDone):
                self.objectives.setdefault((class_name, event.node_id), []).append(
                    (event.stage, event.objective)
                )
        # Sliding windows are saved after every node, and Detect would search afresh each time.
        known = self.model.class_names if self.model and not self.in_stages else ()
        if not self.loading and set(live.saved_classes) - set(known):
            live.saved_classes = ()
            self._load_early_model()
        self.changed.emit()

    def _load_early_model(self) -> None:
        if (folder := self.folder) is not None:
            self._loading = self._jobs.start(
                lambda _: tasks.load_model(folder), self.set_model, on_end=self._end_loading
            )

    def _end(self) -> None:
        live, self.live = self.live, None
        if live is not None and live.job.succeeded:
            self.show(live.job.result)
            self.completed.emit()
            if self.skipped:
                self.told.emit(f"Not trained: {some(list(self.skipped), 8)}. Choose one to see why.")
        elif self.trees and self.folder is not None:
            if live is not None and live.job.failure is not None:
                self.told.emit("“Train anew” starts a new run on the dataset as it is now. This run is kept.")
            self._load([self.folder])
        else:
            if self.folder is not None:
                with suppress(OSError):
                    self.folder.rmdir()  # succeeds only if nothing was written
            self.show(None)
            self.fell_through.emit()

    def _load(self, folders: list[Path]) -> None:
        self._abandon_side_jobs()
        dataset = self._dataset
        self._loading = self._jobs.start(
            lambda _: tasks.latest_run(folders, dataset), self.show, on_end=self._end_loading
        )
        self.changed.emit()

    def _end_loading(self) -> None:
        self._loading = None
        self.changed.emit()

    def set_model(self, model: Model | None) -> None:
        self.model, self.test_results = model, {}
        self.model_changed.emit()
        self.changed.emit()

    def _abandon_side_jobs(self) -> None:
        if self._loading is not None:
            self._loading.abandon()
        self._loading = None
        self.testing.cancel()
