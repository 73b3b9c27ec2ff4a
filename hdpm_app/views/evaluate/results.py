"""The figures on the left, and on the right the pictures behind whichever of them is clicked."""

from functools import partial

from PySide6.QtGui import QActionGroup, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QToolButton, QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.views.evaluate.advice import AdviceView
from hdpm_app.views.evaluate.breakdown import LostAp, Recall
from hdpm_app.views.evaluate.confusion import ConfusionMatrix
from hdpm_app.views.evaluate.curves import LearningCurves, PrecisionCurves
from hdpm_app.views.evaluate.example_grid import ExampleGrid
from hdpm_app.views.evaluate.scores import ClassTable, Headline, ThresholdRow
from hdpm_app.views.evaluate.snapshot import Snapshot
from hdpm_app.widgets.controls import STRETCH, action, column, panel, row, splitter, tool
from hdpm_app.widgets.theme import Theme
from hdpm_core.evaluation.assessment import Evaluation

View = AdviceView | ConfusionMatrix | LostAp | Recall | PrecisionCurves | LearningCurves


class Results(QWidget):
    def __init__(self, workspace: Workspace, theme: Theme) -> None:
        super().__init__()
        self._workspace, self._evaluating = workspace, workspace.evaluating
        self.snapshot: Snapshot | None = None
        self._class_name: str | None = None  # the user's choice
        self.headline, self.table, self.threshold = Headline(), ClassTable(), ThresholdRow(workspace)
        self.examples = ExampleGrid(workspace)
        self.advice = AdviceView()
        self.confusion = ConfusionMatrix()
        self.lost_ap = LostAp()
        self.recall = Recall()
        self.curves, self.learning = PrecisionCurves(workspace), LearningCurves(self._evaluating)

        self._view: View = self.advice
        self._stack, self._group = QStackedWidget(), QActionGroup(self)
        self._stack.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.tabs: dict[View, QToolButton] = {}
        self._add_tab(self.advice, "Advice", "What to label or check next")
        self._add_tab(self.confusion, "Confusion", "Which classes are taken for which")
        self._add_tab(self.lost_ap, "Lost AP", "What each kind of error costs")
        self._add_tab(self.recall, "Recall", "Which sizes and sub-categories are found")
        self._add_tab(self.curves, "PR curve", "Precision against recall, and what each node adds")
        self._add_tab(self.learning, "Learning curve", "Whether more labels would help")
        self.tabs[self.advice].defaultAction().setChecked(True)
        tabs = row(*self.tabs.values(), STRETCH, spacing=2)
        scores = panel(self.headline, self.table, self.threshold, margin=10)
        details = panel(tabs, self._stack, margin=10, grow=self._stack)
        left = QWidget()
        left.setLayout(column(scores, details, spacing=10, grow=details))
        self.setLayout(column(splitter(left, panel(self.examples, margin=10), (580, 590))))

        self.table.chosen.connect(self._choose)
        for view in (self.advice, self.confusion, self.lost_ap, self.recall):
            view.picked.connect(self.examples.select)
        self.advice.class_wanted.connect(self._choose)
        self.advice.curve_wanted.connect(self.tabs[self.learning].click)
        workspace.class_changed.connect(self._follow_toolbar)
        workspace.editing.opened.connect(lambda: setattr(self, "_class_name", None))
        theme.changed.connect(self._redraw)

    def show_evaluation(self, evaluation: Evaluation) -> None:
        evaluating, names = self._evaluating, list(evaluation.classes)
        comparison = problem = None
        if isinstance(evaluating.comparison, str):
            problem = evaluating.comparison
        elif (comparison := evaluating.comparison) is None and evaluating.rival_path:
            stopped = "The comparison was stopped. Choose the other model again to finish it."
            problem = None if evaluating.measuring.running else stopped
        chosen = names[0] if len(names) == 1 else self._class_name if self._class_name in names else None
        diagnosis = evaluating.diagnosis(evaluation)
        snapshot = Snapshot(evaluation, diagnosis, chosen, comparison, evaluating.leaves, evaluating.curves)
        self.headline.show_snapshot(snapshot, problem, evaluating.milliseconds)
        self.threshold.show_snapshot(snapshot)
        if snapshot != self.snapshot:
            self.snapshot = snapshot
            self._redraw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._share_height()

    def _share_height(self) -> None:
        """The table gets about a quarter of it, and less beside a confusion matrix that needs the room."""
        rows, classes = self.height() // 100 + 1, self.table.topLevelItemCount()
        if self._view is self.confusion and classes > 1.5 * rows:
            rows = 2
        self.table.fit_rows(rows)

    def _add_tab(self, view: View, title: str, tip: str) -> None:
        command = action(self, title, partial(self._open, view), tip=tip, checkable=True)
        self.tabs[view] = tool(self._group.addAction(command), text=True)
        self._stack.addWidget(view)

    def _open(self, view: View) -> None:
        self._view = view
        self._stack.setCurrentWidget(view)
        self._redraw()

    def _choose(self, class_name: str | None) -> None:
        self._class_name = class_name
        if self.snapshot is not None and self.snapshot.evaluation is self._evaluating.evaluation:
            self.show_evaluation(self.snapshot.evaluation)

    def _follow_toolbar(self) -> None:
        if self.isVisible() and self.snapshot is not None:
            spellings = self.snapshot.evaluation.truth.labelled_as.items()
            self._choose(next((name for name, s in spellings if s == self._workspace.class_name), None))

    def _redraw(self) -> None:
        if self.snapshot is not None:
            for part in (self.table, self._view, self.examples):
                part.show_snapshot(self.snapshot)
            self._share_height()
