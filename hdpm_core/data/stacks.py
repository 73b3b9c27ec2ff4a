"""The frames of an animation or the pages of a TIFF, which are searched like a video's."""

from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.image_files import ImageFile, explaining, open_image, to_array


def count_frames(path: Path) -> int:
    """0 for what is not an image."""
    with suppress(HdpmError), explaining(path):
        if path.is_file():
            with path.open("rb") as stream:
                return len(open_image(stream))
    return 0


class Stack:
    """Reads frames in any order, on one thread. Close it after use."""

    def __init__(self, path: Path) -> None:
        self._path, self._open = path, ExitStack()
        self._file: ImageFile | None = None

    def durations(self, monitor: Monitor) -> list[float]:
        """Each frame's, in seconds. A damaged frame gets that of the one before."""
        seconds: list[float] = []
        file = self._opened()
        for number in range(len(file)):
            monitor.check()
            seconds.append(seconds[-1] if seconds else 1.0)
            with suppress(HdpmError), explaining(self._path):
                seconds[-1] = file.seconds(number)
        return seconds

    def read(self, number: int) -> np.ndarray:
        file = self._opened()
        with explaining(self._path):
            return to_array(file.frame(number), file.orientation)

    def close(self) -> None:
        self._file = None
        self._open.close()

    def _opened(self) -> ImageFile:
        if self._file is None:
            with explaining(self._path):
                self._file = open_image(self._open.enter_context(self._path.open("rb")))
        return self._file
