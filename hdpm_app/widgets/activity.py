"""An errand's progress, with a button to cancel it. It shows only while the errand runs."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.jobs import Errand
from hdpm_app.widgets.controls import ElidedLabel, action, column, progress_bar, row, tool


class Activity(QWidget):
    def __init__(self, errand: Errand) -> None:
        super().__init__()
        self._errand = errand
        self.words, self._bar = ElidedLabel(role="heading"), progress_bar()
        self.cancel = tool(action(self, "Stop", errand.cancel, glyph="stop"), text=True)
        progress = column(self.words, self._bar, spacing=2)
        self.setLayout(row(progress, self.cancel, grow=progress))
        errand.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        self.setVisible(self._errand.running)
        if (step := self._errand.progress) is not None:
            self.words.setText(
                f"{step.task}: {step.done:,} of {step.total:,}" if step.total else f"{step.task}…"
            )
            self._bar.setRange(0, step.total)
            self._bar.setValue(step.done)
