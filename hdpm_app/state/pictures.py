"""Decodes images and crops in the background, newest request first, and remembers the recent ones."""

import threading
from collections import OrderedDict, deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QImage, QPixmap

from hdpm_app.state.failures import explain
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop, read_image, read_thumbnail
from hdpm_core.data.video import is_video, open_video
from hdpm_core.model.tree import Sample

_SMALL, _LARGE = 256, 4096  # longest sides; the small one is twice a thumbnail, for dense screens
_MOST_BYTES = 256 * 2**20
_MOST_WAITING = 400  # more than a screen shows; older requests have been scrolled past
_CROP_MARGIN = 0.06


class Picture(NamedTuple):
    path: Path
    upright: bool = True
    side: int = _SMALL
    box: Box | None = None
    margin: float = _CROP_MARGIN  # of the box's size, shown around it

    @staticmethod
    def large(path: Path, upright: bool = True) -> "Picture":
        return Picture(path, upright, _LARGE)

    @staticmethod
    def of(sample: Sample) -> "Picture":
        return Picture(sample.path, sample.upright, box=sample.box)


def to_image(pixels: np.ndarray) -> QImage:
    """From uint8 grey (rows, columns) or RGB (rows, columns, 3)."""
    pixels = np.ascontiguousarray(pixels)
    layout = QImage.Format.Format_RGB888 if pixels.ndim == 3 else QImage.Format.Format_Grayscale8
    view = QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], layout)
    return view.convertToFormat(QImage.Format.Format_RGB32)


class Pictures(QObject):
    arrived = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._kept: OrderedDict[Picture, QPixmap | str] = OrderedDict()
        self._bytes = 0
        self._asked: set[Picture] = set()
        self._waiting: list[Picture] = []
        self._pyramids: list[Future[list[np.ndarray]]] = []  # that are being read
        self._lock = threading.Lock()
        self._decoded: deque[tuple[Picture, QImage | str]] = deque()
        self._pool: ThreadPoolExecutor | None = ThreadPoolExecutor(2, "hdpm-pictures")
        self._timer = QTimer(self, interval=30)
        self._timer.timeout.connect(self._collect)

    def get(self, picture: Picture) -> QPixmap | str | None:
        """The picture, or why it cannot be read, or None until `arrived` has been emitted for it."""
        if picture in self._kept:
            self._kept.move_to_end(picture)
            return self._kept[picture]
        if picture not in self._asked and self._pool is not None:
            self._asked.add(picture)
            with self._lock:
                self._waiting.append(picture)
                if len(self._waiting) > _MOST_WAITING:
                    self._asked.discard(self._waiting.pop(0))
            self._pool.submit(self._decode_next)
            if not self._timer.isActive():
                self._timer.start()
        return None

    def pyramid(self, picture: Picture) -> Future[list[np.ndarray]]:
        """All of a large picture's pixels, and their halvings, for the caller to keep. `arrived` follows."""
        if self._pool is None:
            return Future()
        self._pyramids.append(self._pool.submit(_pyramid, picture))
        self._timer.start()
        return self._pyramids[-1]

    def forget(self, paths: Collection[Path] | None = None) -> None:
        """Drop what is known of these files, or of all, since they may have changed."""
        for picture in [known for known in self._kept if paths is None or known.path in paths]:
            self._bytes -= _bytes_of(self._kept.pop(picture))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
        self._timer.stop()

    def _decode_next(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            picture = max(reversed(self._waiting), key=lambda waiting: waiting.side)
            self._waiting.remove(picture)
        try:
            self._decoded.append((picture, _decode(picture)))
        except Exception as error:
            self._decoded.append((picture, explain(error)))

    def _collect(self) -> None:
        arrivals = [self._decoded.popleft() for _ in range(len(self._decoded))]
        for picture, image in arrivals:
            self._asked.discard(picture)
            self._kept[picture] = image if isinstance(image, str) else QPixmap.fromImage(image)
            self._bytes += _bytes_of(self._kept[picture])
        while self._bytes > _MOST_BYTES:
            self._bytes -= _bytes_of(self._kept.popitem(last=False)[1])
        reading, self._pyramids = self._pyramids, [each for each in self._pyramids if not each.done()]
        if not (self._asked or self._pyramids):
            self._timer.stop()
        if arrivals or reading != self._pyramids:
            self.arrived.emit()


def _decode(picture: Picture) -> QImage:
    if is_video(picture.path):
        image = to_image(next(open_video(picture.path).frames([0])).image)
    elif picture.box is None:
        return to_image(read_thumbnail(picture.path, picture.side, upright=picture.upright))
    else:
        image = to_image(crop(read_image(picture.path, upright=picture.upright), picture.box, picture.margin))
    return image.scaled(
        picture.side,
        picture.side,
        Qt.AspectRatioMode.KeepAspectRatio,
        Qt.TransformationMode.SmoothTransformation,
    )


def _pyramid(picture: Picture) -> list[np.ndarray]:
    import cv2  # it is slow to load

    levels = [read_image(picture.path, upright=picture.upright)]
    while max(shape := levels[-1].shape[:2]) > 2 * picture.side and min(shape) > 1:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return levels


def _bytes_of(kept: QPixmap | str) -> int:
    return 0 if isinstance(kept, str) else 4 * kept.width() * kept.height()
