"""Boxes per class as bars, commonest first: the long tail at a glance."""

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyledItemDelegate, QStyleOptionViewItem

from hdpm_app.state.wording import count
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.grid import Index
from hdpm_app.widgets.theme import colour, font

_ROW_HEIGHT = 24


class ClassBars(QListWidget):
    class_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[str, int] = {}
        self.current = ""
        self.setItemDelegate(_BarPainter(self))
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the toolbar's chooser serves the keyboard
        self.itemClicked.connect(lambda item: self.class_clicked.emit(item.text()))

    def show_counts(self, counts: dict[str, int], current: str) -> None:
        changed, self.counts, self.current = counts != self.counts, counts, current
        if changed:
            self.setMaximumHeight(_ROW_HEIGHT * len(counts) + 4)
            self.clear()
            for name, boxes in counts.items():
                QListWidgetItem(name, self).setToolTip(tooltip(f"{name}: {count(boxes, 'box', 'boxes')}"))
        self.viewport().update()


class _BarPainter(QStyledItemDelegate):
    def __init__(self, bars: ClassBars) -> None:
        super().__init__(bars)
        self._bars = bars

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        name, counts = index.data(), self._bars.counts
        current, area = name == self._bars.current, QRectF(option.rect)
        painter.save()
        painter.setRenderHints(painting.SMOOTH)
        if current:
            painting.draw_rounded(painter, area, 5, colour("tint"))
        names = QRectF(area.left() + 5, area.top(), 0.38 * area.width(), area.height())
        painting.draw_text(painter, names, name, font(12, bold=current))
        painting.draw_text(
            painter, area.adjusted(0, 0, -5, 0), f"{counts[name]:,}", font(11), "muted", painting.RIGHT
        )
        length = (area.right() - names.right() - 48) * counts[name] / max(1, *counts.values())
        bar = QRectF(names.right() + 3, area.center().y() - 5, max(length, 2), 10)
        painting.draw_rounded(painter, bar, 2, colour("accent" if current else "faint"))
        painter.restore()
