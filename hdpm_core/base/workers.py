"""The one owner of parallelism: kernels are serial and release the GIL, and this pool runs them."""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from hdpm_core.base.errors import HdpmError

Item = TypeVar("Item")
Result = TypeVar("Result")

THREAD_NAME = "hdpm-worker"
# Each caller queues only this many tasks per thread, so a detection during training soon has its turn.
_TASKS_AHEAD = 4
_SECONDS_BETWEEN_WAKINGS = 0.2
# Only a little lower: a worker that is kept off the cores while it holds the GIL halts the window too.
_NICENESS, _THREAD_PRIORITY_BELOW_NORMAL = 4, -1
_QOS_CLASS_UTILITY = 0x11  # the class below it would keep to Apple's slow efficiency cores

_lock = threading.RLock()  # the garbage collector may end a holder at any time
_pool: ThreadPoolExecutor | None = None
_giving_way = False
_holders = 0  # of `single_threaded`
_earlier_limits: Any = None
_thread_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return _thread_count


def set_thread_count(count: int) -> None:
    """Size the pool for jobs that start from now on. Results never depend on it."""
    global _pool, _thread_count
    if count < 1:
        raise HdpmError(f"The number of threads must be at least 1, not {count}.")
    with _lock:
        _pool, _thread_count = None, count


def give_way() -> None:
    """Run the pool at a low priority from now on, so that a window never waits for a core."""
    global _pool, _giving_way
    with _lock:
        _pool, _giving_way = None, True


def in_pool() -> bool:
    return threading.current_thread().name.startswith(THREAD_NAME)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = _TASKS_AHEAD
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. Inside a task, it runs on that task's thread."""
    if in_pool():
        yield from map(function, items)
        return
    pool = _shared_pool()
    pending: deque[Future[Result]] = deque()
    with single_threaded():
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) >= ahead * _thread_count:
                    yield _next_result(pending)
            while pending:
                yield _next_result(pending)
        finally:
            wait([future for future in pending if not future.cancel()])


def _next_result(pending: deque[Future[Result]]) -> Result:
    """On Windows, Ctrl+C wakes no waiting thread, and its handler runs only once the main thread is awake."""
    while not pending[0].done():
        with suppress(TimeoutError):
            pending[0].exception(_SECONDS_BETWEEN_WAKINGS)
    return pending.popleft().result()


def _shared_pool() -> ThreadPoolExecutor:
    global _pool
    with _lock:
        if _pool is None:
            _keep_scratch_memory()
            _pool = ThreadPoolExecutor(_thread_count, THREAD_NAME, lower_priority)
        return _pool


def lower_priority() -> None:
    """Of the calling thread alone, and only after `give_way`."""
    if not _giving_way:
        return
    if sys.platform == "win32":
        system = ctypes.WinDLL("kernel32")
        system.GetCurrentThread.restype = ctypes.c_void_p
        system.SetThreadPriority(ctypes.c_void_p(system.GetCurrentThread()), _THREAD_PRIORITY_BELOW_NORMAL)
    elif sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(_QOS_CLASS_UTILITY, 0)
    elif sys.platform == "linux":
        with suppress(OSError):
            main = os.getpriority(os.PRIO_PROCESS, os.getpid())  # a thread starts with its maker's
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), main + _NICENESS)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS and OpenCV to one thread. The limit is the whole process's, so the last holder lifts it."""
    import cv2  # it is slow to load

    global _holders, _earlier_limits
    with _changing_limits():
        _holders += 1
        # Every time, since scikit-learn and the caller set and restore these limits too.
        limits = cv2.getNumThreads(), _libraries().limit(limits=1)
        _earlier_limits = _earlier_limits or limits
        if limits[0] != 1:
            cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _changing_limits():
            _holders -= 1
            if not _holders:
                cv2.setNumThreads(_earlier_limits[0])
                _earlier_limits[1].restore_original_limits()
                _earlier_limits = None


@contextmanager
def _changing_limits() -> Iterator[None]:
    """threadpoolctl lets one thread control OpenBLAS, the first to set its limit, and ignores the others."""
    with _lock:
        OpenBLASController.clear_controlling_thread(force=True)
        yield
        OpenBLASController.clear_controlling_thread()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (a BLAS can be limited only once it is loaded)

    return ThreadpoolController()


def _keep_scratch_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones instead of faulting them in anew."""
    np.empty(30 * 2**20, np.uint8)
