"""Tables whose first column is a name, and whose others are figures."""

from collections.abc import Sequence

from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from hdpm_app.widgets import painting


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
        rows = min(self.topLevelItemCount(), most + 0.5)  # half a row shows that there are more
        self.setFixedHeight(round(self.header().sizeHint().height() + rows * self.sizeHintForRow(0)) + 4)


def align_figures(item: QTreeWidgetItem) -> None:
    for place in range(1, item.columnCount()):
        item.setTextAlignment(place, painting.RIGHT)
