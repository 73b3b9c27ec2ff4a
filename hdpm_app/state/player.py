"""The work behind the video view, on jobs' threads: seeking, playing in real time, and watching a camera.

A frame is always shown with its own boxes. If the model is slower than the video, frames are dropped.
"""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from PySide6.QtGui import QImage

from hdpm_app.state.frame_search import FrameSearch
from hdpm_app.state.pictures import to_image
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map, thread_count
from hdpm_core.data.camera import Camera
from hdpm_core.data.video import Frame, Video
from hdpm_core.ops.detections import Detections

_LULL = 0.1  # seconds without a search for the screen, after which other work goes on
_AHEAD = 2  # frames for each thread, so that none idles while a frame waits for its moment
_device = threading.Lock()  # a camera must have been released before one is opened again


class Shown(NamedTuple):
    frame: Frame
    image: QImage
    detections: Detections | None  # down to the slider's floor; None if the frame has not been searched

    @staticmethod
    def of(frame: Frame, detections: Detections | None) -> "Shown":
        return Shown(frame, to_image(frame.image), detections)


class Screen:
    """Holds only the newest frame for the window to take, so none queue up while the window is busy."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._newest: Shown | None = None

    def post(self, shown: Shown, unless: threading.Event | None = None) -> None:
        with self._lock:
            if not (unless and unless.is_set()):
                self._newest = shown

    def take(self) -> Shown | None:
        with self._lock:
            newest, self._newest = self._newest, None
        return newest


class Precedence:
    """Lets the frames for the screen go before those of the scan."""

    def __init__(self) -> None:
        self._searches: set[int] = set()  # the threads that are searching a frame for the screen
        self._busy_until = 0.0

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
    def in_front(self) -> Iterator[None]:
        self._searches.add(threading.get_ident())
        try:
            yield
        finally:
            self._busy_until = time.monotonic() + _LULL
            self._searches.discard(threading.get_ident())


class FilePlayer:
    """Its jobs take turns with one reader, so that stepping forwards needs no seek."""

    def __init__(self, video: Video, screen: Screen, precedence: Precedence) -> None:
        self.video, self._screen, self._precedence = video, screen, precedence
        self._reader, self._turn = video.reader(), threading.Lock()

    def show(self, number: int, search: FrameSearch, monitor: Monitor) -> None:
        with self._turn:
            monitor.check()
            if (frame := self._reader.read(number)) is None:
                return
            # Even if another seek has overtaken this one, or nothing would show during a drag.
            self._screen.post(shown := Shown.of(frame, search.known(frame.number)))
        if shown.detections is None:
            with self._precedence.in_front():
                self._screen.post(shown._replace(detections=monitor.call(search, frame)), unless=monitor.stop)

    def play(self, first: int, search: FrameSearch, tracked: Callable[[int], bool], monitor: Monitor) -> None:
        """This thread decodes, the pool searches a few frames ahead of the screen, and the window paints."""
        video, number = self.video, first  # the next to decode
        zero: float | None = None  # when the video would have begun, by the first frame's arrival

        def has_boxes(number: int) -> bool:
            return number >= len(video) or tracked(number) or search.knows(number)

        def search_is_due() -> bool:
            return not all(map(has_boxes, range(number, number + _AHEAD * thread_count())))

        def frames(searching: bool) -> Iterator[Frame]:
            nonlocal number
            ready = video.times[number]  # when the pool will have searched what it was given
            while number < len(video) and search_is_due() == searching:
                with self._turn:
                    monitor.check()
                    frame = self._reader.read(number)
                if frame is None:
                    number = len(video)
                    return
                yield frame
                now = -math.inf if zero is None else time.monotonic() - zero
                number = max(frame.number + 1, video.number_at(now))
                if not has_boxes(number):
                    ready = max(ready + search.seconds / thread_count(), now + search.seconds)
                    number = max(number, video.number_at(ready))

        def boxes(frame: Frame) -> tuple[Frame, Detections | None]:
            if has_boxes(frame.number):
                return frame, search.known(frame.number)
            with self._precedence.in_front():
                return frame, monitor.call(search, frame)

        while number < len(video):
            # Frames that need no search keep out of the pool, where they would wait behind the scan's.
            due = search_is_due()
            for frame, found in parallel_map(boxes, frames(due), _AHEAD) if due else map(boxes, frames(due)):
                shown = Shown.of(frame, found)
                zero = time.monotonic() - frame.time if zero is None else zero
                monitor.stop.wait(max(zero + frame.time - time.monotonic(), 0))
                self._screen.post(shown, unless=monitor.stop)

    def close(self) -> None:
        with self._turn:
            self._reader.close()


def watch(
    camera: Camera, search: Callable[[Frame], Detections], screen: Screen, monitor: Monitor
) -> Generator[tuple[Frame, Detections]]:
    """Passes each searched frame on, and shows it unless `on_each` shows all. A stop is its ordinary end."""
    with _device:
        if monitor.stop.is_set():
            return
        with closing(camera.frames(monitor)) as frames:
            for frame in frames:
                detections = search(frame)
                if camera.on_each is None:
                    screen.post(Shown.of(frame, detections), unless=monitor.stop)
                yield frame, detections
