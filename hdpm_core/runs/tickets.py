"""Who may write a class's folder when a cluster trains a run.

Dask cannot interrupt a task, and may start it twice. So a worker trains only while a file, its ticket, is in
the run's folder, and it holds a lock for its class.
"""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.files import atomic_write

_SECONDS_TO_STOP = 60


class Recalled(threading.Event):
    """A stop flag that is set by taking the ticket away."""

    def __init__(self, ticket: Path) -> None:
        super().__init__()
        self._ticket = ticket

    def is_set(self) -> bool:
        return not self._ticket.exists()


def issue_ticket(run: Path) -> Path:
    ticket = run.resolve() / f".ticket-{uuid.uuid4().hex}"
    with atomic_write(ticket):
        return ticket


@contextmanager
def holding_class(ticket: Path, index: int) -> Iterator[None]:
    """Waits for any worker that the scheduler has given up on, but that is still at work."""
    lock = FileLock(ticket.with_name(f".class-{index + 1}.lock"))
    while ticket.exists() and not lock.is_locked:
        with suppress(Timeout):
            lock.acquire(timeout=1)
    try:
        if not ticket.exists():
            raise Stopped
        yield
    finally:
        lock.release()


def recall_workers(run: Path) -> None:
    """Once this returns, no worker writes to the run."""
    try:
        for ticket in run.glob(".ticket-*"):
            ticket.unlink()
        for path in list(run.glob(".class-*.lock")):
            with FileLock(path, timeout=_SECONDS_TO_STOP):
                pass
    except Timeout:
        raise HdpmError(f"A worker of a cluster is still writing to {run}. End it, and try again.") from None
    except OSError as error:
        raise HdpmError(f"Cannot keep a run in {run}: {error.strerror}.") from error
