"""A photo with its detections drawn over it, of which one may be chosen."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QMouseEvent, QPainter

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import painting
from hdpm_app.widgets.photo import PhotoView
from hdpm_core.metrics.calibration import score_text
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.detections import Detection

_MOST_DETAILED = 25  # weaker detections get a bare box: their words would hide the photo
_CLICK_SLACK = 4  # pixels that the pointer may move


class DetectionView(PhotoView):
    chosen_changed = Signal()

    def __init__(self, workspace: Workspace, *, choosable: bool = True) -> None:
        super().__init__(workspace.pictures)
        self._workspace, self._choosable = workspace, choosable
        self.detections: Sequence[Detection] = ()
        self.chosen: Detection | None = None
        self.calibrated = self.with_parts = True
        self._pressed = QPointF()
        self.setAccessibleName("Image and its detections")

    def show_detections(self, detections: Sequence[Detection]) -> None:
        """The best is chosen, unless the chosen one is still among them."""
        self.detections = detections
        self._choose(self.chosen if self.chosen in detections else next(iter(detections), None))

    def step(self, places: int) -> None:
        if self.chosen is not None:
            self._choose(
                self.detections[(self.detections.index(self.chosen) + places) % len(self.detections)]
            )

    def caption(self, detection: Detection) -> str:
        text = f"{detection.class_name} {score_text(detection.score, self.calibrated)}"
        if self.calibrated and detection.node_id != ROOT_ID and detection == self.chosen:
            text += f" · {self._workspace.node_title(detection.class_name, detection.node_id)}"
        return text

    def paint_overlay(self, painter: QPainter) -> None:
        chosen, ink = self.chosen, self._workspace.class_colour
        others = [detection for detection in self.detections if detection != chosen]
        for rank, detection in enumerate(others):
            width = 2 if rank < _MOST_DETAILED else 1
            painting.draw_outline(painter, self.area_of(detection.box), ink(detection.class_name), width)
        if chosen is not None:
            photo = QRectF(self.origin, self.extent * self.scale)
            for part in chosen.parts if self.with_parts else ():  # a part may hang over the photo's edge
                painting.draw_outline(painter, self.area_of(part) & photo, painting.OTHER, 1)
            painting.draw_outline(painter, self.area_of(chosen.box), ink(chosen.class_name), 4)
        detailed = list(filter(None, [chosen, *others[:_MOST_DETAILED]]))
        self.keep_clear(detection.box for detection in detailed)
        for detection in detailed:
            self.draw_caption(painter, detection.box, self.caption(detection), ink(detection.class_name))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = event.position()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        under = [det for det in self.detections if self.area_of(det.box).contains(event.position())]
        if under and (event.position() - self._pressed).manhattanLength() <= _CLICK_SLACK:
            self._choose(min(under, key=lambda detection: detection.box.area))

    def _choose(self, detection: Detection | None) -> None:
        if detection != self.chosen and self._choosable:
            self.chosen = detection
            self.chosen_changed.emit()
        self.update()
