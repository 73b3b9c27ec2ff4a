import _thread
import ctypes
import os
import signal
import subprocess
import sys
import threading

import pytest

from hdpm_core.base import workers
from hdpm_core.base.errors import Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map


def test_results_come_in_order_also_from_nested_maps():
    sums = parallel_map(lambda n: sum(parallel_map(lambda k: k, range(n))), range(40))
    assert list(sums) == [n * (n - 1) // 2 for n in range(40)]


def test_a_named_task_reports_its_progress():
    events = []
    assert list(Monitor(events.append).map(str, [5, 6], "Counting")) == ["5", "6"]
    assert events == [Progress("Counting", 1, 2), Progress("Counting", 2, 2)]


def test_the_stop_flag_ends_a_map_early():
    stop, ran = threading.Event(), []
    with pytest.raises(Stopped):
        list(Monitor(stop=stop).map(lambda item: (ran.append(item), stop.set()), range(10_000)))
    assert 0 < len(ran) < 1000


def test_ctrl_c_is_heeded_during_a_long_task_although_it_wakes_no_thread():
    stop = threading.Event()

    def long_task(_):
        stop.wait(0.05)  # for the main thread to fall asleep
        _thread.interrupt_main()  # as on Windows, this only marks the handler as due
        return stop.wait(30)

    previous = signal.signal(signal.SIGINT, lambda *_: stop.set())
    try:
        assert list(parallel_map(long_task, [0])) == [True]
    finally:
        signal.signal(signal.SIGINT, previous)


def urgency(_=None):
    """Of the calling thread. More is sooner."""
    if sys.platform == "win32":
        return ctypes.windll.kernel32.GetThreadPriority(ctypes.c_void_p(-2))
    if sys.platform == "darwin":
        return ctypes.CDLL(None).qos_class_self()
    return -os.getpriority(os.PRIO_PROCESS, threading.get_native_id())


def test_giving_way_lowers_the_priority_of_the_pool_alone(monkeypatch):
    if (before := urgency()) == -19:
        pytest.skip("the tests have the lowest priority already")
    monkeypatch.setattr(workers, "_pool", None)
    monkeypatch.setattr(workers, "_giving_way", False)
    workers.give_way()
    assert max(parallel_map(urgency, range(4))) < before == urgency()


def test_a_pool_that_a_lowered_thread_starts_is_no_lower_than_it(monkeypatch):
    def job():
        workers.lower_priority()
        found.extend([urgency(), *parallel_map(urgency, range(4))])

    found = []
    monkeypatch.setattr(workers, "_pool", None)
    monkeypatch.setattr(workers, "_giving_way", True)
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()
    assert len(found) == 5 and len(set(found)) == 1


def test_a_job_on_any_thread_holds_the_libraries_to_one_thread_and_then_gives_the_callers_back():
    script = """
from concurrent.futures import ThreadPoolExecutor
import cv2, scipy.linalg, threadpoolctl
from hdpm_core.base.workers import parallel_map

def threads(_=None):
    return {cv2.getNumThreads(), *(each["num_threads"] for each in threadpoolctl.threadpool_info())}

def job():
    print(next(parallel_map(threads, range(9))), threads())

cv2.setNumThreads(3), threadpoolctl.threadpool_limits(3)
with ThreadPoolExecutor(1) as other:
    job(), other.submit(job).result()
    cv2.setNumThreads(2), threadpoolctl.threadpool_limits(2)  # the caller can still set its own
    other.submit(job).result(), job()
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines == ["{1} {3}", "{1} {3}", "{1} {2}", "{1} {2}"]
