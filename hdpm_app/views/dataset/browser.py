"""The dataset's images as a strip beside the editor or as a gallery, with a search, filters and orders."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QBoxLayout, QComboBox, QLineEdit, QWidget

from hdpm_app.state.pictures import Picture
from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import SPLIT_NAMES
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.dataset.image_menu import ImageMenu
from hdpm_app.views.dataset.problems import images_with
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, chooser, column, menu_button, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_app.widgets.painting import Badge
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.base.wording import count, some
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord

_FILTERS = ("Current class", "All images", "Edited", "With problems", "No boxes", "Not labelled", "Proposals")
_TAKEN_OUT, _TAG = "Taken out", "Tag: "
_IN_STRIP, _IN_GALLERY = QSize(124, 112), QSize(144, 144)


def _age(image: ImageRecord) -> float:
    return -image.path.stat().st_mtime if image.path.exists() else 0.0


_ORDERS: dict[str, Callable[[ImageRecord], float] | None] = {
    "By name": None,
    "Newest first": _age,
    "Most boxes first": lambda image: -len(image.labels),
    "Fewest boxes first": lambda image: len(image.labels),
    "Smallest box first": lambda image: min((label.box.area for label in image.labels), default=float("inf")),
}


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
        self._removed: frozenset[str] = frozenset()  # when they were

        self.filter, self.split = chooser("Which images to show"), chooser("Which split to show")
        self.filter.addItems(_FILTERS)
        self.split.addItem("Any split", None)
        for name in SPLITS:
            self.split.addItem(SPLIT_NAMES[name].capitalize(), name)
        self.order = chooser("The order of the images")
        self.order.addItems(list(_ORDERS))
        for choices in (self.filter, self.split, self.order):
            choices.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search by name or tag")
        self.search.setToolTip("Search the names and tags of all images, whatever the filters")
        self.shown_count = ElidedLabel(role="muted")
        self.grid = ThumbnailGrid(workspace.pictures, self._describe, _IN_STRIP)
        self.grid.setAccessibleName("Images of the dataset")
        self._results = ContentOrAdvice(self.grid, "filter-off-outline")
        tip = "Give the images the whole page, to sort, tag and split them"
        self.gallery = action(
            self, "Gallery", lambda: None, "B", glyph="view-grid-outline", tip=tip, checkable=True
        )
        enter = action(self.grid, "Edit the image", self._leave_gallery, "Return", "Enter")
        enter.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.menu = ImageMenu(self, workspace, self.selected)
        self._selection = menu_button("", "Change the selected images. A right click does too", self.menu)
        self._selection.setAccessibleName("The selected images")
        add = action(self, "Add", add_photos.trigger, glyph="image-plus-outline", tip=add_photos.whatsThis())
        self._filters = column(self.search, self.filter, self.split, self.order, spacing=4)
        for place in range(self._filters.count()):
            self._filters.setStretch(place, 1)
        top = row(tool(self.gallery, text=True), tool(add, text=True), STRETCH, spacing=0)
        self._top = column(top, self._filters, spacing=4, grow=self._filters)
        bottom = row(self.shown_count, self._selection, grow=self.shown_count)
        self.setLayout(column(self._top, self._results, bottom, spacing=4, grow=self._results))
        self._arrange()

        for signal in (
            self.filter.activated,
            self.split.activated,
            self.order.activated,
            self.search.textChanged,
        ):
            signal.connect(lambda: self._apply_filters())
        self.gallery.toggled.connect(self._arrange)
        workspace.class_changed.connect(self._follow_class)
        workspace.editing.opened.connect(self.reset_filters)
        workspace.editing.changed.connect(self._follow_curation)
        for signal in (workspace.class_changed, workspace.editing.changed):
            signal.connect(self.grid.redraw)
        self.grid.chosen.connect(lambda place: self.chosen.emit(self.names[place]))
        self.grid.selection_changed.connect(self._count_selected)
        self.grid.doubleClicked.connect(self._leave_gallery)
        self.grid.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.grid.customContextMenuRequested.connect(
            lambda at: self.menu.popup(self.grid.viewport().mapToGlobal(at))
        )

    def selected(self) -> list[str]:
        return [self.names[place] for place in self.grid.selected_rows()]

    def choose(self, image: str) -> None:
        """Also if that takes lifting the filters."""
        if image not in self.names:
            self.reset_filters(_TAKEN_OUT if image in self._removed else "All images")
        self.grid.choose(self.names.index(image))

    def after(self, image: str, count: int) -> list[str]:
        """The images that follow it in the grid."""
        place = self.grid.chosen_row()
        if place is None or self.names[place] != image:  # the look-up is slow in a large dataset
            place = self.names.index(image) if image in self.names else len(self.names)
        return self.names[place + 1 : place + 1 + count]

    def reset_filters(self, wanted: str = "") -> None:
        self._offer_filters()
        self.filter.setCurrentText(
            wanted or ("All images" if being_labelled(self._workspace) else "Current class")
        )
        self.split.setCurrentIndex(0)
        with QSignalBlocker(self.search):
            self.search.clear()
        self._filtered = ()
        self._apply_filters()

    def _arrange(self) -> None:
        """The strip shows the lesser choices only while they are in use."""
        wide = self.gallery.isChecked()
        for layout in (self._top, self._filters):
            layout.setDirection(
                QBoxLayout.Direction.LeftToRight if wide else QBoxLayout.Direction.TopToBottom
            )
        for choices in (self.split, self.order):
            choices.setVisible(wide or choices.currentIndex() > 0)
        self._selection.setVisible(wide)
        self.grid.set_thumbnail_size(_IN_GALLERY if wide else _IN_STRIP)

    def _leave_gallery(self) -> None:
        self.gallery.setChecked(False)

    def _count_selected(self) -> None:
        self._selection.setText(f"{count(len(self.grid.selected_rows()), 'image')} selected")

    def _offer_filters(self) -> None:
        """The chosen one stays, though its last image has gone."""
        census = dataset.census if (dataset := self._workspace.dataset) else None
        tags = [_TAG + tag for tag in sorted(census.tags)] if census else []
        chosen = self.filter.currentText()
        offered = list(
            dict.fromkeys((*_FILTERS, *tags, *[_TAKEN_OUT] * bool(census and census.removed), chosen))
        )
        if offered != [self.filter.itemText(place) for place in range(self.filter.count())]:
            self.filter.clear()
            self.filter.addItems(offered)
            self.filter.setCurrentText(chosen)

    def _follow_curation(self) -> None:
        """Images leave and come back at once. Those that have come are selected, or else the next one."""
        self._offer_filters()
        if (dataset := self._workspace.dataset) and (turned := dataset.census.removed ^ self._removed):
            place = min(self.grid.selected_rows(), default=0)
            self._apply_filters(otherwise=place)
            if rows := [place for place, name in enumerate(self.names) if name in turned]:
                self.grid.choose_several(rows, rows[0])

    def _follow_class(self) -> None:
        follows = self.filter.currentText() == "Current class"
        if follows and being_labelled(self._workspace):
            self.filter.setCurrentText("All images")
        if follows or not self.names:
            self._apply_filters(keep_shown=True)

    def _apply_filters(self, *, keep_shown: bool = False, otherwise: int = 0) -> None:
        """Not called after an edit of boxes: an image must not leave the grid while it is being worked on.

        If the image on show does leave, the one at the place `otherwise` is chosen.
        """
        dataset, shown, text = self._workspace.dataset, self._on_show(), self.search.text().strip().casefold()
        choices = (each.currentText() for each in (self.filter, self.split, self.order))
        wanted = dataset, self._workspace.class_name, text, *choices
        is_same = self._filtered and dataset is self._filtered[0] and wanted[1:] == self._filtered[1:]
        if is_same and self.filter.currentText() != "Proposals":  # which come and go by themselves
            return  # opening asks twice, and a pass over a large dataset is slow
        self._filtered, self.names = wanted, []
        self._removed = dataset.census.removed if dataset else frozenset()
        if dataset is not None:
            self.names = self._found(dataset, text) if text else self._passing(dataset)
            if keep_shown and shown and shown in dataset and shown not in self.names:
                self.names = list(filter({shown, *self.names}.__contains__, dataset.natural_order))
            if key := _ORDERS[self.order.currentText()]:
                self.names.sort(key=lambda name: key(dataset.image(name)))
            total = len(dataset.images) - len(self._removed)
            share = f"{len(self.names):,} of " * (len(self.names) < total and not self._lists_removed)
            self.shown_count.setText(share + count(total if share else len(self.names), "image"))
        self.filter.setEnabled(not text)
        self.split.setEnabled(not text)
        self._arrange()
        self.grid.set_captions(self.names)
        self._count_selected()
        if self.names:
            self._results.show_content()
            place = self.names.index(shown) if shown in self.names else otherwise
            self.grid.choose(min(place, len(self.names) - 1))
        else:
            self._results.advise(
                "No image", "No name or tag has that text." if text else "Change the filter."
            )
            self.chosen.emit(None)

    @property
    def _lists_removed(self) -> bool:
        return self.filter.currentText() == _TAKEN_OUT

    def _found(self, dataset: Dataset, text: str) -> list[str]:
        images = map(dataset.image, dataset.natural_order)
        return [
            image.name
            for image in images
            if text in "\n".join((image.name, image.path.name, *image.curation.tags)).casefold()
        ]

    def _passing(self, dataset: Dataset) -> list[str]:
        names = filter(self._test(dataset), dataset.natural_order)
        names = filter(lambda name: (name in self._removed) == self._lists_removed, names)
        split = self.split.currentData()
        return [name for name in names if dataset.image(name).split == split] if split else [*names]

    def _test(self, dataset: Dataset) -> Callable[[str], bool]:
        """On an image's name. The usual filters never look at the image, and so are quick."""
        class_name, image = self._workspace.class_name, dataset.image
        if (chosen := self.filter.currentText()).startswith(_TAG):
            return lambda name: chosen.removeprefix(_TAG) in image(name).curation.tags
        troubled = images_with(dataset, dataset.problems) if chosen == "With problems" else ()
        proposed = set(self._proposing.images())
        tests: dict[str, Callable[[str], bool]] = {
            "Current class": dataset.census.images_of.get(class_name, frozenset()).__contains__,
            "All images": lambda name: True,
            _TAKEN_OUT: lambda name: True,
            "Edited": set(dataset.edited_images).__contains__,
            "With problems": troubled.__contains__,
            "No boxes": lambda name: image(name).labelled and not image(name).labels,
            "Not labelled": lambda name: not image(name).is_complete_for(class_name),
            "Proposals": lambda name: name in proposed and bool(self._proposing.waiting(image(name))),
        }
        return tests[chosen]

    def _describe(self, place: int) -> Thumbnail:
        dataset = self._workspace.dataset
        assert dataset is not None
        image = dataset.image(self.names[place])
        badges = [Badge("edited", "warning")] if image.name in dataset.edited_images else []
        badges += [Badge("taken out", "bad")] if image.curation.removed else self._progress(image)
        tags = sorted(image.curation.tags)
        wide = self.gallery.isChecked()  # the strip has room for two badges
        if (image.split == "test" and (wide or len(badges) < 2)) or (image.split == "val" and wide):
            badges.append(Badge(SPLIT_NAMES[image.split], "cluster"))
        badges += [Badge(some(tags, 1), "text")] if wide and tags else []
        facts = f"{count(len(image.labels), 'box', 'boxes')}, {SPLIT_NAMES.get(image.split, 'in no')} split"
        facts += f"\nTags: {', '.join(tags)}" * bool(tags)
        if image.checked and (
            lacking := [n for n in self._workspace.classes.names if not image.is_complete_for(n)]
        ):
            facts += f"\nNot complete for {some(lacking)}"
        boxes = [label.box for label in image.labels]
        inks = [self._workspace.class_colour(label.class_name) for label in image.labels]
        picture = Picture(image.path, image.upright)
        return Thumbnail(
            picture,
            f"{image.name}\n{facts}",
            badges,
            boxes,
            image.width,
            faded=image.curation.removed,
            inks=inks,
        )

    def _progress(self, image: ImageRecord) -> list[Badge]:
        if waiting := len(self._proposing.waiting(image)):
            return [Badge(f"{waiting} proposed", "accent")]
        names = self._workspace.classes.names
        done = sum(map(image.is_complete_for, names))
        if done < len(names) and (done or image.labelled):
            return [Badge(f"{done} of {len(names)}", "muted")]
        if done and image.complete_for:
            return [Badge("complete", "good")]
        return [] if image.labelled else [Badge("partial" if image.labels else "not labelled", "muted")]
