"""The dataset's classes, splits and problems, and the steps that come next."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import SPLIT_NAMES, count
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views.dataset.browser import being_labelled
from hdpm_app.views.dataset.classes import ClassBars
from hdpm_app.views.dataset.problems import ProblemList
from hdpm_app.views.dataset.proposer import Proposer
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import STRETCH, action, button, column, label, row, tool

_FEW_IMAGES = 10
_FIRST_STEPS = (
    "Press W and drag to draw a box. Press C once every object in the image has its box, and D to go on. "
    "Train after a few dozen, and the model can propose the rest."
)


class Summary(QWidget):
    def __init__(self, workspace: Workspace, proposing: Proposing) -> None:
        super().__init__()
        self._workspace = workspace
        self.proposer = Proposer(proposing)
        tip = "Start a new class, and draw its boxes"
        self.new_class = tool(action(self, "New class…", self._start_class, glyph="plus", tip=tip))
        self._first_steps = label(_FIRST_STEPS, "muted", wrap=True)
        self.bars, self.splits = ClassBars(), label(role="muted", wrap=True)
        self.split_remarks = label(wrap=True)
        self.problem_heading, self.problems = label(role="heading"), ProblemList(workspace)
        self.next_step = button(
            "Go on to Train",
            "arrow-right",
            "Train a detector for the current class",
            lambda: workspace.go_to(Page.TRAIN),
            primary=True,
        )
        layout = column(
            row(label("Boxes per class", "heading"), STRETCH, self.new_class),
            self.bars,
            self._first_steps,
            label("Splits", "heading"),
            self.splits,
            self.split_remarks,
            self.problem_heading,
            self.problems,
            STRETCH,
            self.proposer,
            self.next_step,
        )
        layout.setStretchFactor(self.bars, 200)  # the lists take what they can use before the gap gets any
        layout.setStretchFactor(self.problems, 100)
        self.setLayout(layout)

        self.bars.class_clicked.connect(workspace.choose_class)
        for signal in (workspace.class_changed, workspace.editing.changed):
            signal.connect(self._refresh)

    def _start_class(self) -> None:
        if self._workspace.training.live is not None:
            self._workspace.told.emit("The class can be changed once training has ended.")
        elif name := dialogs.ask_new_class(self, list(self._workspace.class_counts())):
            self._workspace.choose_class(name)

    def _refresh(self) -> None:
        if (dataset := self._workspace.dataset) is None:
            return
        self.bars.show_counts(self._workspace.class_counts(), self._workspace.class_name)
        self.bars.setVisible(bool(self.bars.counts))
        splits = dataset.split_counts()
        self._first_steps.setVisible(
            sum(splits.values()) < min(_FEW_IMAGES, len(dataset.images)) and being_labelled(self._workspace)
        )
        self.proposer.refresh()
        parts = [f"{images:,} {SPLIT_NAMES[name]}" for name, images in splits.items()]
        if others := len(dataset.images) - sum(splits.values()):
            parts.append(f"{others:,} not labelled or left out")
        self.splits.setText(f"{count(len(dataset.images), 'image')}: {', '.join(parts)}")
        remarks = dataset.split_remarks()
        self.split_remarks.setText(" ".join(remarks))
        self.split_remarks.setVisible(bool(remarks))
        found = len(dataset.problems)
        self.problem_heading.setText(f"{count(found, 'problem')} found" if found else "No problems found")
        self.problems.show_problems(dataset)
