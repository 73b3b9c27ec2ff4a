"""Where the views of a large dataset are kept during training: in a file that no crash can leave behind."""

import mmap
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.backbones.cache_space import DISK_RESERVE, clear_cache
from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import cache_folder, make_folder

_LEAST_FREE = DISK_RESERVE // 2  # a cache that has only just filled its room is not cleared


class Scratch:
    """Maps are mapped anew at each use, so only those in use count as the program's memory."""

    def __init__(self) -> None:
        self._failure = f"A dataset of this size needs more room for its features in {cache_folder()}"
        with on_os_error(self._failure):
            make_folder(cache_folder())  # the system's temporary folder may lie in memory
            self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115 (it lasts as the views do)
        weakref.finalize(self, self._file.close)
        self._writing = threading.Lock()

    def keep(self, maps: FeatureMaps) -> Callable[[], FeatureMaps]:
        """Returns what reads them."""
        layouts = [(array.shape, array.dtype) for array in maps]
        ends = np.cumsum([array.nbytes for array in maps]).tolist()
        with self._writing, on_os_error(self._failure):
            if shutil.disk_usage(cache_folder()).free < ends[-1] + _LEAST_FREE:
                with suppress(HdpmError):
                    clear_cache()  # it only saves time, whereas training cannot go on without this file
            start = self._file.tell()
            self._file.writelines(array.tobytes() for array in maps)
            self._file.write(bytes(-ends[-1] % mmap.ALLOCATIONGRANULARITY))
            self._file.flush()

        def read() -> FeatureMaps:
            data = mmap.mmap(self._file.fileno(), ends[-1], access=mmap.ACCESS_COPY, offset=start)
            return FeatureMaps(
                *(np.ndarray(*layout, data, at) for layout, at in zip(layouts, [0, *ends], strict=False))
            )

        return read
