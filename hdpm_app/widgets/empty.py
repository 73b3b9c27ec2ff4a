"""What a page shows while it has nothing else: the reason, and what to do next."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QLabel, QPushButton, QStackedWidget, QWidget

from hdpm_app.widgets.controls import STRETCH, Glyph, column, holder, label, row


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
        for each in self._buttons:
            each.setVisible(each in offered)
        self.setCurrentWidget(self._empty)


def _centred(text: QLabel) -> QHBoxLayout:
    layout = row(STRETCH, text, STRETCH)
    layout.setStretchFactor(text, 100)  # as wide as it may be, before the margins get any room
    return layout
