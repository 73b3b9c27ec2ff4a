"""Drawing that the grids, the canvases and the tree share."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QFontMetricsF,
    QIcon,
    QImage,
    QPainter,
    QPen,
    QPixmap,
    QPixmapCache,
    QTransform,
)

from hdpm_app.widgets.theme import DARK, colour, font, icon, is_dark

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter
SMOOTH = QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform

# Marks on photos are the same in both looks, since the photos are.
CHOSEN, OTHER = "#ffd23f", "#e8ecf5"
PROPOSED = "#ffffff"  # what a model would put in a label's place. Any hue would be near some class's
_INK = "#10131a"


class Badge(NamedTuple):
    text: str
    role: str  # a field of `Colours`


def draw_text(
    painter: QPainter,
    area: QRectF,
    text: str,
    face: QFont,
    role: str = "text",
    align: Qt.AlignmentFlag = LEFT,
    elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
) -> None:
    """One line, shortened to fit."""
    painter.setFont(face)
    painter.setPen(colour(role))
    line = QFontMetricsF(face).elidedText(text, elide, area.width())
    painter.drawText(area, align | Qt.TextFlag.TextSingleLine, line)


def draw_rounded(
    painter: QPainter, area: QRectF, radius: float, fill: QColor, pen: QPen | None = None
) -> None:
    painter.setPen(pen or QPen(Qt.PenStyle.NoPen))
    painter.setBrush(fill)
    painter.drawRoundedRect(area, radius, radius)


def shrunk(painter: QPainter, picture: QPixmap, width: float) -> QPixmap:
    """The picture at under twice the size at which it is drawn. Beyond that, a painter skips pixels."""
    pixels = max(1.0, width * painter.deviceTransform().m11())
    if (halvings := int(math.log2(picture.width() / pixels))) < 1:
        return picture
    key, result = f"{picture.cacheKey()}/{halvings}", QPixmap()
    if not QPixmapCache.find(key, result):
        result = picture.scaledToWidth(
            picture.width() >> halvings, Qt.TransformationMode.SmoothTransformation
        )
        QPixmapCache.insert(key, result)
    return result


def draw_picture(painter: QPainter, area: QRectF, picture: QPixmap | str | None) -> QRectF | None:
    """Fit a picture into `area` and say where it went; or show that it is still loading, or unreadable."""
    if not isinstance(picture, QPixmap):
        draw_rounded(painter, area, 5, colour("well"))
        if picture is not None:
            place = QRectF(area.center() - QPointF(12, 12), QSizeF(24, 24))
            icon("image-broken-variant").paint(painter, place.toRect())
        return None
    place = QRectF(QPointF(), QSizeF(picture.size()).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio))
    place.moveCenter(area.center())
    picture = shrunk(painter, picture, place.width())
    scale = place.width() / picture.width()
    brush = QBrush(picture)
    brush.setTransform(QTransform(scale, 0, 0, scale, place.left(), place.top()))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(brush)
    painter.drawRoundedRect(place, 4, 4)
    return place


def draw_cached(
    painter: QPainter, area: QRectF, key: object, draw: Callable[[QPainter, QRectF], None]
) -> None:
    """`draw` runs once for each `key`: drawing takes the GIL many times, which is slow during training."""
    ratio, drawn = painter.device().devicePixelRatio(), QPixmap()
    name = ascii((key, area.size(), ratio, is_dark()))
    if not QPixmapCache.find(name, drawn):
        drawn = QPixmap((area.size() * ratio).toSize())
        drawn.setDevicePixelRatio(ratio)
        drawn.fill(Qt.GlobalColor.transparent)
        with QPainter(drawn) as offscreen:
            offscreen.setRenderHints(SMOOTH)
            draw(offscreen, QRectF(QPointF(), area.size()))
        QPixmapCache.insert(name, drawn)
    painter.drawPixmap(area.topLeft(), drawn)


def picture_key(picture: QPixmap | str | None) -> object:
    return picture.cacheKey() if isinstance(picture, QPixmap) else picture


def tag_size(text: str, pixels: int = 11) -> QSizeF:
    return QSizeF(min(QFontMetricsF(font(pixels, bold=True)).horizontalAdvance(text), 320) + 11, pixels + 6)


def draw_tag(painter: QPainter, corner: QPointF, text: str, fill: str, pixels: int = 11) -> None:
    """Dark words on a bright ground, legible on any photo."""
    area, face = QRectF(corner, tag_size(text, pixels)), font(pixels, bold=True)
    draw_rounded(painter, area, 4, QColor(fill))
    painter.setFont(face)
    painter.setPen(QColor(_INK))
    painter.drawText(area, CENTRE, QFontMetricsF(face).elidedText(text, Qt.TextElideMode.ElideRight, 321))


@lru_cache(maxsize=1024)
def tag_image(text: str, fill: str, ratio: float) -> QImage:
    """`draw_tag`, kept: a playing video draws dozens in each frame. `ratio` is the screen's pixel ratio."""
    image = QImage((tag_size(text) * ratio).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(ratio)
    image.fill(0)
    with QPainter(image) as painter:
        painter.setRenderHints(SMOOTH)
        draw_tag(painter, QPointF(), text, fill)
    return image


def draw_key(painter: QPainter, area: QRectF, text: str, fill: str) -> None:
    draw_rounded(painter, area, 4, QColor(fill), QPen(QColor(0, 0, 0, 70), 1))
    painter.setFont(font(11, bold=True))
    painter.setPen(QColor(_INK))
    painter.drawText(area, CENTRE, text)


def swatch(fill: str) -> QIcon:
    """A patch of a class's colour, for a list."""
    patch = QPixmap(36, 36)
    patch.fill(Qt.GlobalColor.transparent)
    with QPainter(patch) as painter:
        painter.setRenderHints(SMOOTH)
        draw_rounded(painter, QRectF(2, 2, 32, 32), 8, QColor(fill), QPen(QColor(0, 0, 0, 70), 3))
    result = QIcon(patch)
    result.addPixmap(patch, QIcon.Mode.Selected)  # or Qt would tint it
    return result


def badge_size(badge: Badge) -> QSizeF:
    return tag_size(badge.text, pixels=10)


def draw_badge(painter: QPainter, corner: QPointF, badge: Badge) -> None:
    draw_tag(painter, corner, badge.text, getattr(DARK, badge.role), pixels=10)


def draw_outline(
    painter: QPainter, area: QRectF, ink: str, width: float = 2, *, dashed: bool = False
) -> None:
    draw_outlines(painter, [area], ink, width, dashed=dashed)


def draw_outlines(painter: QPainter, areas: list[QRectF], ink: str, width: float, *, dashed: bool) -> None:
    """Boxes with a dark rim, which shows on light, dark and busy photos alike."""
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(QPen(QColor(0, 0, 0, 170), width + min(width, 2)))
    painter.drawRects(areas)
    painter.setPen(QPen(QColor(ink), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine))
    painter.drawRects(areas)


def draw_proposed(painter: QPainter, area: QRectF, ink: str) -> None:
    """A box that is not a label yet: heavy corners, joined by dots."""
    arm = min(16.0, area.width() / 3, area.height() / 3)
    corners = [
        line
        for x, dx in ((area.left(), arm), (area.right(), -arm))
        for y, dy in ((area.top(), arm), (area.bottom(), -arm))
        for line in (QLineF(x, y, x + dx, y), QLineF(x, y, x, y + dy))
    ]
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for shade, extra in ((QColor(0, 0, 0, 160), 1.8), (QColor(ink), 0)):
        painter.setPen(QPen(shade, 1.8 + extra, Qt.PenStyle.SolidLine if extra else Qt.PenStyle.DotLine))
        painter.drawRect(area)
        painter.setPen(QPen(shade, 3.5 + extra))
        painter.drawLines(corners)
