"""Fills a rectangle with as many of a node's examples as can be made out."""

import math
from collections.abc import Sequence
from statistics import median

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QPainter, QPixmap

from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets import painting
from hdpm_core.model.tree import Sample

_CELL = 46  # pixels: the side of a square with a cell's area, unless the examples are few
MOST_CELLS = 160  # each costs the decoding of an image
_LONGEST = 2.5  # a cell's long side over its short one
_MOST_TRIMMED = 1.5  # a picture may be this many times as long as the cell that trims it


def cells(area: QRectF, count: int, aspect: float) -> list[QRectF]:
    """At most `count` in full rows, of about this width over height."""
    wanted = min(count, max(1, area.width() * area.height() / _CELL**2))
    most = min(count, MOST_CELLS, math.ceil(2 * wanted))

    def badness(shape: tuple[int, int]) -> float:
        columns, rows = shape
        distortion = abs(math.log(area.width() * rows / (area.height() * columns * aspect)))
        return 2 * distortion + abs(math.log(wanted / (columns * rows)))

    shapes = ((columns, rows) for columns in range(1, most + 1) for rows in range(1, most // columns + 1))
    columns, rows = min(shapes, key=badness)
    width, height = area.width() / columns, area.height() / rows
    return [
        QRectF(area.left() + column * width, area.top() + row * height, width, height)
        for row in range(rows)
        for column in range(columns)
    ]


def draw_mosaic(painter: QPainter, area: QRectF, samples: Sequence[Sample], pictures: Pictures) -> None:
    """Of the first samples."""
    if not samples or min(area.width(), area.height()) < 4:
        return
    aspect = median(sample.box.width / max(sample.box.height, 1) for sample in samples[:MOST_CELLS])
    whole = QRectF(0, 0, area.width(), area.height())
    places = cells(whole, len(samples), min(max(aspect, 1 / _LONGEST), _LONGEST))
    # The last to be asked for is decoded first.
    shown = [pictures.get(Picture.of(sample)) for sample in reversed(samples[: len(places)])][::-1]

    def draw(offscreen: QPainter, _: QRectF) -> None:
        for place, picture in zip(places, shown, strict=True):
            _draw_cell(offscreen, place.adjusted(0.5, 0.5, -0.5, -0.5), picture)

    painting.draw_cached(painter, area, (places[0], *map(painting.picture_key, shown)), draw)


def _draw_cell(painter: QPainter, cell: QRectF, picture: QPixmap | str | None) -> None:
    place = QRectF(cell)
    if isinstance(picture, QPixmap):
        painting.draw_picture(painter, cell, None)
        covering = QSizeF(picture.size()).scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatioByExpanding)
        excess = max(covering.width() / cell.width(), covering.height() / cell.height())
        place.setSize(covering * min(1, _MOST_TRIMMED / excess))
        place.moveCenter(cell.center())
    painter.setClipRect(cell)
    painting.draw_picture(painter, place, picture)
    painter.setClipping(False)
