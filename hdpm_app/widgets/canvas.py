"""The surface on which boxes are chosen, drawn, moved and resized. It asks for changes and makes none."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen, QPixmap, QRegion, QWheelEvent

from hdpm_app.state.geometry import WHOLE, Grip, dragged, spanned
from hdpm_app.state.pictures import Picture, Pictures
from hdpm_app.widgets import painting
from hdpm_app.widgets.photo import PhotoView
from hdpm_app.widgets.viewing import Viewing
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord, Label
from hdpm_core.data.editing.proposals import Proposal

_REACH = 7  # how near an edge, on screen, the pointer takes hold of it
_HANDLE = 8  # its side on screen
_CLICK_SLACK = 5  # a hand that moves less than this on screen has only clicked
_MOST_CAPTIONS = 60
_MOST_CAPTIONS_DRAWING = 6  # more would hide the objects that are still to be boxed
_FAINT = 0.4  # the opacity of the boxes around the one that the user is asked about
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
    again: bool = False  # the box was selected already
    box: Box | None = None  # None until the pointer has really moved


class BoxCanvas(PhotoView):
    """An open proposal is handled as a label is, under the key that it has in `proposals`."""

    selection_changed = Signal()
    drawing_changed = Signal(bool)
    pointer_moved = Signal()
    clicked_at = Signal(QPointF)  # a point of the image, while drawing
    box_drawn = Signal(object)
    box_dragged = Signal(object)  # where the selected box should be
    box_nudged = Signal(object)
    proposal_refused = Signal(str)  # by a right click: its key

    def __init__(self, pictures: Pictures, class_colour: Callable[[str], str]) -> None:
        super().__init__(pictures)
        self._class_colour = class_colour
        self.record: ImageRecord | None = None
        self.proposals: Mapping[str, Proposal] = {}
        self.class_name = ""  # of the boxes to be drawn
        self.guess_class: Callable[[Box], str | None] = lambda _: None  # which goes before that
        self.picture_side: int | None = None  # if less than the usual will do
        self.offer: Box | None = None  # what a click would add
        self.former_box: Box | None = None
        self.spot: Box | None = None  # a place that another page points at, where there is no label
        self.spotlight: Box | None = None  # other boxes are faint, and those away from it have no tags
        self.viewing = Viewing()
        self.class_number: Callable[[str], str] | None = None  # stands for the name where room is short
        self.remarks: Mapping[str, str] = {}  # to add to a label's tag, by its key
        self.boxes: dict[str, Label] = {}  # the proposals, then the labels
        self._selected_key: str | None = None
        self.drawing = False
        self._drag: _Drag | None = None
        self._pointer: QPointF | None = None
        self._right_press: QPointF | None = None
        self.setAccessibleName("Image and its boxes")
        pictures.arrived.connect(self._follow_thumbnail)

    @property
    def labels(self) -> tuple[Label, ...]:
        """The boxes on screen, proposed ones too."""
        return tuple(self.boxes.values()) if self.ready else ()

    @property
    def selected(self) -> Label | None:
        return self.boxes.get(self._selected_key or "")

    @property
    def dragging(self) -> bool:
        return self._drag is not None

    @property
    def pointed_proposal(self) -> Label | None:
        """Unless the pointer is on a handle of the selected box, or in that box and it is the smaller."""
        at, selected = self._pointer, self.selected
        if at is None or (proposal := self._proposal_at(at)) is None:
            return None
        if selected not in self._near(at) or selected is None:
            return proposal
        return None if self._grip_at(selected, at) or selected.box.area < proposal.box.area else proposal

    def class_for(self, box: Box) -> str:
        return self.guess_class(box) or self.class_name

    @property
    def pointer(self) -> QPointF | None:
        """The point of the image that a click would ask about now."""
        if self._pointer is None or not (self.drawing and self.ready) or (self._drag and self._drag.box):
            return None
        return None if self._under(self._pointer) else self._in_image(self._pointer)

    def show_record(self, record: ImageRecord | None, proposals: Mapping[str, Proposal]) -> None:
        """Show another image, or the same one with new labels. Either abandons a drag."""
        if record is None or self.record is None or record.path != self.record.path:
            self._selected_key = self.former_box = self.spot = self.spotlight = None
            self.remarks = {}
        if record is None:
            self.set_drawing(False)
        self.record, self.proposals, self._drag = record, proposals, None
        self.boxes = {key: Label(key, p.class_name, p.box) for key, p in proposals.items()}
        if record is None:
            self.show_picture(None)
        else:
            self.boxes |= {label.key: label for label in record.labels}
            picture = Picture.large(record.path, record.upright)
            picture = picture._replace(side=self.picture_side or picture.side)
            self.show_picture(picture, QSizeF(record.width, record.height))
        self.selection_changed.emit()

    def keep_selected_in_view(self) -> None:
        if (
            (selected := self.selected)
            and self.ready
            and not QRectF(self.rect()).contains(self.area_of(selected.box))
        ):
            self.zoom_to(selected.box, self.scale)

    def select(self, key: str | None) -> None:
        self._selected_key, self._drag = key, None
        self.selection_changed.emit()
        self.update()

    def set_drawing(self, drawing: bool) -> None:
        self.drawing, self._drag = drawing, None
        self._show_cursor(None)
        self.drawing_changed.emit(drawing)
        self.update()

    def paint_overlay(self, painter: QPainter) -> None:
        selected, drag = self.selected, self._drag
        if self.viewing.adjusts:
            self.viewing.adjust(painter, QRectF(self.origin, self.extent * self.scale), self._mean_grey())
        if self.viewing.hides_boxes and not drag:
            return
        others = [label for label in self.labels if label is not selected]
        box = selected and (drag.box if drag and drag.box and drag.label else selected.box)
        self.keep_clear([label.box for label in self.labels])
        guides = {"was here": self.former_box, "look here": self.spot}
        for guide in filter(None, guides.values()):
            painting.draw_outline(painter, self.area_of(guide), painting.OTHER, 1, dashed=True)
        asks = self.spotlight is not None or self._selected_key in self.proposals
        for label in others:
            corrects = selected and label.key in self.proposals and self.proposals[label.key].replaces
            painter.setOpacity(_FAINT if asks and not corrects else 1)
            self._paint_box(painter, label, label.box, self.ink(label), 1.8)
        painter.setOpacity(1)
        if drag and drag.box and drag.label is None:
            self._paint_new_box(painter, drag.box, is_offer=False)
        elif self.pointer is not None and self._pointer is not None:
            self._paint_crosshair(painter, self._pointer)
            if self.offer is not None:
                self._paint_new_box(painter, self.offer, is_offer=True)

        # Tags that find no room are left out, so the most telling go first.
        if selected and box:
            self._paint_box(painter, selected, box, self.ink(selected), 3)
            self.draw_caption(painter, box, self.caption(selected), self.ink(selected))
        for words, place in guides.items():
            if place is not None:
                self.draw_caption(painter, place, words, painting.OTHER)
        view = self.area_of(self.spotlight) if self.spotlight else QRectF(self.rect())
        in_view = [label for label in others if view.intersects(self.area_of(label.box))]
        if self.drawing and len(in_view) > _MOST_CAPTIONS_DRAWING:
            in_view = [label for label in in_view if label.key in self.proposals]
        in_view.sort(key=lambda label: self.caption(label) == label.class_name)
        if self.class_number and self._pointer is not None:
            for label in (label for label in self._near(self._pointer)[:1] if label in in_view):
                in_view.remove(label)
                self.draw_caption(painter, label.box, self.caption(label), self.ink(label))
        for label in in_view[:_MOST_CAPTIONS]:
            words = self.class_number(label.class_name) if self.class_number else self.caption(label)
            self.draw_caption(painter, label.box, words, self.ink(label))
        if box:
            self._paint_handles(painter, self.area_of(box))
        if self._pointer is not None and not drag and (pointed := self._proposal_at(self._pointer)):
            self._paint_handles(painter, self.area_of(pointed.box))

    def ink(self, label: Label) -> str:
        """A proposed correction lies on its label, and has to be told from it."""
        corrects = label.key in self.proposals and self.proposals[label.key].replaces
        return painting.PROPOSED if corrects else self._class_colour(label.class_name)

    def caption(self, label: Label) -> str:
        if (proposal := self.proposals.get(label.key)) is not None:
            return proposal.caption
        flags = {
            "difficult": label.difficult,
            "excluded": label.excluded,
            "kept": label.kept,
            "left out": not label.usable,
            self.remarks.get(label.key, ""): label.key in self.remarks,
        }
        return " · ".join([label.class_name, *(flag for flag, is_set in flags.items() if is_set)])

    def _paint_box(self, painter: QPainter, label: Label, box: Box, ink: str, width: float) -> None:
        if label.key in self.proposals:
            painting.draw_proposed(painter, self.area_of(box), ink)
        else:
            painting.draw_outline(painter, self.area_of(box), ink, width, dashed=label.ignored)

    def _paint_new_box(self, painter: QPainter, box: Box, *, is_offer: bool) -> None:
        name = self.class_for(box)
        ink = self._class_colour(name) if name else painting.CHOSEN
        painting.draw_outline(painter, self.area_of(box), ink, 1.5 if is_offer else 2, dashed=is_offer)
        self.draw_caption(painter, box, f"+ {name or 'new class'}{'?' * bool(self.guess_class(box))}", ink)

    def _follow_thumbnail(self) -> None:
        if self.viewing.adjusts:
            self.update()

    def _mean_grey(self) -> float:
        small = self._pictures.get(Picture(self.record.path, self.record.upright)) if self.record else None
        if not isinstance(small, QPixmap):
            return 0.5
        pixel = small.scaled(1, 1, mode=Qt.TransformationMode.SmoothTransformation)
        return pixel.toImage().pixelColor(0, 0).lightnessF()

    def _paint_handles(self, painter: QPainter, area: QRectF) -> None:
        painter.setPen(QPen(QColor("black"), 1))
        painter.setBrush(QColor("white"))
        painter.drawRects([handle.adjusted(1, 1, -1, -1) for handle in _handles(area).values()])

    def _paint_crosshair(self, painter: QPainter, at: QPointF) -> None:
        """A corner of a box lies off the object, so it has to be lined up with the object's ends."""
        lines = [QLineF(at.x(), 0, at.x(), self.height()), QLineF(0, at.y(), self.width(), at.y())]
        painter.save()
        if self.offer is not None:
            painter.setClipRegion(QRegion(self.rect()) - QRegion(self.area_of(self.offer).toRect()))
        for pen in (QPen(QColor(0, 0, 0, 140), 1), QPen(QColor("white"), 1, Qt.PenStyle.DashLine)):
            painter.setPen(pen)
            painter.drawLines(lines)
        painter.restore()

    def _near(self, point: QPointF) -> list[Label]:
        """The boxes at a point of the view, smallest first, so that nested ones can be reached."""
        near = (
            label
            for label in self.labels
            if self.area_of(label.box).adjusted(-_REACH, -_REACH, _REACH, _REACH).contains(point)
        )
        return sorted(near, key=lambda label: label.box.area)

    def _proposal_at(self, point: QPointF) -> Label | None:
        """One with a handle there, or else the smallest."""
        near = [label for label in self._near(point) if label.key in self.proposals] if self.proposals else []
        return next((label for label in near if self._grip_at(label, point)), near[0] if near else None)

    def _grip_at(self, label: Label, point: QPointF) -> Grip | None:
        handles = _handles(self.area_of(label.box)).items()
        return next((grip for grip, area in handles if area.contains(point)), None)

    def _under(self, point: QPointF) -> tuple[Label, Grip] | None:
        """What a drag would take hold of. The selected box goes before any other that it overlaps."""
        for label in filter(None, (self.selected, self._proposal_at(point))):
            if (self.drawing or label is not self.selected) and (grip := self._grip_at(label, point)):
                return label, grip
        if self.drawing:  # only handles, or no box could be begun inside another
            return None
        if not (near := self._near(point)):
            return None
        label = self.selected if self.selected in near else near[0]
        area = self.area_of(label.box)
        across = _side(point.x(), area.left(), area.right())
        down = _side(point.y(), area.top(), area.bottom())
        return label, Grip(across, down)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag = None
        self._right_press = event.position() if event.button() == Qt.MouseButton.RightButton else None
        start = self.to_content(event.position())
        if event.button() != Qt.MouseButton.LeftButton or not self.ready:
            super().mousePressEvent(event)
        elif self.drawing:
            label, grip = self._under(event.position()) or (None, WHOLE)
            if label is not None:
                self.select(label.key)
            self._drag = _Drag(label, grip, start)
        elif (hit := self._under(event.position())) is not None:
            again = hit[0] is self.selected
            self.select(hit[0].key)
            self._drag = _Drag(*hit, start, again)
        else:
            self.select(None)
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        drag, point = self._drag, self.to_content(event.position())
        self._pointer = event.position()
        if event.buttons() == Qt.MouseButton.NoButton:
            self._show_cursor(self._under(event.position()))
            if self.drawing:
                self.pointer_moved.emit()
            if self.drawing or self.proposals or self.class_number:
                self.update()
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
            self._show_cursor(None)
            self._refuse_if_clicked(event.position())
        elif drag.box is not None:
            if drag.label is not None:
                self.box_dragged.emit(drag.box)
            elif min(drag.box.width, drag.box.height) >= 2:
                self._drag = drag  # on screen for as long as its class is being asked for
                self.box_drawn.emit(drag.box)
                self._drag = None
        elif self.drawing:
            if drag.label is None and (at := self._in_image(self.to_view(drag.start))) is not None:
                self.clicked_at.emit(at)
        elif drag.again and drag.grip == WHOLE and drag.label in (near := self._near(event.position())):
            self.select(near[(near.index(drag.label) + 1) % len(near)].key)  # each click goes one box down
        self.update()

    def _refuse_if_clicked(self, point: QPointF) -> None:
        pressed, self._right_press = self._right_press, None
        clicked = pressed is not None and (point - pressed).manhattanLength() <= _CLICK_SLACK
        if clicked and (pointed := self._proposal_at(point)):
            self.proposal_refused.emit(pointed.key)

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.pointer_moved.emit()
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        super().wheelEvent(event)
        self.pointer_moved.emit()

    def _in_image(self, point: QPointF) -> QPointF | None:
        at = self.to_content(point)
        return at if QRectF(QPointF(), self.extent).contains(at) else None

    def _show_cursor(self, hit: tuple[Label, Grip] | None) -> None:
        usual = Qt.CursorShape.CrossCursor if self.drawing else Qt.CursorShape.ArrowCursor
        self.setCursor(_cursor(hit[1]) if hit else usual)

    KEYS = (
        ("Tab, Shift+Tab", "Next and previous box. F6 leaves the image"),
        ("Arrows", "Nudge the box; ten pixels with Shift"),
        ("Ctrl+Arrows", "Move its right or bottom edge"),
        ("Alt+Arrows", "Move its left or top edge"),
        ("Esc", "Cancel a drag, stop drawing, or select no box"),
    )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        selected, arrow = self.selected, _ARROWS.get(Qt.Key(event.key()))
        if event.key() == Qt.Key.Key_Escape and (self._drag or self.drawing):
            self.set_drawing(self.drawing and self._drag is not None)
        elif event.key() == Qt.Key.Key_Escape:
            self.select(None)
        elif arrow and selected and self.record and self.ready:
            held = event.modifiers()
            step = 10 if held & Qt.KeyboardModifier.ShiftModifier else 1
            edge = bool(held & Qt.KeyboardModifier.ControlModifier) - bool(
                held & Qt.KeyboardModifier.AltModifier
            )
            grip = Grip(edge * abs(arrow[0]), edge * abs(arrow[1]))
            self.box_nudged.emit(dragged(selected.box, grip, arrow[0] * step, arrow[1] * step, self.record))
        else:
            super().keyPressEvent(event)

    def focusNextPrevChild(self, forwards: bool) -> bool:
        """Tab goes through the boxes."""
        keys = [label.key for label in self.labels]
        if not keys:
            return super().focusNextPrevChild(forwards)
        place = keys.index(self._selected_key) + (1 if forwards else -1) if self._selected_key in keys else 0
        self.select(keys[place % len(keys)])
        self.keep_selected_in_view()
        return True


def _handles(area: QRectF) -> dict[Grip, QRectF]:
    """A short side has none in its middle, since they would hide a small object."""
    across, down = ((-1, 0, 1) if side > 5 * _HANDLE else (-1, 1) for side in (area.width(), area.height()))
    middle = QRectF(area.center(), QSizeF(_HANDLE, _HANDLE)).translated(-_HANDLE / 2, -_HANDLE / 2)
    return {
        Grip(x, y): middle.translated(x * area.width() / 2, y * area.height() / 2)
        for x in across
        for y in down
        if x or y
    }


def _side(position: float, low: float, high: float) -> int:
    inward = min(_REACH, (high - low) / 4)  # leaves a small box a middle to be moved by
    return -1 if position < low + inward else 1 if position > high - inward else 0


def _cursor(grip: Grip) -> Qt.CursorShape:
    if grip.x and grip.y:
        return Qt.CursorShape.SizeFDiagCursor if grip.x == grip.y else Qt.CursorShape.SizeBDiagCursor
    if grip == WHOLE:
        return Qt.CursorShape.SizeAllCursor
    return Qt.CursorShape.SizeHorCursor if grip.x else Qt.CursorShape.SizeVerCursor
