"""A lane for each class: its count on the frame in view, and its counts over the whole video."""

from collections.abc import Callable, Mapping

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from hdpm_app.state.frame_search import COLUMNS, UNSEARCHED
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.theme import colour, font, is_dark

_LOWEST_LANE, _HIGHEST_LANE, _WORDS_HEIGHT, _GAP = 44, 130, 20, 6


class TimelineView(QWidget):
    dragged = Signal(float)  # to this share of the duration

    def __init__(self, class_colour: Callable[[str], str]) -> None:
        super().__init__()
        self._class_colour = class_colour
        self.over_time: Mapping[str, np.ndarray] = {}
        self.now: Mapping[str, int] = {}
        self._playhead: float | None = None
        self.setMinimumWidth(200)
        self.setAccessibleName("Counts for each class over time")
        self.setToolTip(
            tooltip(
                "The most objects of each class in one frame. Gaps have not been searched. Click to go there."
            )
        )

    def show_counts(
        self, over_time: Mapping[str, np.ndarray], now: Mapping[str, int], playhead: float | None
    ) -> None:
        """`over_time` is as `Timeline.counts` gives it, and `playhead` is a share of the duration."""
        self.over_time, self.now, self._playhead = over_time, now, playhead
        self.setAccessibleDescription(", ".join(f"{name} {number}" for name, number in now.items()))
        self.setMinimumHeight(_LOWEST_LANE * len(over_time))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        height = min(self.height() // max(len(self.over_time), 1), _HIGHEST_LANE)
        with QPainter(self) as painter:
            for place, name in enumerate(self.over_time):
                lane = QRectF(0, place * height, self.width(), height - _GAP)
                if lane.intersects(QRectF(event.rect())):
                    ink = QColor(self._class_colour(name)).darker(100 if is_dark() else 112)
                    self._draw_chart(
                        painter, self.over_time[name], lane.adjusted(0, _WORDS_HEIGHT, 0, 0), ink
                    )
                    self._draw_words(painter, name, lane.top(), ink)

    def _draw_chart(self, painter: QPainter, counts: np.ndarray, chart: QRectF, ink: QColor) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        peak, step, ground = counts.max(), chart.width() / COLUMNS, colour("well")
        starts = np.flatnonzero(np.diff(counts, prepend=UNSEARCHED - 1)).tolist()
        for start, end in zip(starts, [*starts[1:], COLUMNS], strict=True):
            if counts[start] != UNSEARCHED:
                area = QRectF(start * step, chart.top(), (end - start) * step, chart.height())
                painter.fillRect(area, ground)
                if counts[start]:
                    area.setTop(chart.bottom() - max(chart.height() * counts[start] / peak, 2))
                    painter.fillRect(area, ink)
        painter.setPen(colour("outline"))
        painter.drawLine(QLineF(chart.bottomLeft(), chart.bottomRight()))
        if self._playhead is not None:
            x = max(self._playhead * chart.width(), 1)
            painter.setPen(QPen(colour("text"), 2))
            painter.drawLine(QLineF(x, chart.top(), x, chart.bottom()))

    def _draw_words(self, painter: QPainter, name: str, top: float, ink: QColor) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painting.draw_rounded(painter, QRectF(0, top + _WORDS_HEIGHT / 2 - 5, 10, 10), 3, ink)
        line = QRectF(16, top, self.width() - 16, _WORDS_HEIGHT)
        painting.draw_text(painter, line.adjusted(0, 0, -130, 0), name, font(12, bold=True))
        now, peak = self.now.get(name, "–"), max(self.over_time[name].max(), 0)
        painting.draw_text(
            painter, line.adjusted(0, 0, -68, 0), f"{now} now", font(12, bold=True), align=painting.RIGHT
        )
        painting.draw_text(painter, line, f"peak {peak}", font(12), "muted", painting.RIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.dragged.emit(min(max(event.position().x() / self.width(), 0.0), 1.0))
