"""The work behind the video view, on jobs' threads: seeking, playing in real time, and watching a camera.

A frame is always shown with its own detections. If the model is slower than the video, frames are dropped.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from PySide6.QtGui import QImage

from hdpm_app.state.frame_search import FrameSearch
from hdpm_app.state.pictures import to_image
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, Video
from hdpm_core.ops.detections import Detections

_LULL = 0.1  # seconds without a search for the screen, after which other work goes on
_device = threading.Lock()  # a camera must have been released before one is opened again


class Shown(NamedTuple):
    frame: Frame
    image: QImage
    detections: Detections | None  # down to the slider's floor; None while the frame is being searched


class Screen:
    """Holds only the newest frame for the window to take, so none queue up while the window is busy."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._newest: Shown | None = None

    def post(
        self, frame: Frame, detections: Detections | None, unless: threading.Event | None = None
    ) -> None:
        shown = Shown(frame, to_image(frame.image), detections)
        with self._lock:
            if not (unless and unless.is_set()):
                self._newest = shown

    def take(self) -> Shown | None:
        with self._lock:
            newest, self._newest = self._newest, None
        return newest


class FilePlayer:
    """Its jobs take turns with one reader, so that stepping forwards needs no seek."""

    def __init__(self, video: Video, screen: Screen) -> None:
        self.video, self._screen = video, screen
        self._reader, self._turn = video.reader(), threading.Lock()
        self._searches: set[int] = set()  # the threads that are searching a frame for the screen
        self._busy_until = 0.0

    def show(self, number: int, search: FrameSearch, monitor: Monitor) -> None:
        with self._turn:
            monitor.check()
            if (frame := self._reader.read(number)) is None:
                return
            # Even if another seek has overtaken this one, or nothing would show during a drag.
            self._screen.post(frame, known := search.known(frame))
        if known is None:
            with self._in_front():
                self._screen.post(frame, monitor.call(search, frame), unless=monitor.stop)

    def play(self, number: int, search: FrameSearch, monitor: Monitor) -> None:
        video = self.video
        zero = time.monotonic() - video.times[number]
        while True:
            with self._turn:
                monitor.check()
                if (frame := self._reader.read(number)) is None:
                    return
            if (detections := search.known(frame)) is None:
                with self._in_front():
                    detections = monitor.call(search, frame)
            monitor.stop.wait(max(zero + frame.time - time.monotonic(), 0))
            self._screen.post(frame, detections, unless=monitor.stop)
            number = max(frame.number + 1, video.number_at(time.monotonic() - zero))

    def close(self) -> None:
        with self._turn:
            self._reader.close()

    def in_background(self, numbers: Iterable[int], monitor: Monitor) -> Iterator[int]:
        """The numbers, held back while a frame is being searched for the screen.

        That search is many short tasks, and each would otherwise wait in the pool behind whole frames.
        """
        for number in numbers:
            while self._searches or time.monotonic() < self._busy_until:
                monitor.stop.wait(_LULL)
                monitor.check()
            yield number

    @contextmanager
    def _in_front(self) -> Iterator[None]:
        self._searches.add(threading.get_ident())
        try:
            yield
        finally:
            self._busy_until = time.monotonic() + _LULL
            self._searches.discard(threading.get_ident())


def watch(
    camera: Camera, search: Callable[[Frame], Detections], screen: Screen, monitor: Monitor
) -> Generator[tuple[Frame, Detections]]:
    """Shows each searched frame and passes it on. Stopping the monitor is its ordinary end."""
    with _device:
        if monitor.stop.is_set():
            return
        with closing(camera.frames(monitor)) as frames:
            for frame in frames:
                screen.post(frame, detections := search(frame), unless=monitor.stop)
                yield frame, detections
