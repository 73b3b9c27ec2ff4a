"""The headline, and the table of classes with the threshold of the chosen one."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTreeWidgetItem, QWidget

from hdpm_app.state.run_table import SPEED_TIP
from hdpm_app.state.wording import CONFIDENCE_TIP, IOU_TIP
from hdpm_app.state.workspace import Workspace
from hdpm_app.views.evaluate.snapshot import Snapshot
from hdpm_app.widgets.controls import STRETCH, ElidedLabel, action, column, label, row, tool, tooltip
from hdpm_app.widgets.grades import GRADE_ICONS
from hdpm_app.widgets.tables import FigureTable, align_figures
from hdpm_app.widgets.theme import font, icon
from hdpm_app.widgets.threshold_slider import ThresholdSlider
from hdpm_core.base.wording import count, some
from hdpm_core.data.dataset import AUTOMATIC_SPLIT
from hdpm_core.evaluation.advice import grade_of
from hdpm_core.evaluation.run_figures import speed_text
from hdpm_core.evaluation.summary import HEADINGS, Row

_MEANINGS = (
    "Click a heading to sort. The icon grades AP50: good from 80, fair from 50, and weak below.",
    "The labelled objects that there are to find.",
    f"Average precision, of 100, when a match needs an IoU of 0.5. {IOU_TIP}",
    "Average precision over IoUs from 0.5 to 0.95, which rewards tight boxes.",
    "The share of the detections above the threshold that are right.",
    "The share of the labelled objects that are found above the threshold.",
    f"The lowest confidence that is reported. {CONFIDENCE_TIP}",
)
_NAME = Qt.ItemDataRole.UserRole


class Headline(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.facts = label(role="title"), ElidedLabel(role="muted")
        self.title.setToolTip(tooltip("The means of the classes' AP50 and AP50:95, by COCO's rules."))
        self.verdict, self.warning = label(wrap=True), label(role="warning", wrap=True)
        self.speed = label(role="heading")
        self.speed.setToolTip(tooltip(SPEED_TIP))
        top = row(self.title, STRETCH, self.speed, spacing=14)
        self.setLayout(column(top, self.facts, self.verdict, self.warning, spacing=2))

    def show_snapshot(self, snapshot: Snapshot, problem: str | None, milliseconds: float | None) -> None:
        evaluation, comparison = snapshot.evaluation, snapshot.comparison
        self.title.setText("mAP50 {:.1f}   mAP50:95 {:.1f}".format(*evaluation.mean_aps))
        self.speed.setText("" if milliseconds is None else f"{speed_text(milliseconds)} an image")
        split = (
            "automatic " * (AUTOMATIC_SPLIT in evaluation.split_remarks) + evaluation.split
        )  # no cause for alarm
        self.facts.setText(f"On {count(len(evaluation.truth.images), 'image')} of the {split} split")
        remarks = [r for r in (*evaluation.split_remarks, problem) if r and r != AUTOMATIC_SPLIT]
        warnings = [evaluation.provenance] * evaluation.flattering + remarks
        if left_out := list(evaluation.truth.left_out):
            warnings.append(f"Not measured, for lack of a box in a complete image: {some(left_out)}.")
        gain = None
        if comparison is not None:
            gain = comparison.gains.get(snapshot.class_name) if snapshot.class_name else comparison.mean_gain
            if comparison.rival.flattering and comparison.rival.provenance not in warnings:
                warnings.append(f"About the other: {comparison.rival.provenance}")
        self.verdict.setText(f"Difference for {snapshot.subject}: {gain.verdict}." if gain else "")
        self.warning.setText("\n".join(warnings))
        for text in (self.verdict, self.warning):
            text.setVisible(bool(text.text()))


class ClassTable(FigureTable):
    """The row of all classes stays on top, however the others are sorted."""

    chosen = Signal(object)  # a class, or None for all

    def __init__(self) -> None:
        super().__init__("The accuracy of each class", ["Class", *HEADINGS])
        self._snapshot: Snapshot | None = None
        self.setSelectionMode(FigureTable.SelectionMode.SingleSelection)
        self.setUniformRowHeights(True)
        header = self.header()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSectionsClickable(True)
        header.setSectionsMovable(False)
        header.setSortIndicator(2, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._fill)
        self.currentItemChanged.connect(lambda item, _: self.chosen.emit(item.data(0, _NAME)))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._fill()

    def _fill(self) -> None:
        if (snapshot := self._snapshot) is None:
            return
        evaluation, place = snapshot.evaluation, self.header().sortIndicatorSection()
        falling = self.header().sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        for index, (heading, meaning) in enumerate(zip(["Class", *HEADINGS], _MEANINGS, strict=True)):
            heading += ("↓" if falling else "↑") * (index == place)
            self.headerItem().setText(index, heading)
            # Qt's own fit leaves the names too little room.
            self.setColumnWidth(index, max(self.fontMetrics().horizontalAdvance(heading) + 14, 58))
            self.headerItem().setToolTip(index, tooltip(meaning))
        rows = {name: Row.of(evaluation, snapshot.diagnosis, name) for name in (None, *evaluation.classes)}
        keys = {name: (name.casefold(), *(n or 0 for n in rows[name])) for name in evaluation.classes}
        names: list[str | None] = [None] if len(keys) > 1 else []
        names += sorted(keys, key=lambda name: keys[name][place], reverse=falling)
        with QSignalBlocker(self):
            if self.topLevelItemCount() != len(names):  # otherwise the view stays where it was
                self.clear()
                self.addTopLevelItems([QTreeWidgetItem() for _ in names])
            for number, name in enumerate(names):
                item = self.topLevelItem(number)
                assert item is not None
                self._describe(item, name, rows[name], snapshot)
                if name == snapshot.class_name and item is not self.currentItem():
                    self.setCurrentItem(item)

    def _describe(self, item: QTreeWidgetItem, name: str | None, figures: Row, snapshot: Snapshot) -> None:
        texts = ["All classes" if name is None else name, *figures.texts(snapshot.evaluation.calibrated)]
        for place, text in enumerate(texts):
            item.setText(place, text)
            item.setFont(place, font(self.fontInfo().pixelSize(), bold=name is None))
        item.setData(0, _NAME, name)
        grade = None if name is None else grade_of(snapshot.evaluation, name)
        item.setIcon(0, icon(*GRADE_ICONS[grade]) if grade else icon("sigma"))
        item.setToolTip(0, tooltip(f"{name}: {grade}" if grade else "The means over the classes"))
        align_figures(item)


class ThresholdRow(QWidget):
    """It sets the same thresholds as Detect's slider does."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._detecting, self._evaluating = workspace.detecting, workspace.evaluating
        tip = "Of the chosen row. Lower it to find more objects, or raise it for fewer false positives."
        self.slider = ThresholdSlider(self._detecting, tip)
        self.slider.readout.setMinimumWidth(84)
        tip = "Go back to the threshold that did best on held-out training images"
        self.reset = tool(action(self, "Reset", self._reset, glyph="restore", tip=tip), text=True)
        tip = "Keep all the thresholds with the model, for Detect, the command line and exported files"
        save = action(self, "Save with the model", self._evaluating.save_thresholds, glyph="pin", tip=tip)
        self.save = tool(save, text=True)
        parts = label("Threshold", "muted"), self.slider, self.slider.readout, self.reset, self.save
        self.setLayout(row(*parts, grow=self.slider))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        if (model := self._detecting.model) is None:
            return
        self.slider.show_classes(snapshot.class_name)
        present, trained = self._detecting.thresholds, model.trained_thresholds
        self.reset.defaultAction().setEnabled(any(present[n] != trained[n] for n in self.slider.class_names))
        self.save.defaultAction().setEnabled(self._evaluating.thresholds_unsaved)

    def _reset(self) -> None:
        if (model := self._detecting.model) is not None:
            for name in self.slider.class_names:
                self._detecting.set_threshold([name], model.trained_thresholds[name])
