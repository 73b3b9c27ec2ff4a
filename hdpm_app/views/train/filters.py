"""Pictures of what a node looks for."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QDialog, QWidget

from hdpm_app.state.pictures import to_image
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import column
from hdpm_app.widgets.theme import font

_HOG_TIP = "Each column is one component. Bright strokes are the edges that raise its score."
_PRETRAINED_TIP = (
    "Each column is one component: its best example, and below that, lit, what raises its score."
)


class FilterStrip(QWidget):
    """A column per component: its root above its parts, or an example above the evidence in it."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs: list[list[QPixmap]] = []
        self._excuse = ""
        self.pretrained = False

    def show_pairs(self, pairs: list[tuple[np.ndarray, np.ndarray]], excuse: str = "") -> None:
        self.pairs = [[QPixmap.fromImage(to_image(picture)) for picture in pair] for pair in pairs]
        self._excuse = excuse
        self.setToolTip(_PRETRAINED_TIP if self.pretrained else _HOG_TIP)
        self.update()

    def enlarge(self) -> None:
        dialog, large = QDialog(self), FilterStrip()
        large.pairs, large.pretrained = self.pairs, self.pretrained
        dialog.setWindowTitle("Filters")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setLayout(column(large, margin=12))
        dialog.resize(min(1100, 200 + 360 * len(self.pairs)), 600)
        dialog.open()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(painting.SMOOTH)
            if not self.pairs:
                painting.draw_picture(painter, QRectF(self.rect()), None)
                painting.draw_text(
                    painter, QRectF(self.rect()), self._excuse, font(12), "muted", painting.CENTRE
                )
                return
            names, height = 64, self.height() / 2
            width = (self.width() - names) / len(self.pairs)
            for line, name in enumerate(("Example", "Evidence") if self.pretrained else ("Root", "Parts")):
                painting.draw_text(painter, QRectF(0, line * height, names, height), name, font(12), "muted")
                for place, pair in enumerate(self.pairs):
                    area = QRectF(names + place * width, line * height, width, height)
                    painting.draw_picture(painter, area.adjusted(2, 2, -2, -2), pair[line])
