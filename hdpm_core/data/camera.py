"""A camera as a source of frames. Whoever is slower than the camera gets the newest frame, and no backlog."""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.video import Frame, time_text

# Each picture's time on `perf_counter`, and a function that gives its RGB pixels. None means none just now.
Pictures = Generator[tuple[float, Callable[[], np.ndarray]] | None]

_STOP_CHECK = 0.1  # seconds
_ON_MACOS = sys.platform == "darwin"
_HOW_TO_ALLOW = " Allow it when macOS asks, or under Privacy & Security in System Settings, and try again."


class Camera:
    """The system's camera of this number. It is on only while `frames` is being read."""

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.name = f"camera {index}"
        self.damage: str | None = None  # as in `Video`
        self.on_each: Callable[[Frame], object] | None = (
            None  # gets the dropped frames too, on another thread
        )

    def ask_permission(self) -> None:
        """Call this on the main thread before reading `frames` on another: macOS asks the user only there."""
        if _ON_MACOS:
            _open_briefly(self.index)

    def frames(self, monitor: Monitor | None = None) -> Generator[Frame]:
        """Until the camera fails or the monitor is stopped. Numbers count the dropped frames too."""
        monitor, self.damage, frame = monitor or Monitor(), None, None
        with self._opened(monitor) as pictures, _Grabber(self, pictures) as grabber:
            while not monitor.stop.is_set():
                ended = not grabber.is_alive()  # asked first, so that no last frame is left behind
                if (newest := grabber.take()) is not None:
                    frame = newest
                    yield frame
                elif ended and frame is None:
                    raise HdpmError(f"Cannot use {self.name}: it gives no picture.")
                elif ended and frame is not None:
                    self.damage = (
                        f"{self.name.capitalize()} stopped giving pictures after {time_text(frame.time)}."
                    )
                    return

    @contextmanager
    def _opened(self, monitor: Monitor) -> Iterator[Pictures]:
        def pictures() -> Pictures:
            while (read := capture.read())[0]:
                yield time.perf_counter(), partial(np.ascontiguousarray, read[1][..., ::-1])

        capture = _open_device(self.index)
        try:
            if not capture.isOpened():
                raise HdpmError(
                    f"Cannot open {self.name}: there is none, another program is using it, "
                    f"or the system has not allowed this one to.{_HOW_TO_ALLOW if _ON_MACOS else ''}"
                )
            yield pictures()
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

    def __init__(self, camera: Camera, pictures: Pictures) -> None:
        super().__init__(name="hdpm-camera", daemon=True)
        self._camera, self._pictures, self._wanted = camera, pictures, True
        self._converting = threading.Lock()  # a stream's pictures share one converter
        self._arrived = threading.Condition()
        self._newest: tuple[int, float, Callable[[], np.ndarray]] | None = None

    def __enter__(self) -> "_Grabber":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted = False
        self.join()

    def run(self) -> None:
        number, start = 0, None
        for picture in self._pictures:
            if not self._wanted:
                return
            if picture is not None:
                taken, pixels = picture
                start = start or taken
                if (on_each := self._camera.on_each) is not None:
                    with self._converting:
                        pixels = pixels().view
                    on_each(Frame(number, taken - start, pixels()))
                with self._arrived:
                    self._newest, number = (number, taken - start, pixels), number + 1
                    self._arrived.notify()

    def take(self) -> Frame | None:
        """The newest frame, or None if there has been no new one for a moment."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest is not None, _STOP_CHECK)
            newest, self._newest = self._newest, None
        with self._converting:
            return newest and Frame(*newest[:2], newest[2]())
