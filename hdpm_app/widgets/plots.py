"""The look that all plots share."""

from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import Qt

from hdpm_app.widgets.theme import colour, font

Ticks = Sequence[tuple[float, str]]


class StillPlot(pg.PlotWidget):
    """It takes neither the mouse nor the keyboard."""

    def __init__(self, least_height: int) -> None:
        super().__init__(background=None, enableMenu=False)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(least_height)

    def draw_axis(self, side: str, title: str, ticks: Ticks, **title_style: str) -> None:
        """In the present theme's colours."""
        axis = self.getAxis(side)
        axis.setPen(colour("outline"))
        axis.setTextPen(colour("muted"))
        axis.setStyle(tickFont=font(10), tickLength=0)
        axis.setTicks([ticks])
        axis.enableAutoSIPrefix(False)
        axis.setLabel(title, color=colour("muted").name(), **title_style)
