"""The items as a grid, with the choice of view and the filters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QComboBox, QToolButton, QWidget

from hdpm_app.state.review_items import Item, Items
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.review import thumbnails
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, chooser, column, row, tool
from hdpm_app.widgets.grid import Thumbnail, ThumbnailGrid
from hdpm_core.model.tree import node_title
from hdpm_core.review.suspects import Kind


class ItemList(QWidget):
    """An item that is dealt with keeps its place, so that the grid holds still, until a filter changes."""

    changed = Signal()  # the items on show, or those selected

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._reviewing = workspace, workspace.reviewing
        self.source: Items | None = None
        self.items: list[Item] = []
        self._captions: list[str] = []

        self._views = QActionGroup(self)
        tip = "The labels that may be wrong or missing, most suspect first"
        self.ranked = self._view("Ranked queue", "sort-descending", tip)
        self.outliers = self._view(
            "Outliers", "content-cut", "The boxes that training left out, or that the model cannot find"
        )
        self.ranked.defaultAction().setChecked(True)
        tip = "Check the labels again, with the images and boxes that have been added since"
        self.check_again = tool(action(self, "Check again", workspace.check_labels, glyph="reload", tip=tip))
        self.kinds, self.classes = chooser("The kind of mistake to list"), chooser("The class to list")
        self.nodes = chooser("The sub-category whose outliers to list")
        for choices in (self.kinds, self.classes, self.nodes):
            choices.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            choices.setMaximumWidth(self.maximumWidth())
            choices.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a click, the arrows still nudge
            choices.activated.connect(self._list_anew)
        self.tally = ElidedLabel(role="muted")
        self.grid = ThumbnailGrid(workspace.pictures, self.describe, QSize(106, 122))
        self.grid.setAccessibleName("Boxes to review")
        views = row(self.ranked, self.outliers, STRETCH, self.check_again, spacing=2)
        filters = row(self.kinds, self.classes, self.nodes)
        self.setLayout(column(views, filters, self.tally, self.grid, grow=self.grid))

        action(self, "Select all", self.grid.selectAll, "Ctrl+A")
        action(self, "Select the previous too", lambda: self._extend(-1), "Shift+A")
        action(self, "Select the next too", lambda: self._extend(1), "Shift+D")
        self.grid.selection_changed.connect(self.changed)

    @property
    def shows_queue(self) -> bool:
        return self.ranked.isChecked()

    @property
    def is_filtered(self) -> bool:
        return self.shows_queue and bool(self.kinds.currentData() or self.classes.currentData())

    @property
    def current(self) -> Item | None:
        place = self.grid.chosen_row()
        return None if place is None else self.items[place]

    def selected(self) -> list[Item]:
        return [self.items[place] for place in self.grid.selected_rows()]

    def open_after(self, item: Item) -> Item | None:
        """At the end, it goes round to those that were passed over."""
        place = self.items.index(item) if item in self.items else -1
        return next(
            (other for other in chain(self.items[place + 1 :], self.items[: place + 1]) if other.is_open),
            None,
        )

    def select(self, items: Sequence[Item], current: Item | None = None) -> None:
        places = {item: place for place, item in enumerate(self.items)}
        if rows := [places[item] for item in items if item in places]:
            self.grid.choose_several(rows, places.get(current, rows[0]) if current else rows[0])
        else:
            self.grid.clearSelection()

    def bring_back(self, items: Sequence[Item]) -> None:
        """Select items of `source`, also if that takes lifting the filters."""
        if not set(items) <= {*self.items, *self._matching(items)}:
            self.kinds.setCurrentIndex(0)
            self.classes.setCurrentIndex(0)
        self._list({*self.items, *items})
        self.select(items)
        self.changed.emit()

    def show_queue(self) -> None:
        self.ranked.defaultAction().trigger()

    def show_everything(self) -> None:
        self.kinds.setCurrentIndex(0)
        self.classes.setCurrentIndex(0)
        self._list_anew()

    def describe(self, place: int) -> Thumbnail:
        item, dataset = self.items[place], self._workspace.dataset
        assert dataset is not None
        return thumbnails.thumbnail(item, dataset.image(item.case.image), self._workspace.class_colour)

    def refresh(self) -> None:
        self._list(set(self.items))
        self.changed.emit()

    def _view(self, text: str, glyph: str, tip: str) -> QToolButton:
        command = action(self, text, self._list_anew, glyph=glyph, tip=tip, checkable=True)
        return tool(self._views.addAction(command), text=True)

    def _extend(self, step: int) -> None:
        """Going back over the selection shrinks it."""
        rows, place = set(self.grid.selected_rows()), self.grid.chosen_row()
        if place is not None and 0 <= place + step < len(self.items):
            rows = rows - {place} if place + step in rows else rows | {place + step}
            self.grid.choose_several(rows, place + step)

    def _list_anew(self) -> None:
        self._list(set())
        self.select([item for item in self.items if item.is_open][:1])
        self.changed.emit()

    def _list(self, staying: set[Item]) -> None:
        before, self.source = self.source, self._find_source()
        everything = self.source.all if self.source else []
        if self.shows_queue:
            self._offer_filters(everything)
        wanted = staying | self._matching(item for item in everything if item.is_open)
        items = [item for item in everything if item in wanted]
        captions = list(map(thumbnails.caption, items))
        if items != self.items or captions != self._captions:
            selected, current = self.selected(), self.current
            with QSignalBlocker(self):
                self.items, self._captions = items, captions
                self.grid.relist(captions, keep_place=self.source is before)
                self.select(selected if self.source is before and selected else items[:1], current)
        self._dress()

    def _find_source(self) -> Items | None:
        if self.shows_queue:
            return self._reviewing.queue
        tree = self._workspace.tree
        by_node = self._reviewing.outliers_by_node(tree) if tree else {}
        title = tree.title if tree else node_title
        _offer(self.nodes, {key: f"{title(key)} ({len(outliers):,})" for key, outliers in by_node.items()})
        return (
            self._reviewing.outliers_of(tree, tree.nodes[self.nodes.currentData()])
            if tree and by_node
            else None
        )

    def _offer_filters(self, items: list[Item]) -> None:
        """Each choice counts the open items that it would list."""
        names = sorted({item.case.class_name for item in items}, key=str.casefold)
        kind = self.kinds.currentData()
        waiting = [item.case for item in items if item.is_open]
        by_class = Counter(case.class_name for case in waiting if not kind or case.kind == kind)
        _offer(self.classes, {"": "All classes"} | {name: f"{name} ({by_class[name]:,})" for name in names})
        name = self.classes.currentData()
        by_kind = Counter(case.kind for case in waiting if not name or case.class_name == name)
        _offer(
            self.kinds,
            {"": "All kinds"} | {m.value: f"{m.capitalize()} ({by_kind[m]:,})" for m in Kind},
        )

    def _matching(self, items: Iterable[Item]) -> set[Item]:
        kind, name = (self.kinds.currentData(), self.classes.currentData()) if self.shows_queue else ("", "")
        return {item for item in items if kind in ("", item.case.kind) and name in ("", item.case.class_name)}

    def _dress(self) -> None:
        has_queue = self.shows_queue and self.source is not None
        self.kinds.setVisible(has_queue)
        self.classes.setVisible(has_queue and self.classes.count() > 2)
        self.nodes.setVisible(not self.shows_queue and self.source is not None)
        self.check_again.setVisible(has_queue)
        self.check_again.defaultAction().setEnabled(not self._reviewing.checking.running)
        left = sum(item.is_open for item in self.items)
        done = f", {len(self.items) - left:,} done" if left < len(self.items) else ""
        order = "Most suspect first" if self.shows_queue else "Worst outlier first"
        self.tally.setText(f"{left:,} to check{done}. {order}." if self.items else "")
        self.grid.redraw()


def _offer(choices: QComboBox, texts: Mapping[str, str]) -> None:
    """The choice stays, if it is still on offer."""
    if list(texts) != [choices.itemData(place) for place in range(choices.count())]:
        chosen = choices.currentData()
        choices.clear()
        for key in texts:
            choices.addItem("", key)
        choices.setCurrentIndex(max(choices.findData(chosen), 0))
    for place, text in enumerate(texts.values()):
        choices.setItemText(place, text)
