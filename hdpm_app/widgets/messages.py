"""The strip of messages under the pages."""

from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from hdpm_app.widgets import dialogs
from hdpm_app.widgets.controls import Glyph, action, column, label, row, tool

_LINE_HEIGHT = 26
_MOST_SHOWN = 3
_NEWS_MILLISECONDS = 8000
_OFFER_MILLISECONDS = 30_000


class Messages(QFrame):
    """News fades by itself. An error stays until it is dismissed, or the user moves on to other work.

    A message covers nothing. Room for one line is kept free, so as a rule it moves nothing either.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("messages")
        self.setAccessibleName("Messages")
        self._shown: dict[str, QFrame] = {}
        self._rows = column(spacing=0)
        self._spare = QWidget()
        self._spare.setFixedHeight(_LINE_HEIGHT)
        self._rows.addWidget(self._spare)
        self.setLayout(self._rows)

    def texts(self) -> list[str]:
        return list(self._shown)

    def tell(self, text: str, written: Path | None = None) -> None:
        """News of a `written` file or folder offers to open it, and stays longer."""
        for old, frame in list(self._shown.items()):
            if frame.property("role") == "message":
                self._dismiss(old)
        frame = self._add(text, "message", Glyph("information-outline", 18), written)
        QTimer.singleShot(
            _OFFER_MILLISECONDS if written else _NEWS_MILLISECONDS, frame, lambda: self._dismiss(text)
        )

    def complain(self, text: str) -> None:
        self._add(text, "error", Glyph("alert-circle-outline", 18, "bad"))

    def clear(self) -> None:
        for text in self.texts():
            self._dismiss(text)

    def _add(self, text: str, role: str, glyph: Glyph, written: Path | None = None) -> QFrame:
        self._dismiss(text)
        if len(self._shown) == _MOST_SHOWN:
            self._dismiss(min(self._shown, key=lambda old: self._shown[old].property("role") == "error"))
        frame = self._shown[text] = QFrame()
        frame.setProperty("role", role)
        words = label(text, wrap=True)
        words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        words.setMinimumWidth(1)  # or a long path would widen the window
        tools = [tool(action(frame, "Dismiss", lambda: self._dismiss(text), glyph="close"))]
        if written is not None:
            tools.insert(
                0, tool(action(frame, "Open", lambda: self._open(written), glyph="open-in-new"), text=True)
            )
        for control in tools:
            control.setFixedHeight(_LINE_HEIGHT)
        layout = row(glyph, words, *tools, grow=words)
        layout.setContentsMargins(10, 0, 6, 0)
        frame.setLayout(layout)
        self._rows.addWidget(frame)
        self._spare.hide()
        frame.show()
        return frame

    def _open(self, path: Path) -> None:
        if not dialogs.reveal(path):
            self.tell(f"No program answered to open {path}.")

    def _dismiss(self, text: str) -> None:
        if (frame := self._shown.pop(text, None)) is not None:
            frame.hide()
            frame.deleteLater()
            self._spare.setVisible(not self._shown)
