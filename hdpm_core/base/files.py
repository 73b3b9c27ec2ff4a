"""Where the program keeps things, and how it writes them without ever leaving half a file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from hdpm_core.base.errors import HdpmError


def cache_folder() -> Path:
    """Holds only what can be computed again."""
    return Path(os.environ.get("HDPM_CACHE_DIR") or platformdirs.user_cache_path("hdpm", appauthor=False))


def data_folder() -> Path:
    """Holds the user's own work: edits, and the runs started from the window."""
    return Path(os.environ.get("HDPM_DATA_DIR") or platformdirs.user_data_path("hdpm", appauthor=False))


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all. A `durable` file also survives a power cut."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise HdpmError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
