"""The dataset's figures and problems, its images as a grid, and the editor."""

from collections.abc import Callable

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QLineEdit, QWidget

from hdpm_app.commands import Commands
from hdpm_app.state.pictures import Picture
from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views.dataset.classes import ClassBars
from hdpm_app.views.dataset.problems import ProblemList, images_with
from hdpm_app.widgets.controls import (
    PAGE_MARGIN,
    STRETCH,
    button,
    chooser,
    column,
    holder,
    label,
    panel,
    row,
    splitter,
)
from hdpm_app.widgets.editor import BoxEditor
from hdpm_app.widgets.empty import ContentOrAdvice
from hdpm_app.widgets.grid import ThumbnailGrid, Tile
from hdpm_app.widgets.painting import Badge
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord

_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
_FILTERS = ("Current class", "All images", "Edited", "With problems", "No boxes", "Not labelled")


class DatasetPage(QWidget):
    def __init__(self, workspace: Workspace, commands: Commands) -> None:
        super().__init__()
        self._workspace = workspace
        self.names: list[str] = []  # of the images in the grid
        self._filtered: tuple[object, ...] = ()  # what `names` were chosen from, and by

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
            label("Boxes per class", "heading"),
            self.bars,
            label("Splits", "heading"),
            self.splits,
            self.problem_heading,
            self.problems,
            STRETCH,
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
        self.shown_count = label(role="muted")
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(124, 112))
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

        for signal in (
            self.filter.activated,
            self.split.activated,
            self.search.textEdited,
            workspace.class_changed,
        ):
            signal.connect(self._apply_filters)
        self.bars.class_clicked.connect(workspace.choose_class)
        self.problems.image_wanted.connect(self.reveal)
        self.grid.chosen.connect(lambda place: self.editor.show_image(self.names[place]))
        self.editor.stepped.connect(self.grid.step)
        workspace.class_changed.connect(self._summarise)
        workspace.editing.changed.connect(self._summarise)
        workspace.editing.opened.connect(self._reset_filters)
        self._summarise()

    def reveal(self, image: str, key: str | None = None) -> None:
        if image not in self.names:
            self._reset_filters("All images")
        self.grid.choose(self.names.index(image))
        self.editor.canvas.select(key)

    def _reset_filters(self, wanted: str = "") -> None:
        self.filter.setCurrentText(
            wanted or ("Current class" if self._workspace.class_name else "All images")
        )
        self.split.setCurrentIndex(0)
        self.search.clear()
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
            self.names = [
                image.name
                for image in dataset.images
                if passes(image) and split in (None, image.split) and text in image.name.casefold()
            ]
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
            "Not labelled": lambda image: not image.labelled,
        }
        return tests[self.filter.currentText()]

    def _describe(self, place: int) -> Tile:
        dataset = self._workspace.dataset
        assert dataset is not None
        image = dataset.image(self.names[place])
        badges = [Badge("edited", "warning")] if image.name in dataset.edited_images else []
        if self._workspace.class_name in image.complete_for:
            badges.append(Badge("complete", "good"))
        elif not image.labelled:
            badges.append(Badge("partly labelled" if image.labels else "not labelled", "muted"))
        facts = f"{count(len(image.labels), 'box', 'boxes')}, {_SPLIT_NAMES.get(image.split, 'in no')} split"
        boxes = [each.box for each in image.labels if each.class_name == self._workspace.class_name]
        return Tile(Picture(image.path, image.upright), f"{image.name}\n{facts}", badges, boxes, image.width)

    def _summarise(self) -> None:
        if (dataset := self._workspace.dataset) is None:
            advice = "Open a folder of images with VOC, COCO or YOLO labels, or drop one on this window."
            self.stack.advise("No dataset is open", advice, self._open, self._demo)
            return
        self.stack.show_content()
        self.bars.show_counts(self._workspace.class_counts(), self._workspace.class_name)
        splits = dataset.split_counts()
        parts = [f"{images:,} {_SPLIT_NAMES[name]}" for name, images in splits.items()]
        if others := len(dataset.images) - sum(splits.values()):
            parts.append(f"{others:,} not labelled or left out")
        self.splits.setText(f"{count(len(dataset.images), 'image')}: {', '.join(parts)}")
        found = len(dataset.problems)
        self.problem_heading.setText(f"{count(found, 'problem')} found" if found else "No problems found")
        self.problems.show_problems(dataset)
        self.grid.redraw()
