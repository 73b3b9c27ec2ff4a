"""Precision against recall, for the whole detector, its root and a rival."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from hdpm_app.widgets.controls import column, tooltip
from hdpm_app.widgets.theme import Theme, colour, font

if TYPE_CHECKING:
    from hdpm_core.metrics.average_precision import PrecisionRecall


class Curve(NamedTuple):
    title: str  # our own words, since the legend reads markup
    curve: "PrecisionRecall"
    role: str  # a field of `Colours`
    style: Qt.PenStyle


class PrecisionPlot(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.lines: Sequence[Curve] = ()
        self._dot = (0.0, 0.0)
        self._plot = plot = pg.PlotWidget(self, background=None, enableMenu=False)
        plot.setMouseEnabled(False, False)
        plot.hideButtons()
        plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        plot.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.04)
        plot.setMinimumHeight(160)
        plot.setAccessibleName("Precision against recall")
        plot.setToolTip(
            tooltip(
                "Recall is the share of the boxes that are found, and precision the share of the "
                "detections that are right. AP is the area under a curve. The dot marks the threshold."
            )
        )
        self._legend = plot.addLegend(offset=(14, -10), verticalSpacing=-6)
        self.setLayout(column(plot))
        theme.changed.connect(self._draw)

    def show_lines(self, lines: Sequence[Curve], dot: tuple[float, float]) -> None:
        self.lines, self._dot = lines, dot
        self._draw()

    def _draw(self) -> None:
        plot = self._plot
        plot.clear()
        for side, title in (("left", "Precision"), ("bottom", "Recall")):
            axis = plot.getAxis(side)
            axis.setPen(colour("outline"))
            axis.setTextPen(colour("muted"))
            axis.setStyle(tickFont=font(10), tickLength=0)
            axis.setTicks([[(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)]])
            axis.setLabel(title, color=colour("muted").name())
        self._legend.setLabelTextColor(colour("text"))
        for rank, line in enumerate(self.lines):
            pen = pg.mkPen(colour(line.role), width=2 * self.devicePixelRatio(), style=line.style)
            name = f"{line.title}, AP {line.curve.ap:.1f}"
            plot.plot(*line.curve.outline.T, pen=pen, name=name, antialias=True).setZValue(-rank)
        plot.plot([self._dot[0]], [self._dot[1]], symbol="o", symbolPen=None, symbolBrush=colour("accent"))
