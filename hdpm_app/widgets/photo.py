"""One image, zoomable, for other widgets to draw over in the image's own pixels."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import product

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, QSizeF, Qt
from PySide6.QtGui import QHideEvent, QPainter, QPixmap, QResizeEvent, QTransform

from hdpm_app.state.pictures import Picture, Pictures, to_image
from hdpm_app.widgets import painting
from hdpm_app.widgets.theme import colour
from hdpm_app.widgets.zoom import ZoomView
from hdpm_core.data.boxes import Box
from hdpm_core.ops.boxes import box_ioa

_CLOSE_UP_SHARE = 0.55  # of the view, so that the object's surroundings show too
_CLOSEST = 8.0
_RIM = 24  # left beyond the image's edge in a close-up, for a box's tag and handles
_HIDDEN_SHARE = 0.25  # of a box, from which a tag hides its object


class PhotoView(ZoomView):
    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self._pictures = pictures
        self._picture: Picture | None = None
        self._size: QSizeF | None = None
        self._loaded: QPixmap | str | None = None
        self._pyramid: Future[list[np.ndarray]] | None = None  # once the view is closer than the pixmap
        self._close_up: tuple[Box, float, QPointF] | None = None  # with the scale and origin that show it
        self._tags: list[QRectF] = []  # drawn so far in this painting
        self._objects = np.empty((0, 4))  # their boxes
        pictures.arrived.connect(self._collect)

    @property
    def ready(self) -> bool:
        """Whether the image is on screen. Until then nothing is drawn over it."""
        return isinstance(self._loaded, QPixmap)

    def show_picture(self, picture: Picture | None, size: QSizeF | None = None) -> None:
        """`size` is that of the file, which may be larger than the picture shown."""
        if (picture, size) != (self._picture, self._size):
            self._picture, self._size, self._loaded = picture, size, None
            self._close_up = None
            self._drop_pyramid()
            self._collect()
        self.update()

    def show_pixmap(self, pixmap: QPixmap | None) -> None:
        """A picture with no file, such as a frame. The zoom stays while the size does."""
        self._picture, self._loaded = None, pixmap
        self._drop_pyramid()
        if pixmap is not None and QSizeF(pixmap.size()) != self.extent:
            self.extent = QSizeF(pixmap.size())
            self.fit()
        self.update()

    def area_of(self, box: Box) -> QRectF:
        scale, x, y = self.scale, self.origin.x(), self.origin.y()
        return QRectF(x + scale * box.x0, y + scale * box.y0, scale * box.width, scale * box.height)

    @property
    def close_up(self) -> Box | None:
        """The box that was zoomed to, until the view is moved."""
        shown = self._close_up
        return shown[0] if shown and shown[1:] == (self.scale, self.origin) else None

    def zoom_to(self, box: Box, largest_scale: float = _CLOSEST) -> None:
        """It may be asked for before the picture has loaded."""
        scale = _CLOSE_UP_SHARE * min(self.width() / max(box.width, 1), self.height() / max(box.height, 1))
        if self.ready and scale <= self.fitting_scale():
            self.fit()
        else:
            self.look_at(QPointF(box.x0 + box.x1, box.y0 + box.y1) / 2, min(scale, largest_scale))
            if self.ready:
                self._fill_view()
        self._close_up = box, self.scale, self.origin

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (box := self.close_up) is not None:
            self.zoom_to(box)
        else:
            super().resizeEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._drop_pyramid()

    def draw_caption(self, painter: QPainter, box: Box, text: str, ink: str, *, needed: bool = True) -> None:
        """Words at a corner of a box, inside the view. They are left out if earlier ones took each corner.

        A corner where they would hide an object, such as a person's helmet, is only for `needed` words.
        """
        area = self.area_of(box)
        if not area.intersects(QRectF(self.rect())):
            return
        image = painting.tag_image(text, ink, self.devicePixelRatioF())
        size, place = image.deviceIndependentSize(), None
        width, height = size.width(), size.height()
        tops = area.top() - height - 3, area.top() + 2, area.bottom() - height - 2, area.bottom() + 3
        for y, x in product(tops, (area.left() - 1, area.right() + 1 - width)):
            left, top = min(x, self.width() - width), min(y, self.height() - height)
            tag = QRectF(max(round(left), 0), max(round(top), 0), width, height)
            if any(map(tag.intersects, self._tags)):
                continue
            if not self._hides_an_object(tag):
                place = tag
                break
            if needed:
                place = place or tag
        if place is not None:
            self._tags.append(place)
            painter.drawImage(place.topLeft(), image)

    def keep_clear(self, boxes: Sequence[Box] | np.ndarray) -> None:
        """Name the objects that the captions of this painting should not hide."""
        self._objects = np.reshape(boxes, (-1, 4))

    def _hides_an_object(self, tag: QRectF) -> bool:
        covered = (*self.to_content(tag.topLeft()).toTuple(), *self.to_content(tag.bottomRight()).toTuple())
        return bool((box_ioa(self._objects, np.array([covered])) > _HIDDEN_SHARE).any())

    def paint_overlay(self, painter: QPainter) -> None:
        raise NotImplementedError

    def paint_content(self, painter: QPainter) -> None:
        if isinstance(self._loaded, QPixmap):
            place = QRectF(self.origin, self.extent * self.scale)
            if levels := self._levels(self._loaded, place.width() * self.devicePixelRatioF()):
                self._draw_visible(painter, levels, place)
            else:
                picture = painting.shrunk(painter, self._loaded, place.width())
                painter.drawPixmap(place, picture, QRectF(picture.rect()))
            self._tags.clear()
            self.paint_overlay(painter)
        elif self._picture is not None:
            painter.setPen(colour("muted"))
            area = self.rect().adjusted(24, 0, -24, 0)
            painter.drawText(area, painting.CENTRE | Qt.TextFlag.TextWordWrap, self._loaded or "Loading…")

    def _levels(self, pixmap: QPixmap, width: float) -> list[np.ndarray]:
        """Those that are sharper than the pixmap, if a picture drawn so wide needs them and they are read."""
        picture = self._picture
        if picture is None or picture != Picture.large(picture.path, picture.upright):
            return []
        if min(width, self.extent.width()) <= pixmap.width():
            return []
        self._pyramid = self._pyramid or self._pictures.pyramid(picture)
        return self._pyramid.result() if self._pyramid.done() and not self._pyramid.exception() else []

    def _draw_visible(self, painter: QPainter, levels: list[np.ndarray], place: QRectF) -> None:
        """From the smallest level that is as sharp as the screen, so the work follows the view's size."""
        halvings = int(math.log2(levels[0].shape[1] / place.width() / self.devicePixelRatioF()))
        level = levels[min(max(halvings, 0), len(levels) - 1)]
        to_view = QTransform.fromTranslate(place.x(), place.y())
        to_view.scale(place.width() / level.shape[1], place.height() / level.shape[0])
        seen = to_view.inverted()[0].mapRect(QRectF(self.rect())).toAlignedRect().adjusted(-1, -1, 1, 1)
        if not (seen := seen & QRect(0, 0, level.shape[1], level.shape[0])).isEmpty():
            pixels = level[seen.top() : seen.bottom() + 1, seen.left() : seen.right() + 1]
            painter.drawImage(to_view.mapRect(QRectF(seen)), to_image(pixels))

    def _drop_pyramid(self) -> None:
        """It may hold gigabytes."""
        if self._pyramid is not None:
            self._pyramid.cancel()
        self._pyramid = None

    def _fill_view(self) -> None:
        """Slide the image over any empty room, such as beside a box at its edge."""
        size = self.extent * self.scale
        self.origin = QPointF(
            _covering(self.origin.x(), size.width(), self.width()),
            _covering(self.origin.y(), size.height(), self.height()),
        )

    def _collect(self) -> None:
        if self._pyramid is not None:
            self.update()
        if self._picture is None or self._loaded is not None:
            return
        self._loaded = self._pictures.get(self._picture)
        if isinstance(self._loaded, QPixmap):
            self.extent = self._size or QSizeF(self._loaded.size())
            close_up = self.close_up
            self.fit()
            if close_up is not None:
                self.zoom_to(close_up)
        self.update()


def _covering(start: float, length: float, room: float) -> float:
    if length + 2 * _RIM <= room:
        return (room - length) / 2
    return min(max(start, room - _RIM - length), _RIM)
