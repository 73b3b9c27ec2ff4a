"""One image, zoomable, for other widgets to draw over in the image's own pixels."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QPainter, QPixmap

from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets import painting
from hdpm_app.widgets.theme import colour
from hdpm_app.widgets.zoom import ZoomView
from hdpm_core.data.boxes import Box


class PhotoView(ZoomView):
    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._pictures = pictures
        self._picture: Picture | None = None
        self._size: QSizeF | None = None
        self._loaded: QPixmap | str | None = None
        pictures.arrived.connect(self._collect)

    @property
    def ready(self) -> bool:
        """Whether the image is on screen. Until then nothing is drawn over it."""
        return isinstance(self._loaded, QPixmap)

    def show_picture(self, picture: Picture | None, size: QSizeF | None = None) -> None:
        """`size` is that of the file, which may be larger than the picture shown."""
        if (picture, size) != (self._picture, self._size):
            self._picture, self._size, self._loaded = picture, size, None
            self._collect()
        self.update()

    def area_of(self, box: Box) -> QRectF:
        return QRectF(self.to_view(QPointF(box.x0, box.y0)), self.to_view(QPointF(box.x1, box.y1)))

    def draw_caption(self, painter: QPainter, box: Box, text: str, ink: str) -> None:
        """Words at a box's upper edge, kept inside the view."""
        area, size = self.area_of(box), painting.tag_size(text)
        if area.intersects(QRectF(self.rect())):
            left = max(0.0, min(area.left() - 1, self.width() - size.width()))
            painting.draw_tag(painter, QPointF(left, max(0.0, area.top() - size.height() - 3)), text, ink)

    def paint_overlay(self, painter: QPainter) -> None:
        raise NotImplementedError

    def paint_content(self, painter: QPainter) -> None:
        if isinstance(self._loaded, QPixmap):
            place = QRectF(self.origin, self.extent * self.scale)
            picture = painting.shrunk(painter, self._loaded, place.width())
            painter.drawPixmap(place, picture, QRectF(picture.rect()))
            self.paint_overlay(painter)
        elif self._picture is not None:
            painter.setPen(colour("muted"))
            area = self.rect().adjusted(24, 0, -24, 0)
            painter.drawText(area, painting.CENTRE | Qt.TextFlag.TextWordWrap, self._loaded or "Loading…")

    def _collect(self) -> None:
        if self._picture is None or self._loaded is not None:
            return
        self._loaded = self._pictures.get(self._picture)
        if isinstance(self._loaded, QPixmap):
            self.extent = self._size or QSizeF(self._loaded.size())
            self.fit()
        self.update()
