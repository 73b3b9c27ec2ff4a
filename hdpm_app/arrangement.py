"""Keeps the window's size and place, and the dividers between its panes, from one sitting to the next."""

from collections.abc import Iterator

from PySide6.QtCore import QByteArray, QEvent, QObject
from PySide6.QtWidgets import QSplitter, QStackedWidget

from hdpm_app.state.preferences import Preferences

_WINDOW = "window"


class Arrangement(QObject):
    def __init__(self, pages: QStackedWidget, preferences: Preferences) -> None:
        """Qt ignores a damaged entry, and brings a window back from a screen that has gone."""
        super().__init__(pages.window())
        self._window, self._preferences = pages.window(), preferences
        self._splitters = dict(_named_splitters(pages))
        self._usual = {name: splitter.saveState() for name, splitter in self._splitters.items()}
        for name, text in preferences.layout.items():
            state = QByteArray.fromBase64(text.encode(errors="replace"))
            if name == _WINDOW:
                self._window.restoreGeometry(state)
            elif name in self._splitters:
                self._splitters[name].restoreState(state)
        self._window.installEventFilter(self)

    def reset_panes(self) -> None:
        for name, splitter in self._splitters.items():
            splitter.restoreState(self._usual[name])

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and self._window.isVisible():
            states = {name: splitter.saveState() for name, splitter in self._splitters.items()}
            states[_WINDOW] = self._window.saveGeometry()
            self._preferences.remember_layout(
                {name: state.toBase64().toStdString() for name, state in states.items()}
            )
        return False


def _named_splitters(pages: QStackedWidget) -> Iterator[tuple[str, QSplitter]]:
    for page in filter(None, map(pages.widget, range(pages.count()))):
        for number, splitter in enumerate(page.findChildren(QSplitter)):
            yield f"{type(page).__name__}/{number}", splitter
