"""Small videos for tests. Each frame of `numbered` shows its own number, so a test can tell which it got."""

import threading
import time
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from hdpm_core.data import camera
from hdpm_core.model.model import Model
from hdpm_core.ops.detections import Detections

_BITS, _SIDE = 8, 16


def numbered(count):
    noise = np.random.default_rng(0).integers(0, 255, (2 * _SIDE, _BITS * _SIDE, 3), np.uint8)
    for number in range(count):
        bits = (number >> np.arange(_BITS) & 1).astype(np.uint8) * 255
        stripe = np.broadcast_to(bits.repeat(_SIDE)[:, None], (2 * _SIDE, _BITS * _SIDE, 3))
        yield np.vstack([stripe, np.roll(noise, number, axis=1)])


def number_shown(image):
    return int((image[_SIDE, _SIDE // 2 : _BITS * _SIDE : _SIDE, 1] > 127) @ (1 << np.arange(_BITS)))


def write_video(path, images, times=None, *, codec="libx264", rate=25, adjust=None, options=None):
    """`times` are seconds. `adjust` may change the stream before the first frame."""
    images = list(images)
    with av.open(f"file:{path}", "w", container_options=options or {}) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size, stream.codec_context.thread_count = 10, 1
        stream.codec_context.time_base = tick = Fraction(1, rate if times is None else 1000)
        stream.codec_context.bit_rate = 2_000_000
        if adjust:
            adjust(stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_animation(path, images, **options):
    first, *rest = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@dataclass(frozen=True, eq=False)
class BitCounter(Model):
    """Finds each white square of `numbered`: the first four are "low" at 0.9, the others "high" at 0.6."""

    weights = ()
    trained_thresholds = property(lambda self: {"low": 0.5, "=high": 0.5})
    predict_by_node = root_only = embed = None

    def node_ids(self, class_name):
        return ("root",)

    def predict(self, image, options):
        bits = np.flatnonzero(number_shown(image) >> np.arange(_BITS) & 1)
        boxes = [(bit * _SIDE, 0, (bit + 1) * _SIDE, 2 * _SIDE) for bit in bits]
        found = Detections.of(boxes, np.where(bits < 4, 0.9, 0.6), bits // 4, "root", None, self.class_names)
        return (
            found.above(self.thresholds)
            if options.min_score is None
            else found[found.confidence >= options.min_score]
        )


class StandInCamera:
    """In place of OpenCV's `VideoCapture`: a numbered frame every few milliseconds, with a red corner."""

    def __init__(self, monkeypatch, frames=None, on_macos=False):
        self.opened, self.on, self.given, self._frames = [], False, 0, frames
        self._images = list(numbered(256))
        self.threads = []  # that opened it
        monkeypatch.setattr(camera, "_open_device", self._open)
        monkeypatch.setattr(camera, "_ON_MACOS", on_macos)
        camera._open_briefly.cache_clear()

    def _open(self, index):
        assert not self.on
        self.opened.append(index)
        self.threads.append(threading.current_thread())
        self.on, self.given = index == 0, 0
        return self

    def isOpened(self):
        return self.on

    def read(self):
        time.sleep(0.004)
        if self.given == self._frames:
            return False, None
        image = self._images[self.given % 256].copy()
        image[-1, -1] = 0, 0, 255
        self.given += 1
        return True, image

    def release(self):
        self.on = False
