"""Pyramids on disk, so that each is computed once.

They are mapped anew at each use. The system's file cache keeps that quick, and gives the memory back when
others need it. A cache that is full, damaged or unwritable costs time and nothing else.
"""

import hashlib
import os
import shutil
import threading
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write
from hdpm_core.features.cache_space import pyramid_folder
from hdpm_core.features.pyramid import Extractor, Pyramid

_LAYOUT = 1  # raise it when features or the file layout change
_DISK_RESERVE = 2**30  # left free for the run itself
_HEADER = 6  # int64 values: checksum, levels, levels an octave, border, width, height


class PyramidCache:
    """One job's use of the cache. To make room it drops the pyramids of other jobs, oldest first."""

    def __init__(self, extractor: Extractor, per_octave: int, limit: int) -> None:
        self._extractor, self._per_octave = extractor, per_octave
        self._folder = pyramid_folder()
        self._lock = threading.Lock()
        self._in_use: set[Path] = set()
        self._older: list[tuple[float, int, Path]] = []
        # The last few that could not be kept, since the boxes of one image ask for its pyramid in a row.
        self._recent: deque[tuple[Path, Pyramid]] = deque(maxlen=2)
        self._room = 0
        self.overflowed = False  # some pyramid could not be kept
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            entries = [(path.stat(), path) for path in self._folder.iterdir()]
            self._older = sorted(
                ((stat.st_mtime, stat.st_size, path) for stat, path in entries), reverse=True
            )
            used = sum(size for _, size, _ in self._older)
            self._room = min(limit - used, shutil.disk_usage(self._folder).free - _DISK_RESERVE)
        self._make_room(0)  # the limit may have been lowered

    def loader(
        self, content: str, scale: float, read_image: Callable[[], np.ndarray]
    ) -> Callable[[], Pyramid]:
        """A function that gives an image's pyramid. `content` is a digest of what `read_image` returns."""
        key = f"{_LAYOUT} {self._extractor.name} {self._per_octave} {scale!r} {content}"
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        self._in_use.add(path)
        verified = False

        def load() -> Pyramid:
            nonlocal verified
            try:
                pyramid = self._read(path, verify=not verified)
            except (OSError, ValueError):
                if (recent := dict(self._recent.copy()).get(path)) is not None:
                    return recent
                pyramid = self._extractor.pyramid(read_image(), scale, self._per_octave)
                verified = self._write(path, pyramid)
                if not verified:
                    self.overflowed = True
                    self._recent.append((path, pyramid))
            else:
                verified = True
            return pyramid

        return load

    def _read(self, path: Path, *, verify: bool) -> Pyramid:
        data = np.asarray(np.memmap(path, np.uint8, mode="c"))  # a search around one box touches little of it
        checksum, count, per_octave, border, width, height = data[: 8 * _HEADER].view(np.int64).tolist()
        if verify:
            if zlib.crc32(data[8:].data) != checksum:
                raise ValueError("damaged")
            with suppress(OSError):
                os.utime(path)
        table, cell_pixels, cells = np.split(data[8 * _HEADER :], [24 * count, 32 * count])
        levels = table.view(np.int64).reshape(count, 3)
        cells = cells.reshape(int(levels[:, 1] @ levels[:, 2]), self._extractor.channels)
        return Pyramid(cells, levels, cell_pixels.view(np.float64), per_octave, border, (width, height))

    def _write(self, path: Path, pyramid: Pyramid) -> bool:
        if not self._make_room(pyramid.cells.nbytes):
            return False
        header = np.array(
            [len(pyramid.levels), pyramid.per_octave, pyramid.border, *pyramid.image_size], np.int64
        )
        parts = [array.data for array in (header, pyramid.levels, pyramid.cell_pixels, pyramid.cells)]
        checksum = reduce(lambda so_far, part: zlib.crc32(part, so_far), parts, 0)
        try:
            with atomic_write(path, durable=False) as stream:
                stream.writelines([np.int64(checksum).tobytes(), *parts])
        except HdpmError:
            return False
        return True

    def _make_room(self, size: int) -> bool:
        with self._lock:
            while self._room < size and self._older:
                _, freed, path = self._older.pop()
                if path not in self._in_use:
                    with suppress(OSError):
                        path.unlink()
                        self._room += freed
            if self._room < size:
                return False
            self._room -= size
            return True
