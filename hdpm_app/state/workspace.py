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
from hdpm_app.state.evaluating import Evaluating
from hdpm_app.state.folders import new_run_folder
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.opening import Opened, open_demo, open_path
from hdpm_app.state.pictures import Pictures
from hdpm_app.state.preferences import Preferences
from hdpm_app.state.reviewing import Reviewing
from hdpm_app.state.training import Training
from hdpm_core.backbones.weights import Weights, missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.files import data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import Dataset
from hdpm_core.export.onnx_file import limit_of
from hdpm_core.model.inference import Photo
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import Tree, node_title
from hdpm_core.ops.detections import Detection

_TO_TRAIN = "The pretrained networks are not on this computer yet."
_TO_USE_RUN = "This run's model needs pretrained features before it can detect."


class Page(IntEnum):
    WELCOME = 0
    DATASET = 1
    TRAIN = 2
    REVIEW = 3
    DETECT = 4
    EVALUATE = 5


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
        self.training = Training(self, self.jobs)
        self.reviewing = Reviewing(self, self.jobs, self.editing, self.training)
        self.detecting = Detecting(self, self.jobs, self.pictures)
        self.counting = Counting(self.detecting)
        self.corrections = Corrections(self, self.jobs, self.editing, self.training)
        self.evaluating = Evaluating(self, self.jobs, self.training, self.detecting)
        self.class_name = ""
        self.classes = ClassList()
        self.opening = CancellableTask(self, self.jobs)
        for failed in (self.preferences.failed, self.jobs.failed, self.editing.failed, self.detecting.failed):
            failed.connect(self.failed)
        for told in (self.editing.told, self.training.told, self.reviewing.told, self.evaluating.told):
            told.connect(self.told)
        self.editing.opened.connect(self.evaluating.forget)
        self.editing.changed.connect(self._follow_classes)
        self.editing.class_replaced.connect(self._replace_class)
        self.training.begun.connect(self._remember_run)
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
        """Those of the current class, newest first."""
        return self.preferences.runs(self.dataset.root, self.class_name) if self.dataset else []

    def go_to(self, page: Page) -> None:
        self.page_wanted.emit(page)

    def open(self, path: Path, then: Callable[[], None] = lambda: None) -> None:
        """Open a dataset, a run or a model file. `then` follows if that succeeds."""
        homes = self.preferences.homes()
        self._open(f"Opening {path.name}", lambda monitor: open_path(path, homes, monitor), then)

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
            self.preferences.remember_class(self.dataset.root, name)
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
            settings.weights, _TO_TRAIN, lambda: self.train(settings, earlier, class_names)
        ):
            return
        if not class_names and earlier:
            class_names = [name for name in self.training.class_names if name in self.dataset.class_counts()]
        class_names = class_names or [self.class_name]
        try:
            folder = new_run_folder(self.dataset.root, class_names, settings)
        except HdpmError as error:
            self.failed.emit(str(error))
            return
        self.training.start(self.dataset, class_names, folder, settings, earlier)
        if self.class_name not in class_names:
            self.choose_class(class_names[0])
        self.detecting.prefer_opened(False)
        self.go_to(Page.TRAIN)

    def resume(self) -> None:
        weights = self.training.settings.weights
        if self.dataset is not None and not self._asks_for_weights(weights, _TO_TRAIN, self.resume):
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
        if opened.editor is not None:
            self.preferences.recognise(opened.editor.dataset)
        self.class_name = self._first_class(opened)
        self.classes = self._classes_of(opened)
        self.editing.open(opened.editor)
        self.class_changed.emit()
        self.preferences.remember_recent("run" if opened.run else "dataset", opened.path)
        if opened.run is not None:
            self.go_to(Page.TRAIN)  # first, or the page on show would set to work on the run's model
            self.training.show(opened.run)
            self.detecting.prefer_opened(False)
            for class_name in opened.run.trees:
                self._remember_run(class_name)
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
        last = self.preferences.last_class(dataset.root) if dataset else ""
        return opened.demo_class or (last if last in names else next(iter(names), ""))

    def _classes_of(self, opened: Opened) -> ClassList:
        """As last time, also those with no box yet. New ones go as the files declare, or commonest first."""
        if opened.editor is None:
            return ClassList()
        dataset = opened.editor.dataset
        counts = dataset.class_counts()
        declared = [name for name in dataset.class_list if name in counts]
        return ClassList([*self.preferences.class_order(dataset.root), *declared, *counts])

    def _list_classes(self, names: Iterable[str]) -> None:
        if self.dataset is not None:
            self.classes.add(names)
            self.preferences.remember_class_order(self.dataset.root, self.classes.names)

    def _replace_class(self, old: str, new: str) -> None:
        self.classes.remove(old, heir=new)
        self._list_classes(filter(None, [new]))
        if self.class_name == old:
            self.class_name = new or next(iter(self.classes.names), "")
            if self.dataset is not None:
                self.preferences.remember_class(self.dataset.root, self.class_name)
        self.class_changed.emit()

    def _follow_classes(self) -> None:
        """Take up the first class to be drawn, or the one that the current spelling has been joined to."""
        self._list_classes(self.dataset.class_counts() if self.dataset else ())
        for name, spellings in self.dataset.joined_spellings.items() if self.dataset else ():
            for spelling in set(spellings) - {name}:
                self.classes.remove(spelling)
            if self.class_name in spellings:
                self.choose_class(name)
        if not self.class_name and (counts := self.class_counts()):
            self.choose_class(next(iter(counts)))

    def _remember_run(self, class_name: str) -> None:
        if self.dataset is not None and self.training.folder is not None:
            self.preferences.remember_run(self.dataset.root, class_name, self.training.folder)

    def _show_latest_run(self) -> None:
        self.training.show_latest(self.runs(), self.dataset)

    def offer_model(self) -> None:
        """Hand the run's model to Detect and Evaluate, once its pretrained network is here."""
        model = self.training.model
        waiting = model is not None and self._asks_for_weights(model.weights, _TO_USE_RUN, self.offer_model)
        self.detecting.offer_trained(None if waiting else model)
