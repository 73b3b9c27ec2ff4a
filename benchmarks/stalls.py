"""Finds the moments when the window's event loop stands still, and what each thread was doing. Linux only.

A thread of its own samples the others' stacks and processor clocks. It needs the GIL to do so, so where its
samples stop too, another thread held the GIL, and the next sample shows that thread just after the call.
"""

import gc
import sys
import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from traceback import walk_stack
from types import FrameType
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer

STALL = 0.1  # seconds
_TICK_MILLISECONDS, _SAMPLE_SECONDS = 5, 0.01
_SHOWN, _FRAMES = 6, 3


class _Sample(NamedTuple):
    at: float
    collections: int  # full ones so far. A callback would itself hand the GIL over, and so hide stalls
    threads: dict[int, tuple[float, str]]  # each one's processor time, and where it is


class _Gap(NamedTuple):
    start: float
    seconds: float
    own: float  # processor time of the window's thread
    doing: str


class StallWatch:
    def __init__(self, doing: Callable[[], str], least: float = STALL) -> None:
        """Gaps of over `least` seconds are explained."""
        self._doing, self._least = doing, least
        self._samples: list[_Sample] = []
        self._gaps: list[_Gap] = []
        self._last = time.monotonic(), time.thread_time()
        self._ticker = QTimer(interval=_TICK_MILLISECONDS, timerType=Qt.TimerType.PreciseTimer)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start()
        threading.Thread(target=self._sample, daemon=True).start()

    def report(self, during: str) -> Iterator[str]:
        """On the time since the last report."""
        self._tick()
        gaps, self._gaps = sorted(self._gaps, key=lambda gap: -gap.seconds), []
        stalls = sum(gap.seconds > STALL for gap in gaps)
        yield (
            f"Event loop {during}: longest gap {1000 * gaps[0].seconds:.0f} ms, {stalls} over 100 ms; "
            f"at most {1000 * max(gap.own for gap in gaps):.0f} ms of its own processor time"
        )
        for gap in gaps[:_SHOWN]:
            if gap.seconds > self._least:
                yield f"    {1000 * gap.seconds:.0f} ms: {gap.doing}"
                yield from (f"        {line}" for line in self._explain(gap))
        del self._samples[:-2]
        self._last = time.monotonic(), time.thread_time()

    def _tick(self) -> None:
        (start, used), self._last = self._last, (time.monotonic(), time.thread_time())
        self._gaps.append(_Gap(start, self._last[0] - start, self._last[1] - used, self._doing()))

    def _sample(self) -> None:
        while True:
            frames, threads = sys._current_frames(), {}
            for thread in threading.enumerate():
                if thread.native_id and thread.ident in frames and thread is not threading.current_thread():
                    with suppress(OSError):  # it has just ended, which pthread_getcpuclockid may not survive
                        used = time.clock_gettime(~thread.native_id << 3 | 6)
                        threads[thread.native_id] = used, _place(frames[thread.ident])
            del frames
            self._samples.append(_Sample(time.monotonic(), gc.get_stats()[2]["collections"], threads))
            time.sleep(_SAMPLE_SECONDS)

    def _explain(self, gap: _Gap) -> Iterator[str]:
        window, end = threading.get_native_id(), gap.start + gap.seconds
        first, last = (bisect_left(self._samples, at, key=lambda each: each.at) for at in (gap.start, end))
        samples = self._samples[max(0, first - 1) : last + 1]
        places = Counter(each.threads[window][1] for each in samples[1:-1])
        where = "".join(f"; {place}" for place, _ in places.most_common(1))
        yield f"the window's own thread worked for {1000 * gap.own:.0f} ms{where}"
        if samples[-1].collections > samples[0].collections:
            yield "there was a full garbage collection"
        for before, after in pairwise(samples):
            if after.at - before.at > gap.seconds / 3:
                yield f"the GIL was held for {1000 * (after.at - before.at):.0f} ms, in which these worked:"
                for thread, (used, place) in after.threads.items():
                    if (work := used - before.threads.get(thread, (0, ""))[0]) > _SAMPLE_SECONDS:
                        yield f"    {1000 * work:.0f} ms, up to {place}"


def _place(frame: FrameType) -> str:
    stack = ((each.f_code, line) for each, line in walk_stack(frame))
    named = (
        f"{'/'.join(code.co_filename.split('/')[-2:])}:{line} {code.co_name}"
        for code, line in stack
        if not code.co_filename.startswith("<")
    )
    return " < ".join(islice(named, _FRAMES))
