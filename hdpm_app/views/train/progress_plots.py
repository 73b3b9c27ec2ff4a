"""Live plots: how training settles, and how well the nodes do on held-out images."""

import itertools
import math
from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from hdpm_app.state.losses import LossCurve
from hdpm_app.widgets.controls import ElidedLabel, column, tooltip
from hdpm_app.widgets.plots import StillPlot
from hdpm_app.widgets.theme import Theme, colour
from hdpm_core.model.tree import ROOT_ID, Tree

Points = list[tuple[int, float]]
_MOST_DOTS = 60


class Plot(QWidget):
    """Lines of points over a count."""

    def __init__(self, theme: Theme, quantity: str, tip: str, role: str, ceiling: float = math.inf) -> None:
        super().__init__()
        self._role, self._ceiling = role, ceiling
        self.axis_titles = {"left": quantity, "bottom": ""}
        self.lines: list[Points] = []
        self.heading = ElidedLabel(role="muted")
        self._plot = StillPlot(least_height=70)
        self._plot.getPlotItem().layout.setContentsMargins(0, 6, 0, 0)  # room for the top label
        self._plot.setToolTip(tooltip(tip))
        self._curve = self._plot.plot()
        self.setLayout(column(self.heading, self._plot, spacing=2, grow=self._plot))
        theme.changed.connect(self._draw)
        self._draw()

    def show_lines(self, heading: str, counted: str, lines: list[Points]) -> None:
        self.heading.setText(heading)
        if (lines, counted) != (self.lines, self.axis_titles["bottom"]):
            self.lines, self.axis_titles["bottom"] = list(map(list, lines)), counted
            self._draw()

    def _draw(self) -> None:
        points = [point for line in self.lines for point in (*line, (line[-1][0], math.nan))]
        last = max((x for x, _ in points), default=0)
        self._curve.setData(
            [x for x, _ in points],
            [y for _, y in points],
            connect="finite",
            pen=pg.mkPen(colour(self._role), width=2 * self.devicePixelRatio()),
            antialias=True,
            symbol="o" if len(points) < _MOST_DOTS else None,
            symbolSize=5,
            symbolPen=None,
            symbolBrush=colour(self._role),
        )
        self._plot.setXRange(0.5, max(last, 5) + 0.5, padding=0)
        self._plot.getAxis("left").setStyle(showValues=bool(points))
        values = [y for line in self.lines for _, y in line] or [0.0]
        room = 0.03 * max(values) + 0.1 * (max(values) - min(values)) or 1
        low, high = max(0.0, min(values) - room), min(self._ceiling, max(values) + room)
        self._plot.setYRange(low, high, padding=0.08)
        counts = range(1, max(last, 5) + 1, 1 + last // 9) if last < _MOST_DOTS else _round_values(1, last)
        ticks = {"bottom": counts, "left": _round_values(low, high)}
        for side, title in self.axis_titles.items():
            self._plot.draw_axis(
                side, title, [(at, f"{at:g}") for at in ticks[side]], **{"font-size": "11px"}
            )


def _round_values(low: float, high: float) -> list[float]:
    """At most three, since the plots are too low for more."""
    unit = 10 ** math.floor(math.log10((high - low) / 3))
    steps = (unit * times for times in (1, 2, 2.5, 5, 10))
    multiples = (
        [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)] for step in steps
    )
    return next(values for values in multiples if len(values) <= 3)


class LossPlot(Plot):
    def __init__(self, theme: Theme) -> None:
        tip = (
            "The networks' training loss, which should fall and level off. A line begins whenever they start "
            "again: on each half of the images, and then on all of them."
        )
        super().__init__(theme, "Loss", tip, "accent")
        self.setFixedHeight(140)

    def show_curve(self, curve: LossCurve) -> None:
        self.setVisible(bool(curve.lines))
        self.show_lines("Training loss", "Step", curve.lines)


class Curves(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.loss = Plot(
            theme,
            "SVM loss",
            "The training loss after each round. The line breaks between stages, whose values are not "
            "comparable. It rises when a round finds harder background, and levels off at the end.",
            "accent",
        )
        self.precision = Plot(
            theme,
            "AP (%)",
            "Average precision on the held-out images, in percent. Higher is better.",
            "good",
            100,
        )
        self.setLayout(column(self.loss, self.precision, margin=4))

    def show_run(self, tree: Tree | None, node_id: str, objectives: Sequence[tuple[str, float]]) -> None:
        stages = itertools.groupby(enumerate(objectives, start=1), key=lambda entry: entry[1][0])
        lines = [[(number, value) for number, (_, value) in rounds] for _, rounds in stages]
        subject = tree.title(node_id) if tree and lines else "drawn while a node trains"
        self.loss.show_lines(f"Loss: {subject}", "Round of training", lines)

        if tree is not None and not tree.validation_images and tree.nodes[ROOT_ID].fit:
            self.precision.show_lines("No AP: too few images to hold any out", "", [])
        elif tree is not None and tree.selection is not None and len(tree.selection.node_ids) > 1:
            steps = list(enumerate(tree.selection.validation_aps, start=1))
            self.precision.show_lines(
                "Held-out AP as selected nodes are added", "Nodes in the detector", [steps]
            )
        else:
            aps = [node.fit.validation_ap for node in tree.nodes.values() if node.fit] if tree else []
            self.precision.show_lines(
                "Held-out AP of each node alone",
                "Node, in the order of training",
                [[point] for point in enumerate(aps, start=1)],
            )
