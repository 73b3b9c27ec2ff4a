"""What a node has found in unlabelled photos, to accept or dismiss as a group."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from hdpm_app.state.workspace import Workspace
from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import ElidedLabel, action, column, row, tool
from hdpm_app.widgets.proposal_tiles import ProposalTiles, Proposed
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.labelling.survey import Find


class LookAlikesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._finds: Sequence[Find] = []
        self._is_new = False  # a branch that a longer search would replace
        self.grid = grid = ProposalTiles(workspace, QSize(92, 108), grows=True)
        grid.setAccessibleName("Found in unlabelled photos")
        self.heading = ElidedLabel(role="heading")
        accept, dismiss = (partial(self._judge, verdict) for verdict in (Verdict.ACCEPT, Verdict.DISMISS))
        self.accept, self.dismiss, self.relabel, self.edit = self._answers = [
            tool(action(self, text, act, *keys, glyph=glyph, tip=tip), text=bool(tip))
            for text, act, keys, glyph, tip in (
                ("Accept", accept, ["Space"], "check", "Make these boxes labels"),
                ("Dismiss", dismiss, ["N", "Del"], "close", "These boxes are wrong"),
                ("Class…", self._relabel, ["C"], "tag-outline", "Accept these boxes as another class"),
                ("Open in the editor", self._edit, ["Return", "Enter"], "pencil-outline", ""),
            )
        ]
        self.all = tool(action(self, "Select all", self._select_all, glyph="select-all"), text=True)
        for command in self.actions():  # the tree beside it has uses for the same keys
            command.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            command.setAutoRepeat(False)
        top = row(self.heading, self.all, self.edit, spacing=2, grow=self.heading)
        self.setLayout(column(top, grid, row(*self._answers[:3], spacing=0), spacing=2, grow=grid))
        grid.selection_changed.connect(self._refresh)
        grid.doubleClicked.connect(self._edit)

    def show_finds(self, finds: Sequence[Find], *, is_new: bool) -> None:
        self._finds, self._is_new = finds, is_new
        self.grid.show_items([Proposed(find.image.name, find.proposal) for find in finds])
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.surveying.hold(False)

    def _select_all(self) -> None:
        self.grid.selectAll()
        self.grid.setFocus()

    def _judge(self, verdict: Verdict, class_name: str = "") -> None:
        self.grid.judge(self.grid.selected(), verdict, class_name)

    def _relabel(self) -> None:
        chosen = self.grid.selected()  # the search may go on behind the dialog
        if name := dialogs.ask_class(self, ["", *self._workspace.classes.names], ""):
            self.grid.judge(chosen, Verdict.ACCEPT, name)

    def _edit(self) -> None:
        chosen = (self._finds[place] for place in self.grid.selected_rows())
        self._workspace.surveying.label(list(chosen))

    def _refresh(self) -> None:
        selected, shown = len(self.grid.selected_rows()), self.grid.count()
        surveying = self._workspace.surveying
        surveying.hold(self.isVisible() and (selected > 0 or (self._is_new and surveying.task.running)))
        text = f"The first {shown}" if shown < len(self._finds) else "Not labels yet"
        self.heading.setText(f"{selected} of {shown} selected" if selected else text)
        for control in self._answers:
            control.defaultAction().setEnabled(bool(selected))
