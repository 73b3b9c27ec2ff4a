"""A photo with its detections, of which one may be chosen, and the zones and lines that are drawn on it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen, QPolygonF

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.photo import PhotoView
from hdpm_core.base.errors import HdpmError
from hdpm_core.counting.plan import Line, Zone
from hdpm_core.data.boxes import Box
from hdpm_core.metrics.calibration import score_text
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.boxes import box_centres
from hdpm_core.ops.detections import Detection

_MOST_DETAILED = 25  # weaker detections get a bare box: their words would hide the photo
_CROWD = 200  # boxes in view, from which only the chosen one has words
_CLICK_SLACK = 4  # pixels that the pointer may move
BOX = "box"
_HINTS = {  # for what is being drawn
    BOX: "Drag a box around the object. Esc cancels.",
    Zone.kind: "Drag a box, or click each corner and the first again.",
    Line.kind: "Drag a line across the objects' way. Esc cancels.",
}


class DetectionView(PhotoView):
    chosen_changed = Signal()
    box_drawn = Signal(object)

    def __init__(self, workspace: Workspace, *, choosable: bool = True) -> None:
        super().__init__(workspace.pictures)
        self._workspace, self._choosable = workspace, choosable
        self.detections: Sequence[Detection] = ()
        self._boxes = np.empty((0, 4))  # theirs
        self.chosen: Detection | None = None
        self.calibrated = self.with_parts = True
        self.marked_track: int | None = None
        self.drawing = ""  # a key of `_HINTS`
        self._corners: list[QPointF] = []  # of what is being drawn, in the image
        self._pressed = self._pointer = QPointF()
        self._dragging = False
        self.setAccessibleName("Image and its detections")

    def show_detections(self, detections: Sequence[Detection]) -> None:
        """The best is chosen, unless the chosen one is still among them."""
        self.detections, self._boxes = detections, np.reshape([each.box for each in detections], (-1, 4))
        self._choose(self.chosen if self.chosen in detections else next(iter(detections), None))

    def draw(self, kind: str) -> None:
        """Let the user draw one box, zone or line, or with no `kind` stop that."""
        self.drawing, self._corners = kind, []
        self.setCursor(Qt.CursorShape.CrossCursor if kind else Qt.CursorShape.ArrowCursor)
        self.setFocus()
        self.update()

    def step(self, places: int) -> None:
        """A view that is zoomed in follows."""
        if self.chosen is None:
            return
        following = self.detections[(self.detections.index(self.chosen) + places) % len(self.detections)]
        self._choose(following)
        if not self.fitted and not QRectF(self.rect()).contains(area := self.area_of(following.box)):
            self.look_at(self.to_content(area.center()), self.scale)

    def caption(self, detection: Detection) -> str:
        if detection.track is not None:
            return f"{detection.class_name} #{detection.track}"
        text = f"{detection.class_name} {score_text(detection.score, self.calibrated)}"
        if self.calibrated and detection.node_id != ROOT_ID and detection == self.chosen:
            text += f" · {self._workspace.node_title(detection.class_name, detection.node_id)}"
        return text

    def paint_overlay(self, painter: QPainter) -> None:
        marked = (
            each for each in self.detections if each.track is not None and each.track == self.marked_track
        )
        chosen, ink = self.chosen or next(marked, None), cache(self._workspace.class_colour)
        self._paint_plan(painter)
        areas = self._boxes * self.scale + np.tile(self.origin.toTuple(), 2)
        in_view = ((areas[:, 2:] > 0) & (areas[:, :2] < self.size().toTuple())).all(axis=1)
        counted = self._in_a_zone()
        self._draw_bare(painter, areas, np.flatnonzero(in_view & ~counted), dashed=True)
        rows = np.flatnonzero(in_view & counted)
        self._draw_bare(painter, areas, rows[_MOST_DETAILED:])
        self._draw_bare(painter, areas, rows[:_MOST_DETAILED], 2)
        self.keep_clear(self._boxes[in_view])
        if chosen is not None:
            photo = QRectF(self.origin, self.extent * self.scale)
            for part in chosen.parts if self.with_parts else ():  # a part may hang over the photo's edge
                painting.draw_outline(painter, self.area_of(part) & photo, painting.OTHER, 1)
            mark = ink(chosen.class_name) if self.chosen else painting.CHOSEN
            painting.draw_outline(painter, self.area_of(chosen.box), mark, 4)
            self.draw_caption(painter, chosen.box, self.caption(chosen), mark)
        for each in (self.detections[row] for row in rows[:_MOST_DETAILED] if len(rows) < _CROWD):
            if each != chosen:
                self.draw_caption(painter, each.box, self.caption(each), ink(each.class_name), needed=False)
        if self.drawing:
            points = [*map(self.to_view, self._corners), self._pointer]
            is_box = len(points) == 2 and self.drawing != Line.kind and self._dragging
            _draw_path(painter, QPolygonF(QRectF(*points)) if is_box else QPolygonF(points))
            painting.draw_tag(painter, QPointF(8, 8), _HINTS[self.drawing], painting.CHOSEN)

    def _draw_bare(
        self, painter: QPainter, areas: np.ndarray, rows: np.ndarray, width: int = 1, dashed: bool = False
    ) -> None:
        """A large picture holds thousands, so each class is one call, with no antialiasing."""
        by_class = defaultdict(list)
        for row, (x0, y0, x1, y1) in zip(rows.tolist(), areas[rows].tolist(), strict=True):
            by_class[self.detections[row].class_name].append(QRectF(x0, y0, x1 - x0, y1 - y0))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, len(rows) < _CROWD)
        for name, boxes in by_class.items():
            painting.draw_outlines(painter, boxes, self._workspace.class_colour(name), width, dashed=dashed)
        painter.restore()

    @property
    def _picture_size(self) -> tuple[int, int]:
        return round(self.extent.width()), round(self.extent.height())

    def _in_a_zone(self) -> np.ndarray:
        if not (zones := self._workspace.counting.plan.zones):
            return np.ones(len(self.detections), bool)
        centres = box_centres(self._boxes)
        return np.array([zone.holds(centres, self._picture_size) for zone in zones]).max(axis=0)

    def _paint_plan(self, painter: QPainter) -> None:
        plan = self._workspace.counting.plan
        for region in plan.zones if self._choosable else plan.regions:  # nothing crosses a line in a photo
            corners = region.corners(self._picture_size).tolist()
            _draw_path(painter, QPolygonF([self.to_view(QPointF(*at)) for at in [*corners, corners[0]]]))
            self.draw_caption(painter, Box(*corners[0], *np.add(corners[0], 1)), region.name, painting.OTHER)

    def _add_corner(self, at: QPointF) -> None:
        point, (width, height) = self.to_content(at), self._picture_size
        self._corners.append(QPointF(min(max(point.x(), 0), width), min(max(point.y(), 0), height)))

    def _finish(self) -> None:
        kind, points, counting = (
            self.drawing,
            tuple((at.x(), at.y()) for at in self._corners),
            self._workspace.counting,
        )
        self.draw("")
        if kind == BOX:
            if (box := Box(*np.min(points, axis=0).tolist(), *np.max(points, axis=0).tolist())).area >= 4:
                self.box_drawn.emit(box)
            return
        try:
            region = (Zone if kind == Zone.kind else Line)(
                counting.plan.unused_name(kind), points, self._picture_size
            )
        except HdpmError as error:
            self._workspace.failed.emit(str(error))
        else:
            counting.set_plan(counting.plan.adding(region))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.drawing:
            self.draw("")
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._pointer = event.position()
        self._dragging = bool(self.drawing) and self.ready and event.button() == Qt.MouseButton.LeftButton
        if not self._dragging:
            super().mousePressEvent(event)
        elif not self._corners:
            self._add_corner(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        super().mouseMoveEvent(event)
        if self.drawing:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        at, (drew, self._dragging) = event.position(), (self._dragging, False)
        if drew and self._corners:
            if (at - self.to_view(self._corners[0])).manhattanLength() > 3 * _CLICK_SLACK:
                self._add_corner(at)
                dragged = (at - self._pressed).manhattanLength() > _CLICK_SLACK
                if len(self._corners) == 2 and (dragged or self.drawing != Zone.kind):
                    self._finish()
            elif len(self._corners) > 2:
                self._finish()
            return
        super().mouseReleaseEvent(event)
        under = [det for det in self.detections if self.area_of(det.box).contains(event.position())]
        if under and (event.position() - self._pressed).manhattanLength() <= _CLICK_SLACK:
            self._choose(min(under, key=lambda detection: detection.box.area))

    def _choose(self, detection: Detection | None) -> None:
        if detection != self.chosen and self._choosable:
            self.chosen = detection
            self.chosen_changed.emit()
        self.update()


def _draw_path(painter: QPainter, path: QPolygonF) -> None:
    for ink, width in ((QColor(0, 0, 0, 170), 5), (QColor(painting.PROPOSED), 2.5)):
        painter.setPen(QPen(ink, width))
        painter.drawPolyline(path)
