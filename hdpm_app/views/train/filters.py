"""Pictures of what a node looks for."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QDialog, QWidget

from hdpm_app.state.pictures import to_image
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import button, column, label, row
from hdpm_app.widgets.theme import font

_HOG = ("Root", "Parts"), "Bright strokes are the edges that raise the score."
_PRETRAINED = ("Example", "Evidence"), "A good example, and the same lit where it raises the score."
_NAME_WIDTH, _NAME_HEIGHT = 64, 18


class FilterStrip(QWidget):
    """A pair of pictures for each component: its root and its parts, or an example and the evidence in it."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs: list[list[QPixmap]] = []
        self._excuse = ""
        self.pretrained = False

    def show_pairs(self, pairs: list[tuple[np.ndarray, np.ndarray]], excuse: str = "") -> None:
        self.pairs = [[QPixmap.fromImage(to_image(picture)) for picture in pair] for pair in pairs]
        self._excuse = excuse
        self.setToolTip(self._meaning())
        self.update()

    def enlarge(self) -> None:
        dialog, large = QDialog(self), FilterStrip()
        large.pairs, large.pretrained = self.pairs, self.pretrained
        dialog.setWindowTitle("What it looks for")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        meaning = label(self._meaning(), "muted", wrap=True)
        below = row(meaning, button("Close", "close", "", dialog.reject), grow=meaning)
        dialog.setLayout(column(large, below, spacing=12, margin=18, grow=large))
        dialog.resize(min(1100, 500 + 260 * len(self.pairs)), 600 if self.pairs[1:] else 460)
        dialog.open()

    def _meaning(self) -> str:
        _, meaning = _PRETRAINED if self.pretrained else _HOG
        return meaning + " Each column is one component of the detector." * (len(self.pairs) > 1)

    def paintEvent(self, event: QPaintEvent) -> None:
        names, _ = _PRETRAINED if self.pretrained else _HOG
        with QPainter(self) as painter:
            painter.setRenderHints(painting.SMOOTH)
            if len(self.pairs) > 1:
                self._paint_columns(painter, names)
            elif self.pairs:
                self._paint_side_by_side(painter, names)
            else:
                area = QRectF(self.rect())
                painting.draw_picture(painter, area, None)
                painting.draw_text(painter, area, self._excuse, font(12), "muted", painting.CENTRE)

    def _paint_columns(self, painter: QPainter, names: tuple[str, str]) -> None:
        width, height = (self.width() - _NAME_WIDTH) / len(self.pairs), self.height() / 2
        for line, name in enumerate(names):
            painting.draw_text(
                painter, QRectF(0, line * height, _NAME_WIDTH, height), name, font(12), "muted"
            )
            for place, pair in enumerate(self.pairs):
                area = QRectF(_NAME_WIDTH + place * width, line * height, width, height)
                painting.draw_picture(painter, area.adjusted(2, 2, -2, -2), pair[line])

    def _paint_side_by_side(self, painter: QPainter, names: tuple[str, str]) -> None:
        width, height = self.width() / 2, self.height() - _NAME_HEIGHT
        for place, (name, picture) in enumerate(zip(names, self.pairs[0], strict=True)):
            area = QRectF(place * width + 2, 0, width - 4, height)
            drawn = painting.draw_picture(painter, area, picture) or area
            below = QRectF(area.left(), drawn.bottom(), area.width(), _NAME_HEIGHT)
            painting.draw_text(painter, below, name, font(12), "muted", painting.CENTRE)
