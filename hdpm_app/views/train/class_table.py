"""The classes to tick for the next run, each with the boxes that it has to train and to test on."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QTreeWidgetItem, QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import action, column, holder, row, tool, tooltip
from hdpm_app.widgets.tables import FigureTable, align_figures
from hdpm_app.widgets.theme import icon

_FEW_CLASSES = 6  # need no search
_UNUSED = (
    "Boxes that are difficult or excluded, in an image of no split, "
    "or in a test image that is not complete for their class"
)


class ClassTable(QWidget):
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.unticked: Collection[str] = ()  # so that a new class starts as ticked
        self.search = QLineEdit(placeholderText="Find a class", clearButtonEnabled=True)
        self.search.setToolTip("List only the classes whose names hold this text")
        self.search.setAccessibleName("Find a class")
        self.all, self.none = (
            tool(action(self, "All", lambda: self._tick(True), tip="Tick every class in the list")),
            tool(action(self, "None", lambda: self._tick(False), tip="Untick every class in the list")),
        )
        self._tools = holder(row(self.search, self.all, self.none, spacing=2))
        self.table = FigureTable("Classes to train", ["Boxes of", "Train", "Test", "Unused"])
        self.table.headerItem().setToolTip(3, tooltip(_UNUSED))
        self.setLayout(column(self._tools, self.table))
        self.search.textChanged.connect(self._narrow)
        self.table.itemChanged.connect(self._take_ticks)

    @property
    def ticked(self) -> tuple[str, ...]:
        return tuple(name for name in self._workspace.class_counts() if name not in self.unticked)

    def show_boxes(self, train: Counter[str], test: Counter[str], obstacles: Mapping[str, str]) -> None:
        """`obstacles` say why a class cannot be trained."""
        with QSignalBlocker(self.table):
            self.table.clear()
            for name, boxes in self._workspace.class_counts().items():
                figures = train[name], test[name], boxes - train[name] - test[name]
                item = QTreeWidgetItem(self.table, [name, *(f"{figure:,}" for figure in figures)])
                item.setCheckState(0, _state(name not in self.unticked))
                item.setIcon(0, painting.swatch(self._workspace.class_colour(name)))
                item.setToolTip(0, tooltip(name))
                if name in obstacles:
                    item.setIcon(1, icon("alert-outline", "warning"))
                    item.setToolTip(1, tooltip(obstacles[name]))
                align_figures(item)
        self._tools.setVisible(self.table.topLevelItemCount() > _FEW_CLASSES)
        self.search.clear()

    def _items(self) -> Iterator[QTreeWidgetItem]:
        return filter(None, map(self.table.topLevelItem, range(self.table.topLevelItemCount())))

    def _tick(self, ticked: bool) -> None:
        with QSignalBlocker(self.table):
            for item in self._items():
                if not item.isHidden():
                    item.setCheckState(0, _state(ticked))
        self._take_ticks()

    def _take_ticks(self) -> None:
        self.unticked = {item.text(0) for item in self._items() if item.checkState(0) == _state(False)}
        self.changed.emit()

    def _narrow(self, text: str) -> None:
        for item in self._items():
            item.setHidden(text.strip().casefold() not in item.text(0).casefold())


def _state(ticked: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked
