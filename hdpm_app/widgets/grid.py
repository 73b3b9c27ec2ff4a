"""A grid that describes and loads only the thumbnails on screen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, zip_longest
from typing import NamedTuple

from PySide6.QtCore import (
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QPointF,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QHelpEvent, QPainter, QPen, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QToolTip

from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import tooltip
from hdpm_app.widgets.painting import Badge
from hdpm_app.widgets.theme import colour, font
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import crop_frame
from hdpm_core.data.labels import clipped

Index = QModelIndex | QPersistentModelIndex
_CAPTION_HEIGHT = 18
_BADGE_GAP = 2
_SCROLL_BAR_ROOM = 12
_SURROUNDINGS = 0.18  # of the longer side, each way
_FADED = 0.4
_GROWTH = (2.0, 1.75, 1.5, 1.25, 1.0)
_STATES_SHOWN = QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver


@dataclass(frozen=True)
class Thumbnail:
    picture: Picture
    tip: str
    badges: Sequence[Badge] = ()
    boxes: Sequence[Box] = ()  # to outline, in the pixels of an image that is `image_width` wide
    image_width: int = 1
    proposed: Sequence[Box] = ()  # in the same pixels
    pen: float = 1.2
    faded: bool = False
    inks: Sequence[str] = ()  # for each of `boxes`, if they are to have their classes' colours


class Crop(NamedTuple):
    picture: Picture
    frame: Box  # in the image

    @property
    def width(self) -> int:
        return int(self.frame.width)

    def inside(self, box: Box) -> Box:
        """A box of the image, in the crop's own pixels."""
        return clipped(box.moved(-self.frame.x0, -self.frame.y0), self.width, int(self.frame.height))


def square_crop(image: ImageRecord, box: Box, context: float = _SURROUNDINGS) -> Crop:
    """A box with enough of its surroundings to judge it by."""
    x, y, reach = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2, max(box.width, box.height) / 2
    square = Box(x - reach, y - reach, x + reach, y + reach)
    frame = crop_frame(square, context, image.width, image.height)
    return Crop(Picture(image.path, image.upright, box=frame, margin=0), frame)


class ThumbnailGrid(QListView):
    """Holds only captions. `describe` gives the rest of a thumbnail, by its row, whenever it is painted."""

    chosen = Signal(int)  # the row that has become current
    selection_changed = Signal()  # see `selected_rows`; Ctrl, Shift and Ctrl+A select several

    def __init__(
        self,
        pictures: Pictures,
        describe: Callable[[int], Thumbnail],
        thumbnail: QSize,
        *,
        grows: bool = False,
    ) -> None:
        """If it `grows`, a few thumbnails are enlarged into the room that they would leave empty."""
        super().__init__()
        self._scales = _GROWTH if grows else (1.0,)
        self.pictures, self.describe, self._least_thumbnail = pictures, describe, thumbnail
        self._captions = QStringListModel(self)
        self.setModel(self._captions)
        self.setItemDelegate(_TilePainter(self))
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setUniformItemSizes(True)
        self.setGridSize(thumbnail)
        self.setMinimumWidth(thumbnail.width() + _SCROLL_BAR_ROOM)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.selectionModel().selectionChanged.connect(self._announce)
        pictures.arrived.connect(self.redraw)

    def set_captions(self, captions: list[str]) -> None:
        self._captions.setStringList(captions)
        self._size_tiles()

    def relist(self, captions: list[str], *, keep_place: bool = True) -> None:
        """`set_captions` for a list that has changed under someone who is working through it."""
        scrolled = self.verticalScrollBar().value() if keep_place else 0
        self.set_captions(captions)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def set_thumbnail_size(self, least: QSize) -> None:
        self._least_thumbnail = least
        self._size_tiles()

    def count(self) -> int:
        return self._captions.rowCount()

    def chosen_row(self) -> int | None:
        """The one thumbnail to show in full: of several, the last that the user touched."""
        selection = self.selectionModel()
        if selection.isSelected(self.currentIndex()):
            return self.currentIndex().row()
        return min((span.top() for span in selection.selection().toList()), default=None)

    def selected_rows(self) -> list[int]:
        spans = self.selectionModel().selection().toList()
        return sorted({row for span in spans for row in range(span.top(), span.bottom() + 1)})

    def choose(self, row: int) -> None:
        if 0 <= row < self.count():
            # Not `setCurrentIndex`, which would add to the selection under the Ctrl of Ctrl+Z.
            self.selectionModel().setCurrentIndex(
                self._captions.index(row), QItemSelectionModel.SelectionFlag.ClearAndSelect
            )

    def choose_several(self, rows: Iterable[int], current: int) -> None:
        selection = QItemSelection()
        for _, run in groupby(enumerate(sorted(rows)), lambda pair: pair[1] - pair[0]):
            adjoining = [row for _, row in run]  # as one span, since Qt is slow with many
            selection.select(self._captions.index(adjoining[0]), self._captions.index(adjoining[-1]))
        flag = QItemSelectionModel.SelectionFlag
        self.selectionModel().setCurrentIndex(self._captions.index(current), flag.NoUpdate)
        self.selectionModel().select(selection, flag.ClearAndSelect)

    def look_ahead(self) -> None:
        """Scroll so that the line after the current thumbnail shows too."""
        current, columns = self.currentIndex(), max(1, self.viewport().width() // self.gridSize().width())
        self.scrollTo(self._captions.index(min(current.row() + columns, self.count() - 1)))
        self.scrollTo(current)

    def step(self, rows: int) -> None:
        self.choose(self.currentIndex().row() + rows)

    def redraw(self) -> None:
        self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_tiles()
        super().resizeEvent(event)

    def _size_tiles(self) -> None:
        room = self.width() - _SCROLL_BAR_ROOM
        for scale in self._scales:
            tile = self._least_thumbnail * scale
            if self.count() <= (room // tile.width()) * (self.height() // tile.height()):
                break
        if (pitch := QSize(room // max(1, room // tile.width()), tile.height())) != self.gridSize():
            self.setGridSize(pitch)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (index := self.indexAt(event.pos())).isValid():
            QToolTip.showText(event.globalPos(), tooltip(self.describe(index.row()).tip), self)
            return True
        return super().viewportEvent(event)

    def _announce(self) -> None:
        if (row := self.chosen_row()) is not None:
            self.chosen.emit(row)
        self.selection_changed.emit()


class _TilePainter(QStyledItemDelegate):
    def __init__(self, grid: ThumbnailGrid) -> None:
        super().__init__(grid)
        self._grid = grid

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        thumbnail, caption = self._grid.describe(index.row()), index.data()
        picture, state = self._grid.pictures.get(thumbnail.picture), option.state & _STATES_SHOWN
        key = thumbnail, caption, painting.picture_key(picture), state.value
        draw = partial(_draw_thumbnail, thumbnail=thumbnail, caption=caption, picture=picture, state=state)
        painting.draw_cached(painter, QRectF(option.rect), key, draw)


def _draw_thumbnail(
    painter: QPainter,
    whole: QRectF,
    thumbnail: Thumbnail,
    caption: str,
    picture: QPixmap | str | None,
    state: QStyle.StateFlag,
) -> None:
    frame = whole.adjusted(1, 1, -1, -1)
    if state & QStyle.StateFlag.State_Selected:
        painting.draw_rounded(painter, frame, 7, colour("tint"), QPen(colour("accent"), 2))
    elif state & QStyle.StateFlag.State_MouseOver:
        painting.draw_rounded(painter, frame, 7, colour("hover"))
    area = frame.adjusted(3, 3, -3, -3 - (_CAPTION_HEIGHT if caption else 0))
    below = QRectF(area.left(), area.bottom() + 1, area.width(), _CAPTION_HEIGHT)
    area.setBottom(_draw_badges(painter, area, thumbnail.badges))
    painter.setOpacity(_FADED if thumbnail.faded else 1)
    if (place := painting.draw_picture(painter, area, picture)) is not None:
        scale = place.width() / thumbnail.image_width
        outlines = [(*pair, False) for pair in zip_longest(thumbnail.boxes, thumbnail.inks)]
        for box, ink, dashed in (
            *outlines,
            *((proposed, painting.PROPOSED, True) for proposed in thumbnail.proposed),
        ):
            outline = QRectF(box.x0 * scale, box.y0 * scale, box.width * scale, box.height * scale)
            outline.translate(place.topLeft())
            painting.draw_outline(painter, outline, ink or painting.CHOSEN, thumbnail.pen, dashed=dashed)
    painter.setOpacity(1)
    middle = Qt.TextElideMode.ElideMiddle  # the names of images differ at their ends
    painting.draw_text(painter, below, caption, font(11), "muted", painting.CENTRE, middle)


def _draw_badges(painter: QPainter, area: QRectF, badges: Sequence[Badge]) -> float:
    """In centred lines at the foot of `area`. Returns where the room for the picture ends."""
    lines: list[list[tuple[Badge, float]]] = []
    for badge in badges:
        width = painting.badge_size(badge).width() + _BADGE_GAP
        if not lines or width + sum(taken for _, taken in lines[-1]) > area.width() + _BADGE_GAP:
            lines.append([])
        lines[-1].append((badge, width))
    top = area.bottom() - len(lines) * _CAPTION_HEIGHT
    for number, line in enumerate(lines):
        left = area.center().x() - (sum(width for _, width in line) - _BADGE_GAP) / 2
        for badge, width in line:
            painting.draw_badge(painter, QPointF(left, top + number * _CAPTION_HEIGHT + _BADGE_GAP), badge)
            left += width
    return top
