"""Tables: short ones of a name and its figures, and long ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTableView, QTreeWidget, QTreeWidgetItem

from hdpm_app.widgets import painting
from hdpm_app.widgets.grid import Index

Cell = Callable[[int, int, int], Any]  # from a row, a column and one of Qt's roles
_TOP = QModelIndex()


class FigureTable(QTreeWidget):
    def __init__(self, name: str, headings: Sequence[str]) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setAccessibleName(name)
        self.setHeaderLabels(headings)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        align_figures(self.headerItem())

    def fit_rows(self, most: int) -> None:
        count = self.topLevelItemCount()
        rows = count if count <= most + 1 else most + 0.5  # half a row shows that there are more
        self.setFixedHeight(round(self.header().sizeHint().height() + rows * self.sizeHintForRow(0)) + 4)


def align_figures(item: QTreeWidgetItem) -> None:
    for place in range(1, item.columnCount()):
        item.setTextAlignment(place, painting.RIGHT)


class LongTable(QTableView):
    """Asks only for the cells on screen, so it may have any number of rows."""

    chosen = Signal(int)  # a row, by the user

    def __init__(self, name: str, cell: Cell, row_height: int) -> None:
        super().__init__()
        self._cells, self._marking = _Cells(self, cell), False
        self.setModel(self._cells)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().setHighlightSections(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(row_height)
        self.selectionModel().currentRowChanged.connect(self._announce)
        self.clicked.connect(self._announce)

    def set_headings(self, headings: Sequence[str], widths: Mapping[int, int]) -> None:
        """A column that has no width is as wide as its heading."""
        if headings != self._cells.headings:
            self._cells.beginResetModel()
            self._cells.headings = headings
            self._cells.endResetModel()
            for place, heading in enumerate(headings):
                self.setColumnWidth(
                    place, widths.get(place, self.fontMetrics().horizontalAdvance(heading) + 30)
                )

    def set_row_count(self, count: int) -> None:
        """Rows come and go at the end, since a reset would lose the columns' widths."""
        cells, self._marking = self._cells, True
        if count > cells.rows:
            cells.beginInsertRows(_TOP, cells.rows, count - 1)
            cells.rows = count
            cells.endInsertRows()
        elif count < cells.rows:
            cells.beginRemoveRows(_TOP, count, cells.rows - 1)
            cells.rows = count
            cells.endRemoveRows()
        self._marking = False
        self.viewport().update()

    def mark(self, row: int, *, scroll: bool) -> None:
        """Make a row current, without `chosen`."""
        bars = [self.horizontalScrollBar(), *[self.verticalScrollBar()] * (not scroll)]
        places, self._marking = [bar.value() for bar in bars], True
        selection, flag = self.selectionModel(), self.selectionModel().SelectionFlag
        selection.setCurrentIndex(self._cells.index(row, 0), flag.ClearAndSelect | flag.Rows)
        if scroll:
            self.scrollTo(self.currentIndex())
        self._marking = False
        for bar, place in zip(bars, places, strict=True):
            bar.setValue(place)

    def _announce(self, index: QModelIndex) -> None:
        if index.isValid() and not self._marking:
            self.chosen.emit(index.row())


class _Cells(QAbstractTableModel):
    def __init__(self, parent: LongTable, cell: Cell) -> None:
        super().__init__(parent)
        self._cell, self.rows = cell, 0
        self.headings: Sequence[str] = ()

    def rowCount(self, parent: Index = _TOP) -> int:
        return self.rows

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(self.headings)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self._cell(index.row(), index.column(), role)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_heading = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.headings[section] if is_heading else None
