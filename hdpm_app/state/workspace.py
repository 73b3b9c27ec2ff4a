"""Everything that one window has open, and the steps that involve more than one part of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.adding import Adding, Request
from hdpm_app.state.class_list import ClassList
from hdpm_app.state.corrections import Corrections
from hdpm_app.state.counting import Counting
from hdpm_app.state.detecting import Detecting
from hdpm_app.state.editing import Editing
from hdpm_app.state.evaluating import Evaluating, Question
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.opening import Opened, locate_dataset, open_demo, open_path
from hdpm_app.state.pictures import Pictures
from hdpm_app.state.preferences import Preferences
from hdpm_app.state.project import OpenProject
from hdpm_app.state.reviewing import Reviewing
from hdpm_app.state.surveying import Surveying
from hdpm_app.state.training import Training
from hdpm_core.backbones.weights import Weights, missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.files import data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.project import Project, owner_of
from hdpm_core.export.onnx_file import limit_of
from hdpm_core.model.fitting import training_weights
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Tree, node_title
from hdpm_core.ops.detections import Detection
from hdpm_core.runs.project_runs import RunEntry, new_run_folder

_TO_TRAIN = "The pretrained networks are not on this computer yet."
_TO_USE_RUN = "This run's model needs pretrained features before it can detect."


class Page(IntEnum):
    WELCOME = 0
    DATASET = 1
    TRAIN = 2
    REVIEW = 3
    DETECT = 4
    EVALUATE = 5
    RUNS = 6


class Workspace(QObject):
    class_changed = Signal()
    class_chosen = Signal()  # also if it was the current one already
    opening_began = Signal()
    page_wanted = Signal(int)
    # The Dataset page answers these two by showing itself.
    proposals_sent = Signal(object)  # lists of `Detection`, by the name of an image in the open dataset
    edit_wanted = Signal(str, object)  # an image's name, and the `Box` to show in it
    weights_wanted = Signal(str, object, object)  # why, which `Weights`, and the step to take with them
    told = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.preferences = Preferences(self)
        self.jobs = Jobs(self)
        self.pictures = Pictures(self)
        self.editing = Editing(self, self.jobs)
        self.adding = Adding(self, self.editing)
        self.project = OpenProject(self, self.jobs, self.editing, self.preferences)
        self.training = Training(self, self.jobs)
        self.reviewing = Reviewing(self, self.jobs, self.editing, self.training)
        self.surveying = Surveying(self, self.jobs, self.editing, self.training)
        self.detecting = Detecting(self, self.jobs, self.pictures)
        self.counting = Counting(self.detecting)
        self.corrections = Corrections(self, self.jobs, self.editing, self.training)
        self.evaluating = Evaluating(self, self.jobs, self.training, self.detecting)
        self.class_name = ""
        self.classes = ClassList()
        self.opening = CancellableTask(self, self.jobs)
        for failed in (self.preferences.failed, self.jobs.failed, self.editing.failed, self.detecting.failed):
            failed.connect(self.failed)
        for part in (self.editing, self.training, self.reviewing, self.surveying, self.evaluating):
            part.told.connect(self.told)
        self.surveying.proposals_sent.connect(self.proposals_sent)
        self.editing.opened.connect(self.evaluating.forget)
        self.editing.changed.connect(self._follow_classes)
        self.editing.class_replaced.connect(self._replace_class)
        self.project.failed.connect(self.failed)
        self.project.told.connect(self.told)
        self.project.replaced.connect(self._follow_run)
        self.training.begun.connect(self.project.relist)
        self.training.completed.connect(self._measure_new_run)
        self.training.fell_through.connect(self._show_latest_run)
        self.training.model_changed.connect(self.offer_model)

    @property
    def dataset(self) -> Dataset | None:
        return self.editing.dataset

    @property
    def tree(self) -> Tree | None:
        return self.training.trees.get(self.class_name)

    def detector_tree(self, class_name: str) -> Tree | None:
        """The tree behind the model in use. A model file has none."""
        return self.training.trees.get(class_name) if self.detecting.model is self.training.model else None

    def node_title(self, class_name: str, node_id: str) -> str:
        """Of a node of the model in use."""
        tree = self.detector_tree(class_name)
        return tree.title(node_id) if tree else node_title(node_id)

    def class_counts(self) -> dict[str, int]:
        """The classes on offer. The current one stays even when its last box is deleted."""
        if self.dataset is None:
            return {name: len(tree.samples) for name, tree in self.training.trees.items()}
        counts = self.dataset.class_counts()
        names = dict.fromkeys(filter(None, (*self.classes.names, *counts, self.class_name)))
        return {name: counts.get(name, 0) for name in names if name in counts or name == self.class_name}

    def class_colour(self, name: str) -> str:
        """As `#rrggbb`, for a class of the dataset or of the model."""
        model = self.detecting.model
        return self.classes.colour(name, among=model.class_names if model else ())

    def runs(self) -> list[Path]:
        """Those of the current class: the one in use, and then the newest first."""
        in_use = self.project.in_use
        runs = sorted((run for run in self.project.runs if run.begun), key=lambda run: run is not in_use)
        return [run.folder for run in runs if run.header and self.class_name in run.header.class_names]

    def run_name(self) -> str:
        return self.project.name_of(self.training.folder) if self.training.folder else ""

    def model_name(self) -> str:
        """Of the one that Detect and Evaluate use."""
        path = self.evaluating.model_path
        return self.project.name_of(path) if path else ""

    def question(self) -> Question | None:
        """What there is to evaluate. Nothing is, while training needs the cores."""
        model, dataset, split = self.detecting.model, self.dataset, self.evaluating.split
        if model is None or dataset is None or self.training.live or not dataset.split_counts():
            return None
        trees = {name: tree for name in model.class_names if (tree := self.detector_tree(name))}
        return Question(
            model, split if split in dataset.split_counts() else dataset.fairest_split(), dataset, trees
        )

    @property
    def orphan(self) -> Path | None:
        """The run on show, if its dataset has not been found."""
        return self.training.folder if self.dataset is None else None

    def show_run(self, run: RunEntry) -> None:
        """One of the project's, in place of the run on show."""
        if run.header is None or self.training.live is not None:
            return
        self.detecting.prefer_opened(False)
        if run.folder != self.training.folder:
            self.training.show_latest([run.folder], self.dataset)
        if self.class_name not in run.header.class_names:
            self.class_name = run.header.class_names[0]
            self.class_changed.emit()

    def go_to(self, page: Page) -> None:
        self.page_wanted.emit(page)

    def open(self, path: Path, then: Callable[[], None] = lambda: None) -> None:
        """Open a dataset, a run or a model file. `then` follows if that succeeds."""
        dataset, orphan = self.dataset, self.orphan
        self._open(f"Opening {path.name}", lambda monitor: open_path(path, monitor, dataset, orphan), then)

    def locate_dataset(self, path: Path) -> None:
        if (orphan := self.orphan) is not None:
            self._open(f"Opening {path.name}", lambda monitor: locate_dataset(path, orphan, monitor))

    def open_demo(self, folder: Path | None = None) -> None:
        self._open("Drawing the demo", lambda monitor: open_demo(folder or data_folder() / "demo", monitor))

    def add_photos(
        self,
        paths: Sequence[Path],
        proposals: Mapping[Path, Sequence[Detection]] | None = None,
        then: Callable[[], None] | None = None,
    ) -> None:
        """Copy photos, and videos' frames, into the dataset. `then` follows whatever comes of that."""
        self.adding.add(Request(paths, proposals or {}, then or (lambda: None)))

    def choose_class(self, name: str) -> None:
        """During training, only a class of that run can be chosen."""
        self.class_chosen.emit()
        in_run = name in self.training.class_names
        if name == self.class_name or (self.training.live is not None and not in_run):
            return
        self.class_name = name
        if self.dataset is not None:
            self._list_classes([name])
            self.project.remember(class_name=name)
        if not in_run:
            self._show_latest_run()
        self.class_changed.emit()

    def add_classes(self, names: Sequence[str]) -> None:
        """The first becomes the current one."""
        if names:
            self._list_classes(names)
            self.choose_class(names[0])
            self.class_changed.emit()

    def train(self, settings: Settings, earlier: Path | None = None, class_names: Sequence[str] = ()) -> None:
        """Start a new run on the dataset as it now stands: afresh, or from the trees of an `earlier` run.

        Unless given, the classes are those of the run on show if there is an `earlier`, or the current one.
        """
        if self.dataset is None or not self.class_name or self.training.live is not None:
            return
        if self._asks_for_weights(
            training_weights(self.dataset, settings),
            _TO_TRAIN,
            lambda: self.train(settings, earlier, class_names),
        ):
            return
        if not class_names and earlier:
            class_names = [name for name in self.training.class_names if name in self.dataset.class_counts()]
        class_names = class_names or [self.class_name]
        try:
            folder = new_run_folder(self.dataset)
        except HdpmError as error:
            self.failed.emit(str(error))
            return
        self.training.start(self.dataset, class_names, folder, settings, earlier)
        if self.class_name not in class_names:
            self.choose_class(class_names[0])
        self.detecting.prefer_opened(False)
        self.go_to(Page.TRAIN)

    def resume(self) -> None:
        if self.dataset is None:
            return
        weights = training_weights(self.dataset, self.training.settings)
        if not self._asks_for_weights(weights, _TO_TRAIN, self.resume):
            self.training.resume(self.dataset)

    def train_again(self) -> None:
        self.train(self.training.settings.for_new_run(), self.training.folder)

    def test(self) -> None:
        weights = self.training.settings.weights
        if self.dataset is not None and not self._asks_for_weights(weights, _TO_USE_RUN, self.test):
            self.offer_model()
            self.training.test(self.dataset)

    def export_onnx(self, model: Model, path: Path, size: tuple[int, int] | None) -> None:
        if self._asks_for_weights(model.weights, _TO_USE_RUN, lambda: self.export_onnx(model, path, size)):
            return
        self.told.emit(f"Exporting the model as {path}…")
        self.jobs.start(
            lambda monitor: tasks.export_onnx(model, path, monitor, size=size),
            lambda metadata: self.told.emit(f"Exported the model as {path}. {limit_of(metadata)}".strip()),
        )

    def check_labels(self) -> None:
        if not self._asks_for_weights(self.training.settings.weights, _TO_USE_RUN, self.check_labels):
            self.reviewing.check()

    def _asks_for_weights(self, weights: Sequence[Weights], reason: str, then: Callable[[], None]) -> bool:
        """So that the window never starts the download unasked."""
        if lacking := bool(missing(weights)):
            self.weights_wanted.emit(reason, weights, then)
        return lacking

    def _open(
        self, task: str, work: Callable[[Monitor], Opened], then: Callable[[], None] = lambda: None
    ) -> None:
        def take(opened: Opened) -> None:
            self._take(opened)
            then()

        def hear(event: Event) -> None:
            if isinstance(event, Notice):
                self.told.emit(event.message)

        if self.editing.saving:
            self.told.emit("The dataset is being written. Try again in a moment.")
            return
        self.opening_began.emit()
        self.opening.start(task, work, take, on_event=hear)

    def _take(self, opened: Opened) -> None:
        if opened.model is not None:
            reason = f"{opened.path.name} needs pretrained features before it can be opened."
            if self._asks_for_weights(opened.model.weights, reason, lambda: self._take(opened)):
                return
            self.detecting.offer_opened(opened.path, opened.model)
            self.preferences.remember_recent("model", opened.path)
            self.go_to(Page.DETECT)
            return
        if self.dataset is not None:
            self.detecting.leave_dataset(self.dataset, opened.editor.dataset if opened.editor else None)
        self.training.abandon()
        self.pictures.forget()
        dataset, run = opened.editor.dataset if opened.editor else None, opened.run
        self.preferences.forget_runs(opened.moved_runs)
        self.preferences.remember_recent("dataset" if dataset else "run", opened.path)
        if dataset and run and not owner_of(run.folder):
            self.preferences.remember_run(dataset.root, run.header.class_names[0], run.folder)
        self.project.open(dataset)
        self.class_name = self._first_class(opened)
        self.classes = self._classes_of(opened)
        self.editing.open(opened.editor)
        self.class_changed.emit()
        self.project.measure()
        if dataset and (remark := Project(dataset.root).remark):
            self.told.emit(remark)
        if opened.run is not None:
            self.go_to(Page.TRAIN)  # first, or the page on show would set to work on the run's model
            self.training.show(opened.run)
            self.detecting.prefer_opened(False)
        elif opened.demo_class is not None:
            self.detecting.add([Photo(path) for path in opened.photos])
            default = Settings.from_preset("quick")
            self.train(Settings(features="hog") if missing(default.weights) else default)
        else:
            self._show_latest_run()
            self.go_to(Page.DATASET)
        if opened.problem is not None:
            self.failed.emit(opened.problem)

    def _first_class(self, opened: Opened) -> str:
        dataset = opened.editor.dataset if opened.editor else None
        names = list(opened.run.trees if opened.run else []) or list(
            dataset.class_counts() if dataset else []
        )
        last, in_use = self.project.settings.class_name, self.project.in_use
        if not opened.run and in_use and in_use.header and (self.project.settings.run_in_use or not last):
            names = [name for name in names if name in in_use.header.class_names] or names
        return opened.demo_class or (last if last in names else next(iter(names), ""))

    def _classes_of(self, opened: Opened) -> ClassList:
        """As last time, also those with no box yet. New ones go as the files declare, or commonest first."""
        if opened.editor is None:
            return ClassList()
        dataset = opened.editor.dataset
        counts = dataset.class_counts()
        declared = [name for name in dataset.class_list if name in counts]
        return ClassList([*self.project.settings.class_order, *declared, *counts])

    def _list_classes(self, names: Iterable[str], *, keep: bool = True) -> None:
        if self.dataset is not None:
            self.classes.add(names)
            if keep:
                self.project.remember(class_order=tuple(self.classes.names))

    def _replace_class(self, old: str, new: str) -> None:
        self.classes.remove(old, heir=new)
        self._list_classes(filter(None, [new]))
        if self.class_name == old:
            self.class_name = new or next(iter(self.classes.names), "")
            self.project.remember(class_name=self.class_name)
        self.class_changed.emit()

    def _follow_classes(self) -> None:
        """Take up the first class to be drawn, or the one that the current spelling has been joined to."""
        # Merely looking at a dataset leaves nothing in its folder.
        self._list_classes(self.dataset.class_counts() if self.dataset else (), keep=bool(self.editing.done))
        for name, spellings in self.dataset.joined_spellings.items() if self.dataset else ():
            for spelling in set(spellings) - {name}:
                self.classes.remove(spelling)
            if self.class_name in spellings:
                self.choose_class(name)
        if not self.class_name and (counts := self.class_counts()):
            self.choose_class(next(iter(counts)))

    def _measure_new_run(self) -> None:
        self.project.measure(lambda run: run.folder == self.training.folder)
        if (in_use := self.project.in_use) and in_use.folder != self.training.folder:
            self.told.emit(f"“{in_use.name}” is still the run in use. Compare the two on the Runs page.")

    def _follow_run(self, folder: Path, copy: Path | None) -> None:
        """It has been deleted, or has given way to its `copy` in the project."""
        if self.evaluating.rival_path == folder:
            self.evaluating.compare_with(copy)
        if self.training.folder == folder:
            self.training.show_latest([copy] if copy else self.runs(), self.dataset)

    def _show_latest_run(self) -> None:
        self.training.show_latest(self.runs(), self.dataset)

    def offer_model(self) -> None:
        """Hand the run's model to Detect and Evaluate, once its pretrained network is here."""
        model = self.training.model
        waiting = model is not None and self._asks_for_weights(model.weights, _TO_USE_RUN, self.offer_model)
        self.detecting.offer_trained(None if waiting else model)
