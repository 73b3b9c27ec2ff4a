"""Where the program keeps things, and how it writes them without ever leaving half a file."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, TypeVar

import platformdirs

from hdpm_core.base.errors import HdpmError, on_os_error

Result = TypeVar("Result")

_SECONDS_OF_PATIENCE = 5.0
_SECONDS_FOR_CACHES = 0.1  # what they hold is quicker computed again than waited for
_SECONDS_BETWEEN_TRIES = 0.02


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("HDPM_CACHE_DIR") or platformdirs.user_cache_path("hdpm", appauthor=False))


def data_folder() -> Path:
    """Holds the weights, the window's settings, and the work on read-only datasets."""
    return Path(os.environ.get("HDPM_DATA_DIR") or platformdirs.user_data_path("hdpm", appauthor=False))


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all. A `durable` file also survives a power cut."""
    target = long_path(path)
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        make_folder(target.parent, durable=durable)
        with temporary.open("wb") as stream:
            yield stream
            if durable:
                sync_file(stream)
        if sys.platform != "win32" and target.exists():  # a mode there is only a flag that forbids replacing
            shutil.copymode(target, temporary)
        patiently(lambda: temporary.replace(target), _SECONDS_OF_PATIENCE if durable else _SECONDS_FOR_CACHES)
        if durable:
            sync_folder(target.parent)
    except OSError as error:
        raise HdpmError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as stream:
        stream.write(content)


def append_line(path: Path, line: bytes) -> int:
    """Durably, and so that a line cut short spoils no other. Returns the file's length before."""
    with on_os_error(f"Cannot write {path}"):
        make_folder(path.parent)
        with patiently(lambda: path.open("ab")) as stream:
            start = stream.tell()
            stream.write(b"\n" + line)
            sync_file(stream)
    if start == 0:
        sync_folder(path.parent)
    return start


def patiently(step: Callable[[], Result], seconds: float = _SECONDS_OF_PATIENCE) -> Result:
    """Take a step that replaces, renames, removes or opens a file, which another may be using just now.

    Windows denies the first three while a reader or a virus scanner has the file open, and the last while
    it is being replaced. It reports a missing right in the same way, so that error comes after `seconds`.
    """
    if sys.platform == "win32":
        for _ in range(round(seconds / _SECONDS_BETWEEN_TRIES)):
            with suppress(PermissionError):
                return step()
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return step()


def long_path(path: Path) -> Path:
    """The same place in the form that Windows does not limit to 260 characters. Not for showing."""
    if os.name != "nt":
        return path
    return Path(extended_length(os.path.abspath(path)))  # noqa: PTH100 (it also drops any "..")


def extended_length(absolute: str) -> str:
    if absolute.startswith(("\\\\?\\", "\\\\.\\")):
        return absolute
    return "\\\\?\\UNC" + absolute[1:] if absolute.startswith("\\\\") else "\\\\?\\" + absolute


def make_folder(folder: Path, *, durable: bool = True) -> None:
    """With its parents. A durable file is lost with any folder above it that is not."""
    new = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents))) if durable else []
    folder.mkdir(parents=True, exist_ok=True)
    for created in new:
        sync_folder(created.parent)


def sync_file(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's own cache
        import fcntl

        with suppress(OSError):  # network shares lack it
            fcntl.fcntl(stream.fileno(), fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Make its new names last. Windows cannot open a folder so, and some file systems cannot sync one."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
