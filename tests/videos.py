"""Small videos for tests. Each frame of `numbered` shows its own number, so a test can tell which it got."""

from fractions import Fraction

import av
import numpy as np

_BITS, _SIDE = 8, 16


def numbered(count):
    noise = np.random.default_rng(0).integers(0, 255, (2 * _SIDE, _BITS * _SIDE, 3), np.uint8)
    for number in range(count):
        bits = (number >> np.arange(_BITS) & 1).astype(np.uint8) * 255
        stripe = np.broadcast_to(bits.repeat(_SIDE)[:, None], (2 * _SIDE, _BITS * _SIDE, 3))
        yield np.vstack([stripe, np.roll(noise, number, axis=1)])


def number_shown(image):
    return int((image[_SIDE, _SIDE // 2 :: _SIDE, 1] > 127) @ (1 << np.arange(_BITS)))


def write_video(path, images, times=None, *, codec="libx264", rate=25, adjust=None, options=None):
    """`times` are seconds. `adjust` may change the stream before the first frame."""
    images = list(images)
    with av.open(f"file:{path}", "w", container_options=options or {}) as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size, stream.codec_context.thread_count = 10, 1
        stream.codec_context.time_base = tick = Fraction(1, rate if times is None else 1000)
        stream.bit_rate = 2_000_000
        if adjust:
            adjust(stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
