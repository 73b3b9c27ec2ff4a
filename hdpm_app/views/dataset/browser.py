"""The dataset's images as a grid, with its filters."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import SPLIT_NAMES
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.dataset.problems import images_with
from hdpm_app.widgets.controls import chooser, column, label, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.painting import Badge
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.base.wording import count, some
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord

_FILTERS = ("Current class", "All images", "Edited", "With problems", "No boxes", "Not labelled", "Proposals")


def being_labelled(workspace: Workspace) -> bool:
    """Whether the current class has yet to be drawn, so that the images without it matter most."""
    dataset, name = workspace.dataset, workspace.class_name
    return not dataset or name not in dataset.class_counts() or name in dataset.images[0].started_classes


class Browser(QWidget):
    chosen = Signal(object)  # an image's name, or None if no image passes the filters

    def __init__(
        self,
        workspace: Workspace,
        proposing: Proposing,
        add_photos: QAction,
        on_show: Callable[[], str | None],
    ) -> None:
        """The image `on_show` stays chosen for as long as it passes the filters."""
        super().__init__()
        self._workspace, self._proposing, self._on_show = workspace, proposing, on_show
        self.names: list[str] = []  # of the images in the grid
        self._filtered: tuple[object, ...] = ()  # what `names` were chosen from, and by

        self.filter, self.split = chooser("Which images to show"), chooser("Which split to show")
        self.filter.addItems(_FILTERS)
        self.split.addItem("Any split", None)
        for name in SPLITS:
            self.split.addItem(SPLIT_NAMES[name].capitalize(), name)
        self.search = QLineEdit(placeholderText="Search by name", clearButtonEnabled=True)
        self.search.setAccessibleName("Search by name")
        self.search.setToolTip("Show only the images whose names hold this text")
        self.shown_count = label(role="muted")
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, QSize(124, 126))
        self.grid.setAccessibleName("Images of the dataset")
        self._results = ContentOrAdvice(self.grid, "filter-off-outline")
        filters = (
            row(self.filter, self.split),
            row(self.search, self.shown_count, tool(add_photos), spacing=4),
        )
        self.setLayout(column(*filters, self._results, grow=self._results))

        for signal in (self.filter.activated, self.split.activated, self.search.textEdited):
            signal.connect(lambda: self._apply_filters())
        workspace.class_changed.connect(self._follow_class)
        workspace.editing.opened.connect(self.reset_filters)
        for signal in (workspace.class_changed, workspace.editing.changed):
            signal.connect(self.grid.redraw)
        self.grid.chosen.connect(lambda place: self.chosen.emit(self.names[place]))

    def choose(self, image: str) -> None:
        """Also if that takes lifting the filters."""
        if image not in self.names:
            self.reset_filters("All images")
        self.grid.choose(self.names.index(image))

    def after(self, image: str, count: int) -> list[str]:
        """The images that follow it in the grid."""
        place = self.grid.chosen_row()
        if place is None or self.names[place] != image:  # the look-up is slow in a large dataset
            place = self.names.index(image) if image in self.names else len(self.names)
        return self.names[place + 1 : place + 1 + count]

    def reset_filters(self, wanted: str = "") -> None:
        self.filter.setCurrentText(
            wanted or ("All images" if being_labelled(self._workspace) else "Current class")
        )
        self.split.setCurrentIndex(0)
        self.search.clear()
        self._filtered = ()
        self._apply_filters()

    def _follow_class(self) -> None:
        follows = self.filter.currentText() == "Current class"
        if follows and being_labelled(self._workspace):
            self.filter.setCurrentText("All images")
        if follows or not self.names:
            self._apply_filters(keep_shown=True)

    def _apply_filters(self, *, keep_shown: bool = False) -> None:
        """Not called after an edit: an image must not leave the grid while it is being worked on."""
        dataset, shown = self._workspace.dataset, self._on_show()
        text, split = self.search.text().strip().casefold(), self.split.currentData()
        wanted = dataset, self._workspace.class_name, self.filter.currentText(), split, text
        is_same = self._filtered and dataset is self._filtered[0] and wanted[1:] == self._filtered[1:]
        if is_same and self.filter.currentText() != "Proposals":  # which come and go by themselves
            return  # opening asks twice, and a pass over a large dataset is slow
        self._filtered, self.names = wanted, []
        if dataset is not None:
            names = filter(self._test(dataset), dataset.natural_order)
            names = filter(lambda name: text in name.casefold(), names) if text else names
            self.names = [name for name in names if dataset.image(name).split == split] if split else [*names]
            if keep_shown and shown and shown in dataset and shown not in self.names:
                self.names = list(filter({shown, *self.names}.__contains__, dataset.natural_order))
        self.grid.set_captions(self.names)
        self.shown_count.setText(count(len(self.names), "image"))
        if self.names:
            self._results.show_content()
            self.grid.choose(self.names.index(shown) if shown in self.names else 0)
        else:
            self._results.advise("No image matches", "Change the filters above.")
            self.chosen.emit(None)

    def _test(self, dataset: Dataset) -> Callable[[str], bool]:
        """On an image's name. The usual filters never look at the image, and so are quick."""
        class_name, image = self._workspace.class_name, dataset.image
        troubled = (
            images_with(dataset, dataset.problems) if self.filter.currentText() == "With problems" else ()
        )
        proposed = set(self._proposing.images())
        tests: dict[str, Callable[[str], bool]] = {
            "Current class": dataset.census.images_of.get(class_name, frozenset()).__contains__,
            "All images": lambda name: True,
            "Edited": set(dataset.edited_images).__contains__,
            "With problems": troubled.__contains__,
            "No boxes": lambda name: image(name).labelled and not image(name).labels,
            "Not labelled": lambda name: not (image(name).labelled or class_name in image(name).complete_for),
            "Proposals": lambda name: name in proposed and bool(self._proposing.waiting(image(name))),
        }
        return tests[self.filter.currentText()]

    def _describe(self, place: int) -> Thumbnail:
        dataset = self._workspace.dataset
        assert dataset is not None
        image = dataset.image(self.names[place])
        badges = [Badge("edited", "warning")] if image.name in dataset.edited_images else []
        badges += self._progress(image)
        facts = f"{count(len(image.labels), 'box', 'boxes')}, {SPLIT_NAMES.get(image.split, 'in no')} split"
        if image.complete_for and (
            lacking := [n for n in self._workspace.classes.names if not image.is_complete_for(n)]
        ):
            facts += f"\nNot complete for {some(lacking)}"
        boxes = [label.box for label in image.labels]
        inks = [self._workspace.class_colour(label.class_name) for label in image.labels]
        picture = Picture(image.path, image.upright)
        return Thumbnail(picture, f"{image.name}\n{facts}", badges, boxes, image.width, inks=inks)

    def _progress(self, image: ImageRecord) -> list[Badge]:
        if waiting := len(self._proposing.waiting(image)):
            return [Badge(f"{waiting} proposed", "accent")]
        names = self._workspace.classes.names
        if image.complete_for and (done := sum(map(image.is_complete_for, names))):
            return [
                Badge("complete", "good") if done == len(names) else Badge(f"{done} of {len(names)}", "muted")
            ]
        return [] if image.labelled else [Badge("partial" if image.labels else "not labelled", "muted")]
