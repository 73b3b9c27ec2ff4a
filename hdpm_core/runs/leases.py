"""Who may write to a run's folder when a cluster trains a run.

Dask cannot interrupt a task, and may start it twice. So a worker trains only while a file, its lease, is in
the run's folder, and it holds a lock for its class, or for its part of the images.
"""

import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.files import atomic_write, patiently

_SECONDS_TO_STOP = 60
_SCRATCH = ".features"  # it lasts as long as the lease


class LeaseRevoked(threading.Event):
    """A stop flag that is set by taking the lease away."""

    def __init__(self, lease: Path) -> None:
        super().__init__()
        self._lease = lease

    def is_set(self) -> bool:
        return not self._lease.exists()


def grant_lease(run: Path) -> Path:
    lease = run.resolve() / f".ticket-{uuid.uuid4().hex}"
    with atomic_write(lease):
        return lease


def relay_folder(lease: Path) -> Path:
    """Where the workers leave feature maps for the one that trains."""
    return lease.with_name(_SCRATCH) / "maps"


def holding_class(lease: Path, index: int) -> AbstractContextManager[None]:
    return _holding(lease, lease.with_name(f".class-{index + 1}.lock"))


def holding_part(lease: Path, index: int) -> AbstractContextManager[None]:
    return _holding(lease, lease.with_name(_SCRATCH) / f"part-{index + 1}.lock")


@contextmanager
def _holding(lease: Path, lock_file: Path) -> Iterator[None]:
    """Waits for any worker that the scheduler has given up on, but that is still at work."""
    lock = FileLock(lock_file)
    while lease.exists() and not lock.is_locked:
        with suppress(Timeout):
            lock.acquire(timeout=1)
    try:
        if not lease.exists():
            raise Stopped
        yield
    finally:
        lock.release()


def revoke_leases(run: Path) -> None:
    """Once this returns, no worker writes to the run."""
    try:
        for lease in run.glob(".ticket-*"):
            patiently(lease.unlink)
        for path in [*run.glob(".class-*.lock"), *run.glob(f"{_SCRATCH}/*.lock")]:
            with FileLock(path, timeout=_SECONDS_TO_STOP):
                pass
        shutil.rmtree(run / _SCRATCH, ignore_errors=True)
    except Timeout:
        raise HdpmError(f"A worker of a cluster is still writing to {run}. End it, and try again.") from None
    except OSError as error:
        raise HdpmError(f"Cannot keep a run in {run}: {error.strerror}.") from error
