"""The cache's files, so that features are computed once.

They are mapped anew at each use. The system's file cache keeps that quick, and gives the memory back when
others need it. A cache that is full, damaged or unwritable costs time and nothing else.
"""

import hashlib
import os
import shutil
import sys
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np

from hdpm_core.backbones.cache_space import DISK_RESERVE, cache_limit, pyramid_folder
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write

_CHECKSUM_BYTES = 8
_COSTLY = ".costly"


class Store:
    """One job's use of the cache. To make room it drops the files of other jobs, oldest first.

    Files that are costly to compute go last, and may also take the room of this job's cheap ones.
    """

    def __init__(self, limit: int | None = None, folder: Path | None = None) -> None:
        """By default, the user's own cache, with the limit in bytes that they have set."""
        limit = cache_limit() if limit is None else limit
        self._folder, self._limit = folder or pyramid_folder(), limit
        self._lock = threading.Lock()
        self._in_use: set[Path] = set()
        self._verified: set[Path] = set()
        self._older: list[tuple[os.stat_result, Path]] = []
        self._own_cheap: list[tuple[int, Path]] = []
        self._room = 0
        self.overflowed = False  # some file could not be kept
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            for path in self._folder.iterdir():
                with suppress(FileNotFoundError):  # another job has just renamed or dropped it
                    self._older.append((path.stat(), path))
            self._older.sort(key=lambda entry: (entry[1].suffix != _COSTLY, -entry[0].st_mtime))
            used = sum(stat.st_size for stat, _ in self._older)
            self._room = min(limit - used, shutil.disk_usage(self._folder).free - DISK_RESERVE)
        self._make_room(0, costly=False)  # the limit may have been lowered

    def next_job(self) -> "Store":
        """The same cache for further work, which may take the room of what this job has kept."""
        return Store(self._limit, self._folder)

    def claim(self, key: str, *, costly: bool = False) -> Path:
        """The file for a key, which this job will not drop to make room for an equal one."""
        path = self._folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + _COSTLY * costly)
        self._in_use.add(path)
        return path

    def read(self, path: Path) -> np.ndarray | None:
        """The bytes that were written, unless they are missing or damaged."""
        try:
            # Mapped, since a search around a box touches little of it. NumPy would resolve a `Path`, slowly.
            data = np.asarray(np.memmap(str(path), np.uint8, mode="c"))
        except (OSError, ValueError):
            return None
        if path not in self._verified:
            if data[:_CHECKSUM_BYTES].tobytes() != _checksum([data[_CHECKSUM_BYTES:]]):
                return None
            self._verified.add(path)
            with suppress(OSError):
                os.utime(path)
        return data[_CHECKSUM_BYTES:]

    def write(self, path: Path, parts: Sequence[np.ndarray]) -> bool:
        size, costly = sum(part.nbytes for part in parts), path.suffix == _COSTLY
        if self._make_room(size, costly=costly):
            with suppress(HdpmError):
                with atomic_write(path, durable=False) as stream:
                    stream.writelines([_checksum(parts), *(part.data for part in parts)])
                self._verified.add(path)
                if not costly:
                    self._own_cheap.append((size, path))
                return True
            if self.read(path) is not None:  # another job was first, and Windows replaces no mapped file
                return True
        self.overflowed = True
        return False

    def _make_room(self, size: int, *, costly: bool) -> bool:
        with self._lock:
            while self._room < size and self._older:
                stat, path = self._older.pop()
                if path not in self._in_use:
                    self._drop(stat.st_size, path)
            while self._room < size and costly and self._own_cheap:
                self._drop(*self._own_cheap.pop())
            if self._room < size:
                return False
            self._room -= size
            return True

    def _drop(self, size: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
            self._room += size


class RelayStore(Store):
    """This machine's cache, and behind it a folder through which machines hand each other their entries.

    One that is `sending` leaves there all that it reads or writes.
    """

    def __init__(self, limit: int, relay: Path, *, sending: bool) -> None:
        super().__init__(limit)
        self._relay, self._sending = Store(sys.maxsize, relay), sending

    def read(self, path: Path) -> np.ndarray | None:
        if (data := super().read(path)) is None:
            return self._relay.read(self._relayed(path))
        if self._sending and not self._relayed(path).exists():
            self._relay.write(self._relayed(path), [data])
        return data

    def write(self, path: Path, parts: Sequence[np.ndarray]) -> bool:
        if self._sending:
            self._relay.write(self._relayed(path), parts)
        return super().write(path, parts)

    def _relayed(self, path: Path) -> Path:
        return self._relay._folder / path.name


class MemoryStore(Store):
    """A store that touches no disk, and lasts as long as its object."""

    def __init__(self, limit: int = 2**30) -> None:
        self._folder, self._limit, self._room, self.overflowed = Path(), limit, limit, False
        self._lock, self._in_use = threading.Lock(), set()
        self._kept: dict[Path, np.ndarray] = {}

    def next_job(self) -> "Store":
        if self.overflowed:
            self._kept, self._room, self.overflowed = {}, self._limit, False
        return self

    def read(self, path: Path) -> np.ndarray | None:
        return self._kept.get(path)

    def write(self, path: Path, parts: Sequence[np.ndarray]) -> bool:
        with self._lock:
            if (size := sum(part.nbytes for part in parts)) > self._room:
                self.overflowed = True
                return False
            self._room -= size
        self._kept[path] = np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])
        return True


def _checksum(parts: Sequence[np.ndarray]) -> bytes:
    return np.int64(reduce(lambda so_far, part: zlib.crc32(part.data, so_far), parts, 0)).tobytes()
