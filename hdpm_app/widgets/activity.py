"""An errand's progress, with a button to cancel it. It shows only while the errand runs."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import Errand
from hdpm_app.widgets.controls import ElidedLabel, action, column, progress_bar, row, show_progress, tool
from hdpm_core.base.events import Progress


class Activity(QWidget):
    def __init__(self, errand: Errand, *, counted: bool = True) -> None:
        """Steps that are not `counted` mean nothing to the user, and are given as a share."""
        super().__init__()
        self._errand, self._counted = errand, counted
        self.words, self._bar = ElidedLabel(role="heading"), progress_bar()
        self.cancel = tool(action(self, "Stop", errand.cancel, glyph="stop"), text=True)
        progress = column(self.words, self._bar, spacing=2)
        self.setLayout(row(progress, self.cancel, grow=progress))
        errand.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        self.setVisible(self._errand.running)
        if (step := self._errand.progress) is not None:
            self.words.setText(self._describe(step))
            show_progress(self._bar, step.done, step.total)

    def _describe(self, step: Progress) -> str:
        if not step.total:
            return f"{step.task}…"
        amount = f"{step.done:,} of {step.total:,}" if self._counted else f"{step.done / step.total:.0%}"
        return f"{step.task}: {amount}"
