"""The time that a task has left, at its rate so far."""

import time

_LEAST_SHARE_TO_ESTIMATE = 0.03


class Eta:
    def __init__(self) -> None:
        self._start: tuple[float, float] | None = None  # the time and the share done at the first report
        self._done = 0.0
        self._finish: float | None = None

    def advance(self, done: float) -> None:
        """`done` is 0 to 1. What came before the first report, such as compiling, is no part of the rate."""
        now = time.monotonic()
        if self._start is None or done < self._done:  # the task has begun, or begun again
            self._start, self._finish = (now, done), None
        elif done > max(self._done, self._start[1] + _LEAST_SHARE_TO_ESTIMATE):
            self._finish = now + (now - self._start[0]) * (1 - done) / (done - self._start[1])
        self._done = done

    def change_pace(self) -> None:
        """The rate is measured anew from here. The present estimate holds until there is another."""
        if self._start is not None:
            self._start = time.monotonic(), self._done

    def seconds_left(self) -> float | None:
        return None if self._finish is None else max(0.0, self._finish - time.monotonic())
