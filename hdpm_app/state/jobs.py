"""The bridge from slow work on background threads to callbacks on the window's thread."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from hdpm_app.state.failures import explain
from hdpm_core.base.errors import Stopped
from hdpm_core.base.events import Event, Listener, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import lower_priority, single_threaded

Result = TypeVar("Result")
_DELIVERY_MILLISECONDS = 40
_LONGEST_DELIVERY = 0.025  # seconds. The rest of a burst of events waits, so that the window can repaint


class Job:
    """One function on a thread of its own. The thread never touches Qt: it leaves events to be collected."""

    def __init__(
        self,
        work: Callable[[Monitor], Any],
        on_result: Callable[[Any], None] | None,
        on_event: Listener | None,
        on_end: Callable[[], None] | None,
    ) -> None:
        self.on_result, self.on_event, self.on_end = on_result, on_event, on_end
        self.result: Any = None
        self.failure: str | None = None
        self.succeeded = self.abandoned = False
        self.events: deque[Event] = deque()
        self._monitor = Monitor(self.events.append)
        self.thread = threading.Thread(target=self._run, args=(work,), name="hdpm-job")

    @property
    def stopping(self) -> bool:
        return self._monitor.stop.is_set()

    def stop(self) -> None:
        self._monitor.stop.set()

    def abandon(self) -> None:
        """Stop, and call nothing back."""
        self.abandoned = True
        self.stop()

    def _run(self, work: Callable[[Monitor], Any]) -> None:
        lower_priority()
        try:
            with single_threaded():  # jobs overlap, and OpenCV's limit must not change during its calls
                self.result = work(self._monitor)
            self.succeeded = True
        except Stopped:
            pass
        except Exception as error:
            self.failure = explain(error)


class Jobs(QObject):
    failed = Signal(str)
    emptied = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs: list[Job] = []
        self._closed = False
        self._timer = QTimer(self, interval=_DELIVERY_MILLISECONDS)
        self._timer.timeout.connect(self._deliver)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def start(
        self,
        work: Callable[[Monitor], Result],
        on_result: Callable[[Result], None] | None = None,
        *,
        on_event: Listener | None = None,
        on_end: Callable[[], None] | None = None,
    ) -> Job:
        """`on_end` follows success, failure and stopping alike, and comes before `on_result`."""
        job = Job(work, on_result, on_event, on_end)
        if not self._closed:
            self._jobs.append(job)
            job.thread.start()
            if not self._timer.isActive():
                self._timer.start()
        return job

    def close(self) -> None:
        """Ask every job to stop, and start no more. `emptied` follows when the last has ended."""
        self._closed = True
        for job in self._jobs:
            job.stop()

    def _deliver(self) -> None:
        for job in list(self._jobs):
            ended = not job.thread.is_alive()  # asked first, so that no last event is left behind
            deadline = time.monotonic() + _LONGEST_DELIVERY
            while job.events and time.monotonic() < deadline:
                event = job.events.popleft()
                overtaken = isinstance(event, Progress) and job.events and isinstance(job.events[0], Progress)
                if job.on_event and not job.abandoned and not overtaken:
                    job.on_event(event)
            if ended and not job.events:
                self._jobs.remove(job)
                self._conclude(job)
        if not self._jobs:
            self._timer.stop()
            self.emptied.emit()

    def _conclude(self, job: Job) -> None:
        if job.abandoned:
            return
        if job.failure is not None:
            self.failed.emit(job.failure)
        if job.on_end:
            job.on_end()
        if job.succeeded and job.on_result:
            job.on_result(job.result)


class CancellableTask(QObject):
    """One job at a time, whose progress is shown and which the user may cancel."""

    changed = Signal()

    def __init__(self, parent: QObject, jobs: Jobs) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._job: Job | None = None
        self.progress: Progress | None = None  # None while idle

    @property
    def running(self) -> bool:
        return self._job is not None

    def start(
        self,
        task: str,
        work: Callable[[Monitor], Result],
        on_result: Callable[[Result], None] | None = None,
        *,
        on_event: Listener | None = None,
    ) -> None:
        """It takes the place of the job before."""

        def hear(event: Event) -> None:
            if isinstance(event, Progress):
                self.progress = event
                self.changed.emit()
            elif on_event is not None:
                on_event(event)

        def end() -> None:
            # A closure over the job would make a cycle, and `gc.freeze` would then keep its result for good.
            job, self._job, self.progress = self._job, None, None
            if job and job.succeeded and on_result is not None:
                on_result(job.result)
            self.changed.emit()

        if self._job is not None:
            self._job.abandon()
        self._job = self._jobs.start(work, on_event=hear, on_end=end)
        hear(Progress(task, 0, 0))

    def cancel(self) -> None:
        if self._job is not None:
            self._job.abandon()
            self._job = self.progress = None
            self.changed.emit()
