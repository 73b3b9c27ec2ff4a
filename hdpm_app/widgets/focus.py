"""The keyboard's focus: shows where it is, and lets Space press the button that has it."""

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication, QComboBox, QLineEdit, QPushButton, QSlider, QToolButton, QWidget

from hdpm_app.widgets.theme import colour

_STYLED = (QComboBox, QLineEdit, QPushButton, QSlider, QToolButton)


class FocusRings(QObject):
    """They appear once a key has moved the focus, so those who use the mouse never see them."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window, self._wanted = window, False
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._follow)

    def step(self, forwards: bool) -> None:
        """As Tab does, but also out of a widget that keeps Tab for itself."""
        self._wanted = True
        self._window.focusNextPrevChild(forwards)

    def _follow(self, _old: QWidget | None, new: QWidget | None) -> None:
        if new is None:  # as when the window is being destroyed
            return
        self._wanted |= self._window.testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        if (
            self._wanted
            and self._window.isAncestorOf(new)
            and new.focusPolicy() & Qt.FocusPolicy.TabFocus
            and not isinstance(new, _STYLED)
            and not any(ring.isVisible() for ring in new.findChildren(_Ring))
        ):
            _Ring(new).show()


class SpaceForButtons(QObject):
    """Space also accepts a proposal. A control that only the keyboard can give the focus to goes first."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            focused = QApplication.focusWidget()
            if (
                event.key() == Qt.Key.Key_Space
                and focused
                and focused.focusPolicy() == Qt.FocusPolicy.TabFocus
            ):
                event.accept()
                return True
        return False


class _Ring(QWidget):
    """Lies over its parent until that loses the focus."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.resize(parent.size())
        parent.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.resize(watched.size())
        elif event.type() == QEvent.Type.FocusOut:
            self.hide()
            self.deleteLater()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour("accent"), 1.5))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), 5, 5)
