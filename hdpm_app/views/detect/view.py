"""A photo with its detections drawn over it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtGui import QPainter

from hdpm_app.state.pictures import Pictures
from hdpm_app.widgets import painting
from hdpm_app.widgets.photo import PhotoView
from hdpm_core.hierarchy.tree import node_title

if TYPE_CHECKING:
    from hdpm_core.hierarchy.detector import Detection

_MOST_DETAILED = 25  # weaker detections get a bare box: their words would hide the photo


def confidence(score: float, calibrated: bool) -> str:
    return f"{score:.0%}" if calibrated else f"{score:+.2f}"


class DetectionView(PhotoView):
    def __init__(self, pictures: Pictures) -> None:
        super().__init__(pictures)
        self.detections: Sequence[Detection] = ()
        self.calibrated = self.with_parts = True
        self.setAccessibleName("Image and its detections")

    def caption(self, detection: "Detection") -> str:
        text = f"{detection.class_name} {confidence(detection.score, self.calibrated)}"
        return f"{text} · {node_title(detection.node_id)}" if self.calibrated else text

    def paint_overlay(self, painter: QPainter) -> None:
        for detection in self.detections[_MOST_DETAILED:]:
            painting.draw_outline(painter, self.area_of(detection.box), painting.CHOSEN, 1)
        best_last = self.detections[:_MOST_DETAILED][::-1]
        for detection in best_last:
            for part in detection.parts if self.with_parts else ():
                painting.draw_outline(painter, self.area_of(part), painting.OTHER, 1)
            painting.draw_outline(painter, self.area_of(detection.box), painting.CHOSEN, 2.5)
        for detection in reversed(best_last):
            self.draw_caption(painter, detection.box, self.caption(detection), painting.CHOSEN)
