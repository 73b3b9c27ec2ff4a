"""The offer to let the model propose boxes, and the progress of that."""

from PySide6.QtWidgets import QWidget

from hdpm_app.state.proposing import Proposing
from hdpm_app.widgets.controls import (
    action,
    button,
    column,
    holder,
    label,
    progress_bar,
    row,
    show_progress,
    tool,
)


class Proposer(QWidget):
    """Shown only where there is a model, and an image that may lack boxes."""

    def __init__(self, proposing: Proposing) -> None:
        super().__init__()
        self._proposing = proposing
        tip = "Let the model search the images that are not complete. No box is added until you accept it."
        self.start = button("Propose boxes", "auto-fix", tip, proposing.start)
        self._count, self._bar = label(role="muted"), progress_bar()
        self.stop = tool(action(self, "Stop, and keep what was found", proposing.stop, glyph="close"))
        self._progress = holder(row(self._count, self._bar, self.stop, grow=self._bar))
        self.setLayout(column(self.start, self._progress))
        proposing.changed.connect(self.refresh)

    def refresh(self) -> None:
        proposing = self._proposing
        running = proposing.job is not None
        self.start.setVisible(not running)
        self._progress.setVisible(running)
        self._count.setText(f"{proposing.searched:,} of {proposing.total:,}")
        show_progress(self._bar, proposing.searched, proposing.total)
        self.setVisible(running or any(proposing.unfinished()))
