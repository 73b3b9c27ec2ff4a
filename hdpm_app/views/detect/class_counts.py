"""How many of each class were found, in the image on show and in all."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip

_MOST_ROWS = 5.5  # in view; half a row shows that there are more


class ClassCounts(QTreeWidget):
    def __init__(self, class_colour: Callable[[str], str]) -> None:
        super().__init__()
        self._class_colour = class_colour
        self.setAccessibleName("Detections of each class")
        self.setRootIsDecorated(False)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setHeaderLabels(["Class", "This image", "All"])
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for place in (1, 2):
            self.headerItem().setTextAlignment(place, painting.RIGHT)

    def show_counts(self, here: Mapping[str, int], in_all: Mapping[str, int]) -> None:
        if self.topLevelItemCount() != len(in_all):
            self.clear()
        for row, (name, number) in enumerate(in_all.items()):
            item = self.topLevelItem(row) or QTreeWidgetItem(self)
            item.setData(0, Qt.ItemDataRole.DecorationRole, QColor(self._class_colour(name)))
            item.setText(0, name)
            item.setToolTip(0, tooltip(name))
            for place, text in ((1, str(here.get(name, "–"))), (2, f"{number:,}")):
                item.setText(place, text)
                item.setTextAlignment(place, painting.RIGHT)
        rows = self.sizeHintForRow(0) * min(len(in_all), _MOST_ROWS)
        self.setFixedHeight(round(rows) + self.header().sizeHint().height() + 2 * self.frameWidth())
