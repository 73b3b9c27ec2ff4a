"""The surface on which boxes are chosen, drawn, moved and resized. It asks for changes and makes none."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen

from hdpm_app.state.geometry import WHOLE, Grip, dragged, spanned
from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets import painting
from hdpm_app.widgets.photo import PhotoView
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label

_REACH = 7  # how near an edge, on screen, the pointer takes hold of it
_CLICK_SLACK = 5  # a hand that moves less than this on screen has only clicked
_MOST_CAPTIONS = 12
_ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


@dataclass
class _Drag:
    label: Label | None  # None while a new box is drawn
    grip: Grip
    start: QPointF  # in the image
    box: Box | None = None  # None until the pointer has really moved


class BoxCanvas(PhotoView):
    """Its signals name the image, so that a request cannot be taken for one about another.

    The name goes as an object, since Qt would alter a file name that is not valid Unicode.
    """

    selection_changed = Signal()
    drawing_changed = Signal(bool)
    box_drawn = Signal(object, object)  # image, box
    box_dragged = Signal(object, str, object)  # image, label key, box
    box_nudged = Signal(object, str, object)

    def __init__(self, pictures: Pictures) -> None:
        super().__init__(pictures)
        self.record: ImageRecord | None = None
        self.class_name = ""  # boxes of other classes are drawn more faintly
        self.former_box: Box | None = None
        self._selected_key: str | None = None
        self.drawing = False
        self._drag: _Drag | None = None
        self.setAccessibleName("Image and its boxes")

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.record.labels if self.record and self.ready else ()

    @property
    def selected(self) -> Label | None:
        labels = self.record.labels if self.record else ()
        return next((label for label in labels if label.key == self._selected_key), None)

    def show_record(self, record: ImageRecord | None) -> None:
        """Show another image, or the same one with new labels. Either abandons a drag."""
        if record is None or self.record is None or record.path != self.record.path:
            self._selected_key = self.former_box = None
            self.set_drawing(False)
        self.record, self._drag = record, None
        if record is None:
            self.show_picture(None)
        else:
            self.show_picture(Picture.large(record.path, record.upright), QSizeF(record.width, record.height))
        self.selection_changed.emit()

    def select(self, key: str | None) -> None:
        self._selected_key, self._drag = key, None
        self.selection_changed.emit()
        self.update()

    def set_drawing(self, drawing: bool) -> None:
        self.drawing, self._drag = drawing, None
        self.setCursor(Qt.CursorShape.CrossCursor if drawing else Qt.CursorShape.ArrowCursor)
        self.drawing_changed.emit(drawing)
        self.update()

    def paint_overlay(self, painter: QPainter) -> None:
        selected, drag = self.selected, self._drag
        if self.former_box is not None:
            painting.draw_outline(painter, self.area_of(self.former_box), painting.OTHER, 1, dashed=True)
            self.draw_caption(painter, self.former_box, "as trained on", painting.OTHER)
        for label in self.labels:
            if label is not selected:
                ink = painting.MARKED if label.class_name == self.class_name else painting.OTHER
                painting.draw_outline(painter, self.area_of(label.box), ink, 1.5, dashed=label.difficult)
                if len(self.labels) <= _MOST_CAPTIONS:
                    self.draw_caption(painter, label.box, _caption(label), ink)
        if drag and drag.box and drag.label is None:
            painting.draw_outline(painter, self.area_of(drag.box), painting.CHOSEN)
        elif selected is not None:
            self._paint_selected(painter, selected, drag.box if drag and drag.box else selected.box)

    def _paint_selected(self, painter: QPainter, label: Label, box: Box) -> None:
        area = self.area_of(box)
        painting.draw_outline(painter, area, painting.CHOSEN, 2.2, dashed=label.difficult)
        self.draw_caption(painter, box, _caption(label), painting.CHOSEN)
        painter.setPen(QPen(QColor("black"), 1))
        painter.setBrush(QColor("white"))
        for x in (area.left(), area.center().x(), area.right()):
            for y in (area.top(), area.center().y(), area.bottom()):
                if QPointF(x, y) != area.center():
                    painter.drawRect(QRectF(x - 3.5, y - 3.5, 7, 7))

    def _near(self, point: QPointF) -> list[Label]:
        """The boxes at a point of the view, smallest first, so that nested ones can be reached."""
        near = (
            label
            for label in self.labels
            if self.area_of(label.box).adjusted(-_REACH, -_REACH, _REACH, _REACH).contains(point)
        )
        return sorted(near, key=lambda label: label.box.area)

    def _under(self, point: QPointF) -> tuple[Label, Grip] | None:
        """What a drag would take hold of. The selected box goes before any other that it overlaps."""
        near = self._near(point)
        if (selected := self.selected) is not None and selected in near:
            area = self.area_of(selected.box)
            across = _side(point.x(), area.left(), area.right())
            return selected, Grip(across, _side(point.y(), area.top(), area.bottom()))
        return (near[0], WHOLE) if near else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag = None
        start = self.to_content(event.position())
        if event.button() != Qt.MouseButton.LeftButton or not self.ready:
            super().mousePressEvent(event)
        elif self.drawing:
            self._drag = _Drag(None, WHOLE, start)
        elif (hit := self._under(event.position())) is not None:
            self.select(hit[0].key)
            self._drag = _Drag(*hit, start)
        else:
            self.select(None)
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        drag, point = self._drag, self.to_content(event.position())
        if event.buttons() == Qt.MouseButton.NoButton:
            if not self.drawing:
                hit = self._under(event.position())
                self.setCursor(_cursor(hit[1]) if hit else Qt.CursorShape.ArrowCursor)
        elif drag is None or self.record is None:
            super().mouseMoveEvent(event)
        elif drag.box or (point - drag.start).manhattanLength() * self.scale > _CLICK_SLACK:
            if drag.label is None:
                drag.box = spanned((drag.start.x(), drag.start.y()), (point.x(), point.y()), self.record)
            else:
                shift = point - drag.start
                drag.box = dragged(drag.label.box, drag.grip, shift.x(), shift.y(), self.record)
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        if drag is None:
            super().mouseReleaseEvent(event)
        elif drag.box is not None and self.record is not None:
            if drag.label is not None:
                self.box_dragged.emit(self.record.name, drag.label.key, drag.box)
            elif min(drag.box.width, drag.box.height) >= 2:
                self.set_drawing(False)
                self.box_drawn.emit(self.record.name, drag.box)
        elif drag.label is not None and drag.grip == WHOLE:
            near = self._near(event.position())
            if near and near[0].box != drag.label.box:
                self.select(near[0].key)
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        selected, arrow = self.selected, _ARROWS.get(Qt.Key(event.key()))
        if event.key() == Qt.Key.Key_Escape and (self._drag or self.drawing):
            self.set_drawing(False)
        elif arrow and selected and self.record and self.ready:
            step = 10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1
            box = dragged(selected.box, WHOLE, arrow[0] * step, arrow[1] * step, self.record)
            self.box_nudged.emit(self.record.name, selected.key, box)
        else:
            super().keyPressEvent(event)

    def focusNextPrevChild(self, forwards: bool) -> bool:
        """Tab goes through the boxes."""
        keys = [label.key for label in self.labels]
        if not keys:
            return super().focusNextPrevChild(forwards)
        place = keys.index(self._selected_key) + (1 if forwards else -1) if self._selected_key in keys else 0
        self.select(keys[place % len(keys)])
        return True


def _caption(label: Label) -> str:
    return label.class_name + " · difficult" * label.difficult + " · left out" * (not label.usable)


def _side(position: float, low: float, high: float) -> int:
    inward = min(_REACH, (high - low) / 4)  # leaves a small box a middle to be moved by
    return -1 if position < low + inward else 1 if position > high - inward else 0


def _cursor(grip: Grip) -> Qt.CursorShape:
    if grip.x and grip.y:
        return Qt.CursorShape.SizeFDiagCursor if grip.x == grip.y else Qt.CursorShape.SizeBDiagCursor
    if grip == WHOLE:
        return Qt.CursorShape.SizeAllCursor
    return Qt.CursorShape.SizeHorCursor if grip.x else Qt.CursorShape.SizeVerCursor
