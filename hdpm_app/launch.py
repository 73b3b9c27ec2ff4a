"""Starts the window."""

import gc
import signal
import sys
import time
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontInfo, QPixmapCache
from PySide6.QtWidgets import QApplication

from hdpm_app.state.failures import explain
from hdpm_app.widgets.theme import font
from hdpm_app.window import MainWindow
from hdpm_core.base.workers import give_way

_SMALLEST_FONT_PIXELS = 13
_SLOW_COLLECTION = 0.02  # seconds


def run_window(path: Path | None = None, *, demo: bool = False, demo_folder: Path | None = None) -> int:
    """Show the window until it is closed, with the demo or with the dataset, run or model at `path`."""
    application = QApplication.instance() or QApplication(["hdpm"])
    window = create_window()
    window.show()
    if demo:
        window.workspace.open_demo(demo_folder)
    elif path is not None:
        window.workspace.open(path)

    favour_the_window()
    for interrupt in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interrupt, lambda *_: QTimer.singleShot(0, window.close))
    heartbeat = QTimer(window, interval=250)  # Python notices a signal only while it runs
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    return application.exec()


def favour_the_window() -> None:
    """A repaint takes the GIL many times, and waits this long for it each time that training holds it."""
    sys.setswitchinterval(0.001)
    give_way()
    gc.freeze()  # Qt's classes and the window, which would make the first full collection a slow one
    gc.callbacks.append(_ShortCollections())


class _ShortCollections:
    """A garbage collection halts every thread. What has survived a slow one is left out of all later ones.

    Such objects are mostly those of libraries and of Numba's compiler. Any without a cycle is still freed.
    """

    _began = 0.0

    def __call__(self, phase: str, _facts: object) -> None:
        if phase == "start":
            self._began = time.thread_time()
        elif time.thread_time() - self._began > _SLOW_COLLECTION:
            gc.freeze()


def create_window() -> MainWindow:
    """The window, with the application set up to suit it."""
    QApplication.setApplicationName("HDPM")
    QApplication.setStyle("Fusion")
    if QFontInfo(QApplication.font()).pixelSize() < _SMALLEST_FONT_PIXELS:
        QApplication.setFont(font(_SMALLEST_FONT_PIXELS))
    QPixmapCache.setCacheLimit(64 * 1024)  # in KiB: room for a large photo at half size
    window = MainWindow()
    sys.excepthook = lambda _kind, error, _traceback: window.messages.complain(explain(error))
    return window
