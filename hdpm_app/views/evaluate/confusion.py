"""The confusion matrix, whose cells open their examples."""

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from hdpm_app.views.evaluate.snapshot import Selection, Snapshot
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import column, label, tooltip
from hdpm_app.widgets.grid import Index
from hdpm_app.widgets.theme import colour, font
from hdpm_core.evaluation.diagnosis import Examples

Role = Qt.ItemDataRole
_ROOT = QModelIndex()
_WIDTH_FOR_NAMES = 60  # of a column; narrower ones are numbered


class ConfusionMatrix(QWidget):
    picked = Signal(object)  # a `Selection`

    def __init__(self) -> None:
        super().__init__()
        self.cells, self.table = _Cells(self), QTableView()
        self.table.setModel(self.cells)
        self.table.setAccessibleName("Confusion matrix")
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setTabKeyNavigation(False)
        self.table.setCornerButtonEnabled(False)
        self.table.setFont(font(12))
        for header, least in ((self.table.horizontalHeader(), 27), (self.table.verticalHeader(), 17)):
            header.setFont(font(12))
            header.setMinimumSectionSize(least)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            header.setSectionsClickable(False)
            header.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.table.verticalHeader().setMaximumWidth(130)
        for signal in (self.table.clicked, self.table.activated):
            signal.connect(self._pick)
        words = "Rows are what is labelled, and columns what is detected. Click a cell."
        self.setLayout(column(label(words, "muted", wrap=True), self.table, spacing=4, grow=self.table))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        current = self.table.currentIndex()
        self.cells.beginResetModel()
        self.cells.names, self.cells.counts = snapshot.diagnosis.class_names, snapshot.diagnosis.confusion
        self.cells.endResetModel()
        self.table.setCurrentIndex(self.cells.index(current.row(), current.column()))
        self._name_columns()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._name_columns()

    def _name_columns(self) -> None:
        size = len(self.cells.counts)
        self.cells.numbered = self.width() - 100 < _WIDTH_FOR_NAMES * size
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        if self.cells.numbered:
            header.setSectionResizeMode(size - 1, QHeaderView.ResizeMode.ResizeToContents)
        for way in (Qt.Orientation.Horizontal, Qt.Orientation.Vertical):
            self.cells.headerDataChanged.emit(way, 0, size - 1)

    def _pick(self, index: QModelIndex) -> None:
        names, place = self.cells.names, (index.row(), index.column())

        def pick(snapshot: Snapshot) -> Examples:
            same = snapshot.diagnosis.class_names == names
            return snapshot.diagnosis.cell(*place) if same else Examples(0, [])

        self.picked.emit(Selection(self.cells.title(*place), pick))


class _Cells(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.names: tuple[str, ...] = ()
        self.counts = np.zeros((1, 1), int)
        self.numbered = False

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.counts)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return self.rowCount(parent)

    def title(self, labelled: int, detected: int) -> str:
        names = self.names
        if labelled == len(names):
            return f"False positives of {names[detected]}" if detected < len(names) else "Nothing"
        if detected == len(names):
            return f"Missed {names[labelled]}"
        return (
            f"Found {names[labelled]}"
            if labelled == detected
            else f"{names[labelled]} taken for {names[detected]}"
        )

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> object:
        across, last = orientation == Qt.Orientation.Horizontal, section >= len(self.names)
        name = ("Missed" if across else "Background") if last else self.names[section]
        if role == Role.ToolTipRole:
            return tooltip(name)
        if role != Role.DisplayRole:
            return None
        if last or not self.numbered:
            return name
        return f"{section + 1}" + f"  {name}" * (not across)

    def data(self, index: Index, role: int = Role.DisplayRole) -> object:
        labelled, detected = index.row(), index.column()
        number = int(self.counts[labelled, detected])
        if role == Role.ToolTipRole:
            return tooltip(f"{self.title(labelled, detected)}: {number:,}")
        if role == Role.TextAlignmentRole:
            return painting.CENTRE
        if role == Role.DisplayRole and number:
            return f"{number:,}"
        if role == Role.BackgroundRole and number:
            # By the share of the class's objects or detections, so that a rare class shows as well.
            among = self.counts[:, detected] if labelled == len(self.names) else self.counts[labelled]
            shade = colour("good" if labelled == detected else "bad")
            shade.setAlphaF(0.08 + 0.4 * number / among.sum())
            return shade
        return None
