"""Before a run: what it will learn from, the choices that matter, and how long it will take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.state.loading import tasks
from hdpm_app.state.wording import time_range
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.train.choices import Choices
from hdpm_app.views.train.class_table import ClassTable
from hdpm_app.widgets.controls import STRETCH, button, label, panel, row, tooltip
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid, square_crop
from hdpm_core.backbones.weights import download_megabytes
from hdpm_core.base.wording import count, some
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.model.fitting import (
    NEGATIVES_ADVICE,
    TrainingData,
    lacks_negatives,
    training_weights,
    unlabelled_to_learn,
    why_too_few_boxes,
)

_MOST_EXAMPLES = 300
_ESTIMATE_TIP = (
    "From a recent processor to one that is five years old. Small objects take longer, "
    "and a second run on the same images is quicker."
)


class Setup(QWidget):
    """Its choices start as those of the run on show."""

    closed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._run_followed: Path | None = None
        self._counted: Dataset | None = None
        self._records: tuple[ImageRecord, ...] = ()
        self._boxes: dict[str, list[tuple[ImageRecord, Label]]] = {}  # to train on, by class
        self._obstacles: dict[str, str] = {}
        self._tested: Counter[str] = Counter()  # boxes, by class
        self._unlabelled: list[ImageRecord] = []
        self._examples: list[tuple[ImageRecord, Label]] = []
        self._estimating = CancellableTask(self, workspace.jobs)

        self.amount, self.caution = label(wrap=True), label(role="warning", wrap=True)
        self.advice = label(NEGATIVES_ADVICE, "muted", wrap=True)
        self.classes = ClassTable(workspace)
        self.classes.setFixedWidth(330)
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(104, 122), grows=True)
        self.grid.setAccessibleName("Some of the boxes to train on")
        self.grid.setSelectionMode(ThumbnailGrid.SelectionMode.NoSelection)
        body = row(self.classes, self.grid, spacing=12, grow=self.grid)
        data = panel(
            label("What it will learn from", "title"), self.amount, self.caution, self.advice, body, grow=body
        )

        self.choices = Choices()
        self.estimate, self.download = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self.estimate.setToolTip(tooltip(_ESTIMATE_TIP))
        self.back = button("Cancel", "", "Go back to the run", self.closed.emit)
        self.train = button(
            "Train", "play", "Start a new run. Earlier runs are kept.", self._start, primary=True
        )
        buttons = row(self.back, self.train, grow=self.train)
        side = panel(
            label("How to train", "title"), self.choices, STRETCH, self.estimate, self.download, buttons
        )
        side.setFixedWidth(330)
        self.setLayout(row(data, side, spacing=10, grow=data))

        self.grid.doubleClicked.connect(lambda index: self._edit(index.row()))
        self.classes.changed.connect(self._follow_classes)
        self.choices.changed.connect(self._follow_choices)
        workspace.editing.opened.connect(self._forget)
        workspace.editing.changed.connect(self._count)
        workspace.training.changed.connect(self._follow_run)

    def showEvent(self, event: QShowEvent) -> None:
        self.back.setVisible(self._workspace.training.folder is not None)
        self._count()
        self._estimate()

    def _start(self) -> None:
        self._workspace.train(self.choices.settings, class_names=self.classes.ticked)

    def _forget(self) -> None:
        self.classes.unticked, self._counted, self._records, self._boxes = (), None, (), {}
        self._examples = []
        self.grid.set_captions([])

    def _follow_run(self) -> None:
        training = self._workspace.training
        if training.folder not in (None, self._run_followed):
            self._run_followed, self._counted = training.folder, None
            self.choices.show_settings(training.settings)

    def _count(self) -> None:
        """Only while on show, since it is a pass over the dataset."""
        dataset = self._workspace.dataset
        if dataset is None or dataset is self._counted or not self.isVisible():
            return
        self._counted, self._records, self._boxes = dataset, dataset.training_images(), defaultdict(list)
        for image in self._records:
            for box in filter(_counts, image.labels):
                self._boxes[box.class_name].append((image, box))
        tested = dataset.split("test") if "test" in dataset.split_counts() else ()
        labels = ((image, box.class_name) for image in tested for box in filter(_counts, image.labels))
        self._tested = Counter(name for image, name in labels if image.is_complete_for(name))
        self._follow_choices()

    def _follow_choices(self) -> None:
        if self._counted is None:
            return
        settings, names = self.choices.settings, self._workspace.class_counts()
        usable = unlabelled_to_learn(self._counted, replace(settings, unlabelled=True))
        self._unlabelled = usable if settings.unlabelled else []
        self.choices.unlabelled_row.setVisible(bool(usable))
        reasons = ((name, why_too_few_boxes(self._records, name, settings.recipe)) for name in names)
        self._obstacles = {name: reason for name, reason in reasons if reason}
        train = Counter({name: len(boxes) for name, boxes in self._boxes.items()})
        self.classes.show_boxes(train, self._tested, self._obstacles)
        self._follow_classes()

    def _follow_classes(self) -> None:
        assert self._counted is not None
        names, tested = self.classes.ticked, self._counted.split_counts().get("test", 0)
        boxes = count(sum(len(self._boxes[name]) for name in names), "box", "boxes")
        test = (
            f"{count(tested, 'test image')} will be held out, to measure the model."
            if tested
            else "No test image is labelled yet, so the model's accuracy cannot be measured."
        )
        images = count(len(self._records), "image")
        if self._unlabelled:
            images += f", and {len(self._unlabelled)} unlabelled ones"
        self.amount.setText(f"{boxes} of {count(len(names), 'class', 'classes')}, in {images}. {test}")
        stuck = [name for name in names if name in self._obstacles]
        others = f" Also left out: {some(stuck[1:])}." if stuck[1:] else ""
        self.caution.setText(self._obstacles[stuck[0]] + others if stuck else _gaps(self._counted, names))
        self.caution.setVisible(bool(self.caution.text()))
        self.advice.setVisible(len(stuck) < len(names) and lacks_negatives(self._records, names))
        # Each class in turn, and its boxes from all over the dataset.
        by_class = (self._boxes[name] for name in names)
        spread = (each[:: len(each) * len(names) // _MOST_EXAMPLES + 1] for each in by_class)
        self._examples = list(islice(filter(None, chain.from_iterable(zip_longest(*spread))), _MOST_EXAMPLES))
        self.grid.set_captions([box.class_name for _, box in self._examples])
        self.train.setEnabled(bool(names))
        self._estimate()

    def _estimate(self) -> None:
        if self._counted is None or not self.isVisible():
            return
        settings = self.choices.settings
        megabytes = download_megabytes(training_weights(self._counted, settings))
        self.download.setText(f"It needs one {megabytes} MB download first.")
        self.download.setVisible(bool(megabytes))
        self._estimating.cancel()
        self.estimate.clear()
        if names := tuple(name for name in self.classes.ticked if name not in self._obstacles):
            records = self._records
            data = TrainingData(
                records, {image.name: image.fingerprint for image in records}, names, self._unlabelled
            )
            self._estimating.start(
                "Estimating", lambda _: tasks.training_seconds(data, settings), self._show_estimate
            )

    def _show_estimate(self, seconds: tuple[float, float] | None) -> None:
        self.estimate.setText(
            f"Training takes {time_range(*seconds)}."
            if seconds
            else "The time is estimated once it has begun."
        )

    def _describe(self, place: int) -> Thumbnail:
        image, box = self._examples[place]
        crop, ink = square_crop(image, box.box), self._workspace.class_colour(box.class_name)
        tip = f"{image.name}\nDouble-click to edit it."
        return Thumbnail(crop.picture, tip, boxes=[crop.inside(box.box)], image_width=crop.width, inks=[ink])

    def _edit(self, place: int) -> None:
        image, box = self._examples[place]
        self._workspace.edit_wanted.emit(image.name, box.box)


def _gaps(dataset: Dataset, names: Sequence[str]) -> str:
    """About the images that look finished, but were so before one of these classes was begun."""
    begun = dataset.images[0].started_classes.intersection(names)
    checked = (image for image in dataset.images if image.checked and image.split)
    gaps = [gap for image in checked if (gap := [n for n in begun if not image.is_complete_for(n)])]
    if not gaps:
        return ""
    return (
        "Only complete images give a class its background and measure it. Finish "
        f"{count(len(gaps), 'more image')} for {some(sorted(set().union(*gaps)))} on the Dataset page."
    )


def _counts(box: Label) -> bool:
    return box.usable and not box.ignored
