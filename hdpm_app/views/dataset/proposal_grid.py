"""The proposals of all images as a grid of crops, to accept or dismiss in bulk."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSize, QTimer, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.state.proposing import Proposing
from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets.controls import ElidedLabel, action, chooser, column, row, tool
from hdpm_app.widgets.proposal_tiles import ProposalTiles, Proposed
from hdpm_app.widgets.status import ContentOrAdvice
from hdpm_core.base.wording import count
from hdpm_core.data.editing.verdicts import Verdict

_REFRESH_MILLISECONDS = 400
_ALL, _ALIKE = 0, 1  # the choices that are no class


class ProposalGrid(QWidget):
    """While any are selected, the list changes only by the user's own doing."""

    image_wanted = Signal(str, object)  # its name, and the `Proposal` to select
    closed = Signal()

    def __init__(self, workspace: Workspace, proposing: Proposing) -> None:
        super().__init__()
        self._workspace, self._proposing = workspace, proposing
        self._held: Sequence[Proposed] = ()
        self._total, self._threshold = 0, 0.0
        self.which, self._summary = chooser("Which proposals to show"), ElidedLabel(role="heading")
        self.grid = ProposalTiles(workspace, QSize(124, 132))
        self.grid.setAccessibleName("Proposed boxes, the likeliest first")
        self._results = ContentOrAdvice(self.grid, "auto-fix")
        self._answers = (
            action(self, "Accept", partial(self._answer, Verdict.ACCEPT), "Space", glyph="check"),
            action(self, "Dismiss", partial(self._answer, Verdict.DISMISS), "N", "Del", glyph="close"),
            action(self, "Open the image", self._open, "Return", "Enter", glyph="image-edit-outline"),
        )
        for command in self._answers:
            command.setAutoRepeat(False)
        back = action(self, "Back", self.closed.emit, "Esc", glyph="arrow-left", tip="Back to the images")
        tools = (tool(command, text=True) for command in self._answers)
        hint = (
            "Select with Ctrl, Shift, a drag or Ctrl+A. A class's number accepts the selection as that class."
        )
        self.setLayout(
            column(
                row(tool(back, text=True), self.which, self._summary, *tools, grow=self._summary),
                self._results,
                ElidedLabel(hint, role="muted"),
                grow=self._results,
            )
        )

        self._timer = QTimer(self, singleShot=True, interval=_REFRESH_MILLISECONDS)
        self._timer.timeout.connect(self._follow_search)
        proposing.changed.connect(self._follow_soon)
        proposing.finding.task.changed.connect(self._follow_soon)
        workspace.editing.changed.connect(lambda: self._list() if self.isVisible() else None)
        self.which.activated.connect(self._list)
        self.grid.selection_changed.connect(self._refresh)
        self.grid.doubleClicked.connect(self._open)

    @property
    def shows_alike(self) -> bool:
        return self.which.currentData() == _ALIKE

    def begin(self, *, alike: bool) -> None:
        """With what “Find more like this” finds, or else with the choice of last time."""
        self._held = ()
        wanted = _ALIKE if alike else self.which.currentData()
        self.which.clear()
        self.which.addItem("All classes", _ALL)
        if name := self._proposing.finding.class_name:
            self.which.addItem(f"Like the chosen “{name}”", _ALIKE)
        for name in self._workspace.classes.names:
            self.which.addItem(name, name)
        self.which.setCurrentIndex(max(self.which.findData(wanted), 0))
        self._list()

    def hold_selection(self) -> None:
        """A class's number is being typed, and is meant for what is selected now."""
        self._held = self._held or self.grid.selected()

    def accept_as(self, class_name: str) -> None:
        held, self._held = self._held, ()
        self.grid.judge(held, Verdict.ACCEPT, class_name)

    def showEvent(self, event: QShowEvent) -> None:
        self.grid.setFocus()

    def _follow_soon(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _follow_search(self) -> None:
        slid = self._proposing.learning.learner.chosen_threshold not in (None, self._threshold)
        if self.isVisible() and (slid or not self.grid.selected_rows()):
            self._list()

    def _list(self) -> None:
        proposing, dataset, wanted = self._proposing, self._workspace.dataset, self.which.currentData()
        names = list(proposing.finding.found) if self.shows_alike else proposing.images()
        waiting = proposing.waiting_alike if self.shows_alike else proposing.waiting
        items = [
            Proposed(name, proposal)
            for name in names
            if dataset and name in dataset
            for proposal in waiting(dataset.image(name))
            if wanted in (_ALL, _ALIKE, proposal.class_name)
        ]
        items.sort(key=lambda item: -(item.proposal.confidence or 0))
        self._total, self._threshold = len(items), proposing.learning.learner.threshold
        self.grid.show_items(items)
        if not items:
            self._results.advise(*self._advice())
        elif not self.grid.isVisible():
            self._results.show_content()
            self.grid.setFocus()
        self._refresh()

    def _advice(self) -> tuple[str, str]:
        proposing = self._proposing
        if proposing.finding.task.running if self.shows_alike else proposing.learning.busy:
            return "Searching the images…", "Proposals appear here as they are found."
        if self.shows_alike or proposing.learning.learner.live.can_propose:
            return "No proposal waits", (
                "Lower the confidence on the left to see less likely ones. Then go back, and press F on each "
                "image that has all its boxes: only finished images teach background and test the model."
            )
        return "No proposals yet", "Finish an image first, or select a box and press Shift+M."

    def _refresh(self) -> None:
        selected, shown = len(self.grid.selected_rows()), len(self.grid.items)
        for command in self._answers:
            command.setEnabled(bool(selected))
        text = count(self._total, "proposal")
        text = f"The likeliest {shown} of {text}" if shown < self._total else text
        self._summary.setText(f"{text}, {selected} selected" if selected else text)

    def _answer(self, verdict: Verdict) -> None:
        self.grid.judge([item for item in self.grid.selected() if item not in self._held], verdict)

    def _open(self) -> None:
        if (place := self.grid.chosen_row()) is not None:
            self.image_wanted.emit(*self.grid.items[place])
