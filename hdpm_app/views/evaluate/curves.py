"""The two plots: precision against recall, and AP against the number of training boxes."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from hdpm_app.state.evaluating import Evaluating
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.evaluate.snapshot import Snapshot
from hdpm_app.widgets.controls import button, column, holder, label, row, tooltip
from hdpm_app.widgets.plots import StillPlot, Ticks
from hdpm_app.widgets.status import Activity
from hdpm_app.widgets.tables import FigureTable, align_figures
from hdpm_app.widgets.theme import colour, is_dark
from hdpm_core.evaluation.advice import would_more_help

_SHARES = [(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)]
_STYLES = Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine
_MOST_LINES = 6


class Line(NamedTuple):
    title: str
    points: np.ndarray  # (n, 2)
    ink: str
    style: Qt.PenStyle = Qt.PenStyle.SolidLine


class Plot(StillPlot):
    def __init__(self, name: str) -> None:
        super().__init__(least_height=110)
        self.lines: Sequence[Line] = ()
        self.setAccessibleName(name)

    def draw(self, lines: Sequence[Line], x: tuple[str, Ticks], y: tuple[str, Ticks]) -> None:
        """Each axis is a title and its ticks, which span it."""
        self.lines = lines
        self.clear()
        self.draw_axis("bottom", *x)
        self.draw_axis("left", *y)
        self.setRange(xRange=(x[1][0][0], x[1][-1][0]), yRange=(y[1][0][0], y[1][-1][0]), padding=0.06)
        for rank, line in enumerate(lines):
            pen = pg.mkPen(line.ink, width=2 * self.devicePixelRatio(), style=line.style)
            self.plot(*line.points.T, pen=pen, antialias=True).setZValue(-rank)

    def mark(self, points: np.ndarray, ink: str) -> None:
        self.plot(*points.T, pen=None, symbol="o", symbolSize=8, symbolPen=None, symbolBrush=ink)


class PrecisionCurves(QWidget):
    """Of the chosen class with its root and the rival's, or of the weakest classes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.plot, self.legend = Plot("Precision against recall"), label(wrap=True)
        self.plot.setToolTip(
            tooltip("The area under a curve is its AP. A dot marks the confidence threshold.")
        )
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.legend.setFixedWidth(200)
        self.steps = steps = FigureTable(
            "The gain of each sub-category",
            ["Sub-categories, as they were added", "Gain in AP", "95% interval"],
        )
        steps.setToolTip(tooltip("An interval that includes zero means that the gain may be chance."))
        top = row(self.plot, self.legend, grow=self.plot)
        self.setLayout(column(top, steps, spacing=2, grow=top))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        classes, name, diagnosis = snapshot.evaluation.classes, snapshot.class_name, snapshot.diagnosis
        names = (
            sorted(classes, key=lambda n: classes[n].accuracy.ap50)[:_MOST_LINES] if name is None else [name]
        )
        inks = {class_name: self._ink(class_name) for class_name in names}
        curves = [
            (class_name, classes[class_name].steps[-1].curve, inks[class_name], _STYLES[place % len(_STYLES)])
            for place, class_name in enumerate(names)
        ]
        if name is not None and classes[name].gain is not None:
            curves.append(("Root alone", classes[name].steps[0].curve, colour("muted").name(), _STYLES[1]))
        if snapshot.comparison is not None and name in snapshot.comparison.baselines:
            curves.append(
                ("The other model", snapshot.comparison.baselines[name], colour("text").name(), _STYLES[2])
            )
        lines = [Line(title, c.outline, ink, style) for title, c, ink, style in curves]
        self.plot.draw(lines, ("Recall", _SHARES), ("Precision", _SHARES))
        for class_name in names:
            if (precision := diagnosis.precision(class_name)) is not None:
                self.plot.mark(np.array([[diagnosis.recall(class_name), precision]]), inks[class_name])
        samples = dict(zip(_STYLES, ("━━━", "╍╍╍", "•••"), strict=True))
        entries = [
            f'<span style="color: {line.ink}">{samples[line.style]}</span> {escape(line.title)}'
            for line in lines
        ]
        self.legend.setText(
            "<br>".join(["The weakest classes:"] * (name is None and len(names) < len(classes)) + entries)
        )

        self.steps.clear()
        for step in () if name is None else classes[name].steps:
            title = f"+ {step.title}" if step.gain else "Root alone"
            gain = [str(step.gain), step.gain.interval] if step.gain else []
            align_figures(QTreeWidgetItem(self.steps, [title, *gain]))
        self.steps.fit_rows(2)
        self.steps.setVisible(self.steps.topLevelItemCount() > 1)

    def _ink(self, class_name: str) -> str:
        """The class's colour, which is made for photos and too pale for a white page."""
        return QColor(self._workspace.class_colour(class_name)).darker(100 if is_dark() else 135).name()


class LearningCurves(QWidget):
    def __init__(self, evaluating: Evaluating) -> None:
        super().__init__()
        self._evaluating = evaluating
        self.plot, self.words = Plot("AP against the number of training boxes"), label(wrap=True)
        self.words.setAlignment(Qt.AlignmentFlag.AlignTop)
        tip = "It runs in the background, and changes neither the model nor the labels"
        self.start = button("Measure", "play", tip, evaluating.measure_learning_curves)
        self.activity = Activity(evaluating.learning)
        top = holder(row(self.words, self.start, grow=self.words))
        self.setLayout(column(top, self.activity, self.plot, spacing=4, grow=self.plot))
        evaluating.changed.connect(self._offer)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        curve = snapshot.curves.get(snapshot.class_name)
        points = np.array([(point.boxes, point.ap) for point in curve.points] if curve else []).reshape(-1, 2)
        across = [(0, "0"), *((boxes, f"{boxes:,.0f}") for boxes in points[:, 0].tolist())]
        self.plot.draw(
            [Line(snapshot.subject, points, colour("accent").name())],
            (f"Training boxes of {escape(snapshot.subject)}", across if len(points) else [(0, ""), (1, "")]),
            ("Test AP", [(ap, str(ap)) for ap in (0, 25, 50, 75, 100)]),
        )
        self.plot.mark(points, colour("accent").name())
        if curve is not None:
            self.words.setText(would_more_help(curve))
        elif snapshot.curves:
            self.words.setText("There are too few boxes to train on half of the images.")
        elif self._evaluating.is_of_run:
            self.words.setText(
                "Would more labels help? This trains on a quarter, half and all of the training images, and "
                "measures each model on the test split. It takes about twice as long as training anew."
            )
        else:
            self.words.setText(
                "A model file does not say how it was trained. Open its run for a learning curve."
            )
        self.start.setText("Measure again" if snapshot.curves else "Measure")
        self._offer()

    def _offer(self) -> None:
        self.start.setEnabled(self._evaluating.is_of_run and not self._evaluating.learning.running)
