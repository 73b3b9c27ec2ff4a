"""Showing a job's events on standard error, and turning Ctrl+C into its stop flag."""

import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from hdpm_app.cli.output import note, plain
from hdpm_app.state.eta import Eta
from hdpm_app.state.wording import time_left
from hdpm_core.base.events import Event, Notice, Progress
from hdpm_core.base.monitor import Monitor

SECONDS_BETWEEN_LINES = 5.0

# Lets a command show events of its own as `Notice` and `Progress`.
Translator = Callable[[Event], list[Event]]


@contextmanager
def monitored(translate: Translator = lambda event: [event], *, printing: bool = False) -> Iterator[Monitor]:
    """A monitor that draws bars on a terminal, and elsewhere writes a line now and then.

    A bar that is redrawn would run through the rows that a command is `printing` as they come.
    """
    console = Console(stderr=True)
    display = (
        _Bars(console) if console.is_interactive and not (printing and sys.stdout.isatty()) else _Lines()
    )
    lock = threading.Lock()

    def listen(event: Event) -> None:
        with lock:
            for shown in translate(event):
                if isinstance(shown, Notice):
                    note(shown.message)
                elif isinstance(shown, Progress):
                    display.advance(shown)

    monitor = Monitor(listen)

    def stop(*_: object) -> None:
        monitor.stop.set()
        # A second Ctrl+C ends the process at once, which is safe since every file is written atomically.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield monitor
    finally:
        signal.signal(signal.SIGINT, previous)
        display.close()


class _Bars:
    def __init__(self, console: Console) -> None:
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._tasks: dict[str, bars.TaskID] = {}
        self._bars.start()
        console.show_cursor()  # or a second Ctrl+C would leave the terminal without one

    def advance(self, step: Progress) -> None:
        if step.task not in self._tasks:
            self._tasks[step.task] = self._bars.add_task(plain(step.task))
        self._bars.update(self._tasks[step.task], completed=step.done, total=step.total)
        if step.done >= step.total:
            self._bars.remove_task(self._tasks.pop(step.task))

    def close(self) -> None:
        self._bars.stop()


class _Lines:
    """Quick jobs stay silent, and long ones do not flood a log."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()
        self._etas: defaultdict[str, Eta] = defaultdict(Eta)

    def advance(self, step: Progress) -> None:
        share, eta = step.done / max(step.total, 1), self._etas[step.task]
        eta.advance(share)
        if time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            left = eta.seconds_left()
            note(f"{step.task}: {share:.0%}" + (f", {time_left(left)}" if left else ""))

    def close(self) -> None:
        """Nothing is left on the screen to clear."""
