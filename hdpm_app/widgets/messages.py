"""Messages that float over the page, so that nothing moves under the pointer when one arrives."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from hdpm_app.widgets.controls import Glyph, action, label, row, tool

_WIDTH = 620
_MOST_SHOWN = 4
_NEWS_MILLISECONDS = 6000


class Messages(QObject):
    """News fades by itself. An error stays until it is dismissed, or the user moves on to other work."""

    def __init__(self, host: QWidget) -> None:
        super().__init__(host)
        self._host = host
        self._shown: dict[str, QFrame] = {}
        host.installEventFilter(self)

    def texts(self) -> list[str]:
        return list(self._shown)

    def tell(self, text: str) -> None:
        frame = self._add(text, "message", Glyph("information-outline", 24))
        QTimer.singleShot(_NEWS_MILLISECONDS, frame, lambda: self._dismiss(text))

    def complain(self, text: str) -> None:
        self._add(text, "error", Glyph("alert-circle-outline", 24, "bad"))

    def clear(self) -> None:
        for text in self.texts():
            self._dismiss(text)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._arrange()
        return False

    def _add(self, text: str, role: str, glyph: Glyph) -> QFrame:
        self._dismiss(text)
        if len(self._shown) == _MOST_SHOWN:
            self._dismiss(min(self._shown, key=lambda old: self._shown[old].property("role") == "error"))
        frame = self._shown[text] = QFrame(self._host)
        frame.setProperty("role", role)
        words = label(text, wrap=True)
        words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        dismiss = tool(action(frame, "Dismiss", lambda: self._dismiss(text), glyph="close"))
        frame.setLayout(row(glyph, words, dismiss, margin=10, spacing=10, grow=words))
        frame.show()
        self._arrange()
        return frame

    def _dismiss(self, text: str) -> None:
        if (frame := self._shown.pop(text, None)) is not None:
            frame.hide()
            frame.deleteLater()
            self._arrange()

    def _arrange(self) -> None:
        bottom = self._host.height() - 20
        for frame in reversed(self._shown.values()):
            height = frame.heightForWidth(_WIDTH)
            frame.setGeometry((self._host.width() - _WIDTH) // 2, bottom - height, _WIDTH, height)
            frame.raise_()
            bottom -= height + 8
