"""The dataset's figures and problems, its images as a grid, and the editor."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QLineEdit, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.pictures import Picture
from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views.dataset.classes import ClassBars
from hdpm_app.views.dataset.problems import ProblemList, images_with
from hdpm_app.views.dataset.proposer import Proposer
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    STRETCH,
    action,
    button,
    chooser,
    column,
    holder,
    label,
    panel,
    row,
    splitter,
    tool,
)
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.empty import ContentOrAdvice
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_app.widgets.painting import Badge
from hdpm_core.data.boxes import Box, overlap
from hdpm_core.data.dataset import SAME_SUGGESTION, SPLITS, Dataset, ImageRecord

if TYPE_CHECKING:
    from hdpm_core.hierarchy.detector import Detection

_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
_FILTERS = ("Current class", "All images", "Edited", "With problems", "No boxes", "Not labelled", "Proposals")
_FEW_IMAGES = 10
_FIRST_STEPS = (
    "Press W and drag to draw a box. Press C once every object in the image has its box, and D to go on. "
    "Train after a few dozen, and the model can propose the rest."
)


class DatasetPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace = workspace
        self.names: list[str] = []  # of the images in the grid
        self._filtered: tuple[object, ...] = ()  # what `names` were chosen from, and by

        self.proposing = Proposing(self, workspace)
        self.proposer = Proposer(self.proposing)
        tip = "Start a new class, and draw its boxes"
        self.new_class = tool(action(self, "New class…", self._start_class, glyph="plus", tip=tip))
        self._first_steps = label(_FIRST_STEPS, "muted", wrap=True)
        self.bars, self.splits = ClassBars(), label(role="muted", wrap=True)
        self.problem_heading, self.problems = label(role="heading"), ProblemList(workspace)
        self.next_step = button(
            "Go on to Train",
            "arrow-right",
            "Train a detector for the current class",
            lambda: workspace.go_to(Page.TRAIN),
            primary=True,
        )
        summary = column(
            row(label("Boxes per class", "heading"), STRETCH, self.new_class),
            self.bars,
            self._first_steps,
            label("Splits", "heading"),
            self.splits,
            self.problem_heading,
            self.problems,
            STRETCH,
            self.proposer,
            self.next_step,
        )
        summary.setStretchFactor(self.bars, 200)  # the lists take what they can use before the gap gets any
        summary.setStretchFactor(self.problems, 100)
        sidebar = panel(summary)
        sidebar.setFixedWidth(250)

        self.filter, self.split = chooser("Which images to show"), chooser("Which split to show")
        self.filter.addItems(_FILTERS)
        self.split.addItem("Any split", None)
        for name in SPLITS:
            self.split.addItem(_SPLIT_NAMES[name].capitalize(), name)
        self.search = QLineEdit(placeholderText="Search by name", clearButtonEnabled=True)
        self.search.setAccessibleName("Search by name")
        self.search.setToolTip("Show only the images whose names hold this text")
        self.shown_count = label(role="muted")
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(124, 112))
        self.grid.setAccessibleName("Images of the dataset")
        self._results = ContentOrAdvice(self.grid, "filter-off-outline")
        browser = panel(
            row(self.filter, self.split),
            row(self.search, self.shown_count),
            self._results,
            grow=self._results,
            margin=10,
        )
        self.editor = BoxEditor(workspace)
        work = splitter(browser, panel(self.editor, margin=8), (300, 600))

        self._open = button(
            "Open dataset…", "folder-image", "Choose a folder", commands.open_dataset.trigger, primary=True
        )
        self._demo = button(
            "Try the demo", "play-circle-outline", "Train on a drawn dataset", commands.demo.trigger
        )
        self.stack = ContentOrAdvice(
            holder(row(sidebar, work, spacing=10, grow=work)),
            "image-multiple-outline",
            self._open,
            self._demo,
        )
        self.setLayout(column(self.stack, margin=PAGE_MARGIN))

        for signal in (self.filter.activated, self.split.activated, self.search.textEdited):
            signal.connect(self._apply_filters)
        workspace.class_changed.connect(self._follow_class)
        self.bars.class_clicked.connect(workspace.choose_class)
        self.problems.image_wanted.connect(self.reveal)
        self.grid.chosen.connect(lambda place: self._show_image(self.names[place]))
        self.editor.stepped.connect(self.grid.step)
        workspace.class_changed.connect(self._summarise)
        workspace.editing.changed.connect(self._summarise)
        workspace.editing.opened.connect(self._reset_filters)
        workspace.proposals_sent.connect(self._take_proposals)
        workspace.edit_wanted.connect(self._show_box)
        self.proposing.arrived.connect(self._show_proposals)
        self._summarise()

    def reveal(self, image: str, key: str | None = None) -> None:
        if image not in self.names:
            self._reset_filters("All images")
        self.grid.choose(self.names.index(image))
        self._show_image(image)
        if any(label.key == key for label in self._workspace.editing.labelling(image).labels):
            self.editor.canvas.select(key)
            self.editor.canvas.keep_selected_in_view()

    def _show_image(self, image: str) -> None:
        self.editor.show_image(image, self.proposing.of(image))

    def _show_box(self, image: str, box: Box) -> None:
        """Select the label that is there, or else mark the place."""
        if (dataset := self._workspace.dataset) is None or image not in dataset:
            return
        self._workspace.go_to(Page.DATASET)
        self.reveal(image)
        canvas = self.editor.canvas
        nearest = max(dataset.image(image).labels, key=lambda each: overlap(each.box, box), default=None)
        canvas.select(nearest.key if nearest and overlap(nearest.box, box) >= SAME_SUGGESTION else None)
        canvas.spot = None if canvas.selected else box
        canvas.zoom_to(box)

    def _take_proposals(self, detections: "Mapping[str, Sequence[Detection]]") -> None:
        self._workspace.go_to(Page.DATASET)
        self.proposing.take(detections)

    def _show_proposals(self, awaited: bool) -> None:
        """Someone who has gone on editing meanwhile is not taken away from their image."""
        if not awaited:
            self._workspace.told.emit("The proposed boxes are ready. Choose “Proposals” above the images.")
            return
        self.editor.clear()
        self._reset_filters("Proposals")
        self.editor.canvas.setFocus()

    def _start_class(self) -> None:
        if self._workspace.training.live is not None:
            self._workspace.told.emit("The class can be changed once training has ended.")
        elif name := dialogs.ask_new_class(self, list(self._workspace.class_counts())):
            self._workspace.choose_class(name)

    def _reset_filters(self, wanted: str = "") -> None:
        self.filter.setCurrentText(wanted or ("All images" if self._being_labelled() else "Current class"))
        self.split.setCurrentIndex(0)
        self.search.clear()
        self._filtered = ()
        self._apply_filters()

    def _being_labelled(self) -> bool:
        """Whether the current class has yet to be drawn, so that the images without it matter most."""
        dataset, name = self._workspace.dataset, self._workspace.class_name
        return not dataset or name not in dataset.class_counts() or name in dataset.images[0].started_classes

    def _follow_class(self) -> None:
        follows = self.filter.currentText() == "Current class"
        if follows and self._being_labelled():
            self.filter.setCurrentText("All images")
        if follows or not self.names:
            self._apply_filters()

    def _apply_filters(self) -> None:
        """Not called after an edit: an image must not leave the grid while it is being worked on."""
        dataset, shown = self._workspace.dataset, self.editor.image_name
        text, split = self.search.text().strip().casefold(), self.split.currentData()
        wanted = dataset, self._workspace.class_name, self.filter.currentText(), split, text
        if self._filtered and dataset is self._filtered[0] and wanted[1:] == self._filtered[1:]:
            return  # opening asks twice, and a pass over a large dataset is slow
        self._filtered, self.names = wanted, []
        if dataset is not None:
            passes = self._test(dataset)
            images = [
                image
                for image in map(dataset.image, dataset.natural_order)
                if passes(image) and split in (None, image.split) and text in image.name.casefold()
            ]
            if self.filter.currentText() == "Proposals":
                images = self.proposing.most_useful_first(images)
            self.names = [image.name for image in images]
        self.grid.set_captions(self.names)
        self.shown_count.setText(count(len(self.names), "image"))
        if self.names:
            self._results.show_content()
            self.grid.choose(self.names.index(shown) if shown in self.names else 0)
        else:
            self._results.advise("No image matches", "Change the filters above.")
            self.editor.clear()

    def _test(self, dataset: Dataset) -> Callable[[ImageRecord], bool]:
        class_name, edited = self._workspace.class_name, set(dataset.edited_images)
        troubled = (
            images_with(dataset, dataset.problems) if self.filter.currentText() == "With problems" else ()
        )
        tests: dict[str, Callable[[ImageRecord], bool]] = {
            "Current class": lambda image: class_name in [each.class_name for each in image.labels],
            "All images": lambda image: True,
            "Edited": lambda image: image.name in edited,
            "With problems": lambda image: image.name in troubled,
            "No boxes": lambda image: image.labelled and not image.labels,
            "Not labelled": lambda image: not image.labelled and class_name not in image.complete_for,
            "Proposals": lambda image: bool(self.proposing.waiting(image)),
        }
        return tests[self.filter.currentText()]

    def _describe(self, place: int) -> Tile:
        dataset = self._workspace.dataset
        assert dataset is not None
        image = dataset.image(self.names[place])
        badges = [Badge("edited", "warning")] if image.name in dataset.edited_images else []
        if waiting := len(self.proposing.waiting(image)):
            badges.append(Badge(f"{waiting} proposed", "accent"))
        elif self._workspace.class_name in image.complete_for:
            badges.append(Badge("complete", "good"))
        elif not image.labelled:
            badges.append(Badge("partly labelled" if image.labels else "not labelled", "muted"))
        facts = f"{count(len(image.labels), 'box', 'boxes')}, {_SPLIT_NAMES.get(image.split, 'in no')} split"
        boxes = [each.box for each in image.labels if each.class_name == self._workspace.class_name]
        return Tile(Picture(image.path, image.upright), f"{image.name}\n{facts}", badges, boxes, image.width)

    def _summarise(self) -> None:
        if (dataset := self._workspace.dataset) is None:
            advice = "Open a folder of images, with VOC, COCO or YOLO labels or none, or drop one here."
            self.stack.advise("No dataset is open", advice, self._open, self._demo)
            return
        self.stack.show_content()
        self.bars.show_counts(self._workspace.class_counts(), self._workspace.class_name)
        self.bars.setVisible(bool(self.bars.counts))
        splits = dataset.split_counts()
        self._first_steps.setVisible(
            sum(splits.values()) < min(_FEW_IMAGES, len(dataset.images)) and self._being_labelled()
        )
        self.proposer.refresh()
        parts = [f"{images:,} {_SPLIT_NAMES[name]}" for name, images in splits.items()]
        if others := len(dataset.images) - sum(splits.values()):
            parts.append(f"{others:,} not labelled or left out")
        self.splits.setText(f"{count(len(dataset.images), 'image')}: {', '.join(parts)}")
        found = len(dataset.problems)
        self.problem_heading.setText(f"{count(found, 'problem')} found" if found else "No problems found")
        self.problems.show_problems(dataset)
        self.grid.redraw()
