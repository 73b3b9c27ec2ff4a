"""A camera as a source of frames. Whoever is slower than the camera gets the newest frame, and no backlog."""

import sys
import threading
import time
from collections.abc import Generator
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.video import Frame, time_text

_STOP_CHECK = 0.1  # seconds
_ON_MACOS = sys.platform == "darwin"
_HOW_TO_ALLOW = " Allow it when macOS asks, or under Privacy & Security in System Settings, and try again."


class Camera:
    """The system's camera of this number. It is on only while `frames` is being read."""

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.name = f"camera {index}"
        self.damage: str | None = None  # as in `Video`

    def ask_permission(self) -> None:
        """Call this on the main thread before reading `frames` on another: macOS asks the user only there."""
        if _ON_MACOS:
            _open_briefly(self.index)

    def frames(self, monitor: Monitor | None = None) -> Generator[Frame]:
        """Until the camera fails or the monitor is stopped. Numbers count the dropped frames too."""
        stop = (monitor or Monitor()).stop
        capture, self.damage, frame = _open_device(self.index), None, None
        try:
            if not capture.isOpened():
                raise HdpmError(
                    f"Cannot open {self.name}: there is none, another program is using it, "
                    f"or the system has not allowed this one to.{_HOW_TO_ALLOW if _ON_MACOS else ''}"
                )
            with _Grabber(capture) as grabber:
                while not stop.is_set():
                    ended = not grabber.is_alive()  # asked first, so that no last frame is left behind
                    if (newest := grabber.take()) is not None:
                        frame = newest
                        yield frame
                    elif ended and frame is None:
                        raise HdpmError(f"Cannot use {self.name}: it gives no picture.")
                    elif ended and frame is not None:
                        self.damage = (
                            f"Camera {self.index} stopped giving pictures after {time_text(frame.time)}."
                        )
                        return
        finally:
            capture.release()


@cache
def _open_briefly(index: int) -> None:
    """OpenCV puts the question as it opens a camera, and does not wait for the answer."""
    _open_device(index).release()


def _open_device(index: int) -> Any:
    import cv2  # which, unlike FFmpeg, knows a camera by the same number on every system

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2.VideoCapture(index)


class _Grabber(threading.Thread):
    """Drains the driver's queue, in which frames would grow old."""

    def __init__(self, capture: Any) -> None:
        super().__init__(name="hdpm-camera", daemon=True)
        self._capture, self._wanted = capture, True
        self._arrived = threading.Condition()
        self._newest: tuple[int, float, np.ndarray] | None = None

    def __enter__(self) -> "_Grabber":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted = False
        self.join()

    def run(self) -> None:
        start = None
        for number in count():
            succeeded, bgr = self._capture.read()
            if not (succeeded and self._wanted):
                return
            now = time.perf_counter()
            start = start or now
            with self._arrived:
                self._newest = number, now - start, bgr
                self._arrived.notify()

    def take(self) -> Frame | None:
        """The newest frame, or None if there has been no new one for a moment."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest is not None, _STOP_CHECK)
            newest, self._newest = self._newest, None
        return newest and Frame(*newest[:2], np.ascontiguousarray(newest[2][..., ::-1]))
