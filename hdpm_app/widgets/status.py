"""What a page shows while it waits or has nothing else: a task's progress, or what to do next."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QLabel, QPushButton, QStackedWidget, QWidget

from hdpm_app.state.jobs import CancellableTask
from hdpm_app.widgets.controls import (
    STRETCH,
    ElidedLabel,
    Glyph,
    action,
    column,
    holder,
    label,
    progress_bar,
    row,
    show_progress,
    tool,
)
from hdpm_core.base.events import Progress


class Activity(QWidget):
    """A task's progress, with a button to cancel it. It shows only while the task runs."""

    def __init__(self, task: CancellableTask, *, counted: bool = True) -> None:
        """Steps that are not `counted` mean nothing to the user, and are given as a share."""
        super().__init__()
        self._task, self._counted = task, counted
        self.words, self._bar = ElidedLabel(role="heading", keep_end=True), progress_bar()
        self.cancel = tool(action(self, "Stop", task.cancel, glyph="stop"), text=True)
        progress = column(self.words, self._bar, spacing=2)
        self.setLayout(row(progress, self.cancel, grow=progress))
        task.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        self.setVisible(self._task.running)
        if (step := self._task.progress) is not None:
            self.words.setText(self._describe(step))
            show_progress(self._bar, step.done, step.total)

    def _describe(self, step: Progress) -> str:
        if not step.total:
            return f"{step.task}…"
        amount = f"{step.done:,} of {step.total:,}" if self._counted else f"{step.done / step.total:.0%}"
        return f"{step.task}: {amount}"


class ContentOrAdvice(QStackedWidget):
    def __init__(self, content: QWidget, glyph: str, *buttons: QPushButton) -> None:
        super().__init__()
        self._content, self._buttons = content, buttons
        self.title, self.advice = label(role="title", wrap=True), label(role="muted", wrap=True)
        for text in (self.title, self.advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
            text.setMaximumWidth(460)
        lines = [row(STRETCH, Glyph(glyph, 48), STRETCH), _centred(self.title), _centred(self.advice)]
        self._empty = holder(column(STRETCH, *lines, row(STRETCH, *buttons, STRETCH), STRETCH, spacing=12))
        self.addWidget(self._empty)
        self.addWidget(content)

    def show_content(self) -> None:
        self.setCurrentWidget(self._content)

    def advise(self, title: str, advice: str, *offered: QPushButton) -> None:
        self.title.setText(title)
        self.advice.setText(advice)
        for button in self._buttons:
            button.setVisible(button in offered)
        self.setCurrentWidget(self._empty)


def _centred(text: QLabel) -> QHBoxLayout:
    layout = row(STRETCH, text, STRETCH)
    layout.setStretchFactor(text, 100)  # as wide as it may be, before the margins get any room
    return layout
