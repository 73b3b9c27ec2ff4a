"""How many of each class were found, in the image or video on show and in all."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidgetItem

from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.tables import FigureTable, align_figures


class ClassCounts(FigureTable):
    def __init__(self, class_colour: Callable[[str], str]) -> None:
        super().__init__("Detections of each class", ["Class", "", "All"])
        self._class_colour = class_colour
        self._shown: object = None
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_counts(
        self, here: Mapping[str, int], in_all: Mapping[str, int], kind: str, *, alone: bool
    ) -> None:
        """`here` is of one `kind` of source, which may be `alone` on the page."""
        if (shown := (here, in_all, kind, alone, list(map(self._class_colour, in_all)))) == self._shown:
            return
        self._shown = shown
        self.headerItem().setText(1, kind)
        self.setColumnHidden(2, alone)
        if self.topLevelItemCount() != len(in_all):
            self.clear()
        for row, (name, number) in enumerate(in_all.items()):
            item = self.topLevelItem(row) or QTreeWidgetItem(self)
            item.setData(0, Qt.ItemDataRole.DecorationRole, QColor(self._class_colour(name)))
            item.setText(0, name)
            item.setToolTip(0, tooltip(name))
            item.setText(1, f"{here[name]:,}" if name in here else "–")
            item.setText(2, f"{number:,}")
            align_figures(item)
