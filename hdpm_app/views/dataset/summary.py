"""The dataset's classes, splits and problems, the image's boxes, and the steps that come next."""

from collections import Counter

from PySide6.QtWidgets import QSizePolicy, QWidget

from hdpm_app.state.proposing import Proposing
from hdpm_app.state.wording import SPLIT_NAMES
from hdpm_app.state.workspace import Page, Workspace
from hdpm_app.views.dataset.boxes import BoxList
from hdpm_app.views.dataset.classes import ClassPanel
from hdpm_app.views.dataset.problems import ProblemList
from hdpm_app.views.dataset.proposal_panel import ProposalPanel
from hdpm_app.widgets.canvas import BoxCanvas
from hdpm_app.widgets.controls import button, column, label, tooltip
from hdpm_core.base.wording import count
from hdpm_core.data.dataset import AUTOMATIC_SPLIT, SPLITS, Dataset


class Summary(QWidget):
    def __init__(self, workspace: Workspace, proposing: Proposing, canvas: BoxCanvas) -> None:
        super().__init__()
        self._workspace = workspace
        self.classes, self.boxes = ClassPanel(workspace), BoxList(canvas)
        self.proposals = ProposalPanel(proposing)
        self.advice, self.splits = label(role="muted", wrap=True), label(role="muted", wrap=True)
        self.split_remarks = label(wrap=True)
        self.problem_heading, self.problems = label(role="heading"), ProblemList(workspace)
        self.next_step = button(
            "Go on to Train",
            "",
            "Train a detector on these labels",
            lambda: workspace.go_to(Page.TRAIN),
        )
        layout = column(
            self.classes,
            self.advice,
            self.proposals,
            label("Boxes in this image", "heading"),
            self.boxes,
            label("Splits", "heading"),
            self.splits,
            self.split_remarks,
            self.problem_heading,
            self.problems,
            self.next_step,
            spacing=6,
        )
        self.classes.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        for listing in (self.boxes, self.problems):  # these share what the classes leave
            listing.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
            listing.setMinimumHeight(50)
            layout.setStretchFactor(listing, 1)
        self.setLayout(layout)
        workspace.editing.changed.connect(self._refresh)

    def _refresh(self) -> None:
        if (dataset := self._workspace.dataset) is None:
            return
        self.advice.setText(_advice(dataset))
        self.advice.setVisible(bool(self.advice.text()))
        self.next_step.setEnabled(bool(dataset.class_counts()))
        # While images wait for their labels, the page's main button is the one that finishes an image.
        if self.next_step.property("role") != (role := "" if _unchecked(dataset) else "primary"):
            self.next_step.setProperty("role", role)
            self.next_step.style().polish(self.next_step)
        self.proposals.refresh()
        self.splits.setText(_splits_text(dataset))
        remarks = dataset.split_remarks() if dataset.split_counts() else []
        self.splits.setToolTip(tooltip(" ".join(remarks)))
        if _unchecked(dataset):  # labelling needs the room, a leak apart
            remarks = [remark for remark in remarks if remark != AUTOMATIC_SPLIT]
        self.split_remarks.setText(" ".join(remarks))
        self.split_remarks.setVisible(bool(remarks))
        found = len(dataset.problems)
        self.problem_heading.setText(f"{count(found, 'problem')} found" if found else "No problems found")
        self.problems.show_problems(dataset)


def _unchecked(dataset: Dataset) -> int:
    return sum(images for state, images in dataset.census.states.items() if not state.checked)


def _advice(dataset: Dataset) -> str:
    """For someone who has yet to begin on the images that lack labels."""
    if dataset.split_counts():
        left = _unchecked(dataset)
        if not left or dataset.images[0].started_classes:  # then the grid shows all images already
            return ""
        return (
            f"Choose “Not labelled” above the images to have boxes proposed for {count(left, 'more image')}."
        )
    if not dataset.class_counts():
        return "Once you have added every class, press W, and click an object or drag a box around it."
    return "Press F once every object in the image has its box, so that the rest counts as background."


def _splits_text(dataset: Dataset) -> str:
    """Training also learns from the boxes of images that are not complete, so those count."""
    partly, rest = Counter[str](), Counter[str]()
    for state, images in dataset.census.states.items():
        if not state.split:
            rest["left out"] += images
        elif not state.checked and state.is_trained_on:
            partly[state.split] += images
        elif not state.checked:
            rest["to finish for testing" if state.has_boxes else "not labelled"] += images
    used = partly + Counter(dataset.split_counts())
    parts = [
        f"{used[name]:,} {SPLIT_NAMES[name]}" + (f" ({partly[name]:,} partly labelled)" * bool(partly[name]))
        for name in SPLITS
        if used[name]
    ]
    parts += [f"{images:,} {words}" for words, images in sorted(rest.items(), reverse=True)]
    removed = len(dataset.census.removed)
    more = f". {removed:,} more taken out" * bool(removed)
    return f"{count(len(dataset.images) - removed, 'image')}: {', '.join(parts)}{more}"
