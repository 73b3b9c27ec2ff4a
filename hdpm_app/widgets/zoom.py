"""A surface that zooms with the wheel and pans by dragging."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from hdpm_app.widgets import painting
from hdpm_app.widgets.theme import colour

ZOOM_STEP = 1.25
_MARGIN = 12
_KEPT_IN_VIEW = 60


class ZoomView(QWidget):
    """Shows content of size `extent`. It keeps the content fitted until the user zooms or pans."""

    largest_fit = 4.0
    largest_scale = 40.0

    def __init__(self) -> None:
        super().__init__()
        self.extent = QSizeF(1, 1)
        self.scale = 1.0
        self.origin = QPointF()
        self.fitted = True
        self._grip: QPointF | None = None
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(240, 140)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def paint_content(self, painter: QPainter) -> None:
        raise NotImplementedError

    def to_view(self, point: QPointF) -> QPointF:
        return self.origin + point * self.scale

    def to_content(self, point: QPointF) -> QPointF:
        return (point - self.origin) / self.scale

    def fitting_scale(self) -> float:
        across = (self.width() - 2 * _MARGIN) / self.extent.width()
        return min(across, (self.height() - 2 * _MARGIN) / self.extent.height(), self.largest_fit)

    def fit(self) -> None:
        self.look_at(QRectF(QPointF(), self.extent).center(), self.fitting_scale())
        self.fitted = True

    def look_at(self, point: QPointF, scale: float) -> None:
        self.scale = scale
        self._place(QRectF(self.rect()).center() - point * self.scale)

    def zoom(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        anchor = self.to_content(about)
        self.scale = min(max(self.scale * factor, self.fitting_scale() / 2), self.largest_scale)
        self._place(about - anchor * self.scale)

    def _place(self, origin: QPointF) -> None:
        size = self.extent * self.scale
        self.origin = QPointF(
            min(max(origin.x(), _KEPT_IN_VIEW - size.width()), self.width() - _KEPT_IN_VIEW),
            min(max(origin.y(), _KEPT_IN_VIEW - size.height()), self.height() - _KEPT_IN_VIEW),
        )
        self.fitted = False
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(painting.SMOOTH)
            painting.draw_rounded(painter, QRectF(self.rect()), 8, colour("well"))
            self.paint_content(painter)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.fitted:
            self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.buttons() == Qt.MouseButton.NoButton:
            self.zoom(ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = event.position() - self.origin

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grip is None or event.buttons() == Qt.MouseButton.NoButton:
            return
        origin = event.position() - self._grip
        if not self.fitted or (origin - self.origin).manhattanLength() > 4:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self._place(origin)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._grip = None
        self.unsetCursor()
