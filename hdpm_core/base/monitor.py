"""The link between a long job and whoever started it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from hdpm_core.base.errors import Stopped
from hdpm_core.base.events import Event, Listener, Progress
from hdpm_core.base.workers import in_pool, parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_task_monitor: ContextVar["Monitor"] = ContextVar("task_monitor")


@dataclass(frozen=True)
class Monitor:
    """Carries events out of a job, and the stop flag into it. The listener is called on the job's threads.

    For example:

        monitor = Monitor(print)
        threading.Timer(60, monitor.stop.set).start()  # the call then raises `Stopped`
        train(dataset, None, "run", monitor=monitor)
    """

    listener: Listener | None = None
    stop: threading.Event = field(default_factory=threading.Event)

    def report(self, event: Event) -> None:
        if self.listener is not None:
            self.listener(event)

    def check(self) -> None:
        """Raise `Stopped` if the stop flag is set."""
        if self.stop.is_set():
            raise Stopped

    def call(self, function: Callable[[Item], Result], item: Item) -> Result:
        """`function(item)` on this thread, with `check_stop` heeding the stop flag."""
        self.check()
        token = _task_monitor.set(self)
        try:
            return function(item)
        finally:
            _task_monitor.reset(token)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], task: str | None = None
    ) -> Iterator[Result]:
        """`parallel_map` that heeds the stop flag, and reports progress if the task has a name."""
        for done, result in enumerate(parallel_map(partial(self.call, function), items), start=1):
            if task is not None:
                self.report(Progress(task, done, len(items)))
            yield result


def task_monitor() -> Monitor:
    """For long work deep inside `Monitor.call` or `map`: that monitor.

    A task that runs beside others reports nothing, since their progress would mix.
    """
    monitor = _task_monitor.get(None) or Monitor()
    return Monitor(None, monitor.stop) if in_pool() else monitor


def check_stop() -> None:
    """For long work deep inside `Monitor.call` or `map`: raise `Stopped` if that monitor's flag is set."""
    if monitor := _task_monitor.get(None):
        monitor.check()
