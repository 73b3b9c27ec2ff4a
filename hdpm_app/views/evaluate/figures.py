"""The left half of the page: the verdict in words, the curves, and what each node adds."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QLabel, QTreeWidget, QTreeWidgetItem, QWidget

from hdpm_app.state.evaluating import Comparison
from hdpm_app.state.wording import count
from hdpm_app.views.evaluate.plot import Curve, PrecisionPlot
from hdpm_app.widgets import painting
from hdpm_app.widgets.controls import ElidedLabel, column, label, tooltip
from hdpm_app.widgets.theme import Theme
from hdpm_core.hierarchy.tree import node_title
from hdpm_core.metrics.calibration import score_text

if TYPE_CHECKING:
    from hdpm_core.evaluation.assessment import Assessment

_MOST_ROWS_SHOWN = 4


class Figures(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.headline = ElidedLabel(role="title")
        self.facts, self.verdict = label(role="muted", wrap=True), label(wrap=True)
        self.warning = label(role="warning", wrap=True)
        self.plot = PrecisionPlot(theme)
        self.steps = steps = QTreeWidget()
        steps.setHeaderLabels(["Nodes, as they were added", "AP", "Gain", "95% interval"])
        steps.setAccessibleName("The gain of each node")
        steps.setToolTip(tooltip("An interval that includes zero means that the gain may be chance."))
        steps.setRootIsDecorated(False)
        steps.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        steps.header().setStretchLastSection(False)
        steps.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        steps.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        _align_numbers(steps.headerItem())
        words = (self.headline, self.facts, self.verdict, self.warning)
        self.setLayout(column(*words, self.plot, steps, spacing=4, grow=self.plot))

    def show_figures(self, own: "Assessment", comparison: Comparison | str | None) -> None:
        recall, precision = own.at_threshold
        self.headline.setText(f"AP {own.curve.ap:.1f} for {own.class_name} on the {own.split} split")
        self.facts.setText(
            f"{count(own.curve.positives, 'box', 'boxes')} in {count(own.images, 'image')}. At its "
            f"threshold, {score_text(own.threshold, own.calibrated)}, the model finds {recall:.0%} of "
            f"them, and {precision:.0%} of its detections are right. The 11-point AP is {own.curve.ap11:.1f}."
        )
        lines = [Curve("Hierarchy" if own.gain else "Root DPM", own.curve, "accent", Qt.PenStyle.SolidLine)]
        verdicts, warnings = [], [own.provenance] * own.flattering + list(own.split_remarks)
        if own.gain is not None:
            lines.append(Curve("Root DPM", own.steps[0].curve, "muted", Qt.PenStyle.DashLine))
            verdicts.append(f"Over the root: {own.gain.verdict}.")
        if isinstance(comparison, Comparison):
            lines.append(Curve("The other model", comparison.rival.curve, "warning", Qt.PenStyle.DotLine))
            verdicts.append(f"Over the other: {comparison.gain.verdict}.")
            if comparison.rival.flattering and comparison.rival.provenance not in warnings:
                warnings.append(f"About the other: {comparison.rival.provenance}")
        elif comparison is not None:
            warnings.append(comparison)
        _show_lines(self.verdict, verdicts)
        _show_lines(self.warning, warnings)
        self.plot.show_lines(lines, own.at_threshold)
        self._show_steps(own)

    def _show_steps(self, own: "Assessment") -> None:
        self.steps.clear()
        for step in own.steps:
            title = f"+ {node_title(step.node_id)}" if step.gain else "Root DPM"
            gain = [str(step.gain), step.gain.interval] if step.gain else []
            _align_numbers(QTreeWidgetItem(self.steps, [title, f"{step.curve.ap:.1f}", *gain]))
        rows = min(len(own.steps), _MOST_ROWS_SHOWN + 0.5)  # half a row shows that there are more
        height = self.steps.header().sizeHint().height() + rows * self.steps.sizeHintForRow(0)
        self.steps.setFixedHeight(round(height) + 4)
        self.steps.setVisible(len(own.steps) > 1)


def _show_lines(target: QLabel, lines: list[str]) -> None:
    target.setText("\n".join(lines))
    target.setVisible(bool(lines))


def _align_numbers(item: QTreeWidgetItem) -> None:
    for place in (1, 2, 3):
        item.setTextAlignment(place, painting.RIGHT)
