"""The boxes of the image on show, as a list. A click selects one, however small or covered it is."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from hdpm_app.widgets import painting
from hdpm_app.widgets.canvas import BoxCanvas


class BoxList(QListWidget):
    def __init__(self, canvas: BoxCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._rows: list[tuple[str, str, str]] = []  # key, text and colour
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(12, 12))
        self.setStyleSheet("QListWidget::item { padding: 1px 2px; }")
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Tab in the image serves the keyboard
        self.clicked.connect(lambda index: self._select(self._rows[index.row()][0]))
        canvas.selection_changed.connect(self._refresh)

    def _select(self, key: str) -> None:
        self._canvas.select(key)
        self._canvas.keep_selected_in_view()
        self._canvas.setFocus()

    def _refresh(self) -> None:
        canvas = self._canvas
        rows = [
            (
                label.key,
                f"{canvas.caption(label)}   {label.box.width:.0f} × {label.box.height:.0f}",
                canvas.ink(label),
            )
            for label in canvas.boxes.values()
        ]
        if rows != self._rows:
            self._rows, scrolled = rows, self.verticalScrollBar().value()
            self.clear()
            for _, text, ink in rows:
                QListWidgetItem(painting.swatch(ink), text, self)
            self.doItemsLayout()
            self.verticalScrollBar().setValue(scrolled)
        self.setCurrentRow(list(canvas.boxes).index(canvas.selected.key) if canvas.selected else -1)
