"""Building a file or a folder out of sight, so that it appears whole. What a killed process left is swept."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from hdpm_core.base.files import long_path

_STAGING = re.compile(r"\.[0-9a-f]{32}\.tmp(\.lock)?")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A path that does not exist yet, hidden in `folder`. Whatever is still there at the end is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    sweep(folder)
    with _holding(long_path(folder) / f".{uuid.uuid4().hex}.tmp") as staging:
        staging.mkdir()
        yield staging / "new"


def sweep(folder: Path) -> None:
    """Remove the staging folders that no living process holds."""
    for staging in [
        path for path in long_path(folder).iterdir() if _STAGING.fullmatch(path.name) and path.is_dir()
    ]:
        with suppress(OSError), _holding(staging):  # filelock's Timeout is an OSError
            pass


def is_vacant(folder: Path) -> bool:
    """Whether it is empty but for staging folders."""
    return all(_STAGING.fullmatch(path.name) for path in folder.iterdir())


def failure_text(error: OSError) -> str:
    """The cause, with the file concerned unless that is a staged one, which the user never sees."""
    named = error.filename and not any(map(_STAGING.fullmatch, Path(error.filename).parts))
    return f"{error.strerror or error}" + (f" ({error.filename})" if named else "")


@contextmanager
def _holding(staging: Path) -> Iterator[Path]:
    # The system frees the lock however its holder ends, which tells a leftover from work in progress.
    lock_file = staging.with_name(f"{staging.name}.lock")
    lock = FileLock(lock_file)
    lock.acquire(blocking=False)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            lock_file.unlink()
