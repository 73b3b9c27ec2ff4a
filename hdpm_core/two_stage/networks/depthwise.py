"""A depthwise convolution and its gradients, and the bias and ReLU that follow a layer.

Maps are (batch, rows, columns, channels) of float32, with a multiple of 32 channels, and taps are
(size, size, channels). Beyond the map all is zero.
"""

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, load, splat, store


def convolve_backward(
    x: np.ndarray, taps: np.ndarray, at_out: np.ndarray, dilation: int, stride: int, pad: int
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients at `x` and at the `taps`."""
    at_taps = _taps_gradient(x, at_out, len(taps), dilation, stride, pad)
    if stride > 1:
        at_out, strided = np.zeros_like(x), at_out
        at_out[:, ::stride, ::stride] = strided
    return convolve(at_out, taps[::-1, ::-1].copy(), dilation, 1, (len(taps) - 1) * dilation - pad), at_taps


@kernel
def _inside(start: int, length: int, count: int, step: int) -> tuple[int, int]:
    """The range of those `count` places, a `step` apart from `start`, that lie from 0 to `length`."""
    return max(0, -(start // step)), min(count, (length - 1 - start) // step + 1)


@kernel
def convolve(x: np.ndarray, taps: np.ndarray, dilation: int, stride: int, pad: int) -> np.ndarray:
    """The first output's first tap lies `pad` places before the map.

    A vector of channels at a time is copied to a padded plane, which stays in the cache. There, four
    neighbouring outputs share each tap, and their sums do not wait for each other.
    """
    (count, rows, columns, width), size = x.shape, len(taps)
    out = np.empty((count, -(-rows // stride), -(-columns // stride), width), np.float32)
    line, step = columns + 3 * stride + size * dilation, stride * LANES
    plane = np.zeros((rows, line, LANES), np.float32)
    for image in range(count):
        for channel in range(0, width, LANES):
            for y in range(rows):
                for column in range(columns):
                    source = ((image * rows + y) * columns + column) * width + channel
                    store(plane, (y * line + pad + column) * LANES, load(x, source))
            for row in range(out.shape[1]):
                top, bottom = _inside(row * stride - pad, rows, size, dilation)
                for column in range(0, out.shape[2], 4):
                    corner = (row * stride - pad) * line + column * stride
                    a = b = c = d = splat(0)
                    for v in range(top, bottom):
                        for u in range(size):
                            source = (corner + (v * line + u) * dilation) * LANES
                            tap = load(taps, (v * size + u) * width + channel)
                            a = a + load(plane, source) * tap
                            b = b + load(plane, source + step) * tap
                            c = c + load(plane, source + 2 * step) * tap
                            d = d + load(plane, source + 3 * step) * tap
                    at = ((image * out.shape[1] + row) * out.shape[2] + column) * width + channel
                    for place, sums in enumerate((a, b, c, d)):
                        if column + place < out.shape[2]:
                            store(out, at + place * width, sums)
    return out


@kernel
def _taps_gradient(
    x: np.ndarray, at_out: np.ndarray, size: int, dilation: int, stride: int, pad: int
) -> np.ndarray:
    count, rows, columns, width = x.shape
    sums = np.zeros((size, size, width), np.float32)
    for image in range(count):
        for row in range(at_out.shape[1]):
            top, bottom = _inside(row * stride - pad, rows, size, dilation)
            line = (image * at_out.shape[1] + row) * at_out.shape[2] * width
            for v in range(top, bottom):
                y = row * stride - pad + v * dilation
                for u in range(size):
                    first, last = _inside(u * dilation - pad, columns, at_out.shape[2], stride)
                    start = ((image * rows + y) * columns + u * dilation - pad) * width
                    for channel in range(0, width, 2 * LANES):
                        tap = (v * size + u) * width + channel
                        a, b = load(sums, tap), load(sums, tap + LANES)
                        for column in range(first, last):
                            source, at = (
                                start + column * stride * width + channel,
                                line + column * width + channel,
                            )
                            a = a + load(x, source) * load(at_out, at)
                            b = b + load(x, source + LANES) * load(at_out, at + LANES)
                        store(sums, tap, a)
                        store(sums, tap + LANES, b)
    return sums


@kernel
def rectify(rows: np.ndarray, bias: np.ndarray) -> None:
    """In place, on (n, channels)."""
    for row in range(len(rows)):
        for channel in range(len(bias)):
            rows[row, channel] = max(rows[row, channel] + bias[channel], np.float32(0))


@kernel
def rectify_backward(hidden: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """In place. Returns the gradient of the bias."""
    sums = np.zeros(hidden.shape[1], np.float32)
    for row in range(len(hidden)):
        for channel in range(len(sums)):
            value = gradient[row, channel] if hidden[row, channel] > 0 else np.float32(0)
            gradient[row, channel] = value
            sums[channel] += value
    return sums
