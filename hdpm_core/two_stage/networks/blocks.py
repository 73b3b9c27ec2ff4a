"""The residual block of both box networks: a depthwise convolution, RMS normalisation and a perceptron.

Maps are (batch, rows, columns, channels) of float32, with a multiple of 64 channels. A forward pass returns
its result and a function that backpropagates through it. `block_graph` is the same block for ONNX.
"""

import math
from collections.abc import Callable

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.base.vectors import LANES, load, splat, store, total

Parameters = dict[str, np.ndarray]
# From the gradient at a block's output to that at its input. It adds those of the block's parameters.
Backward = Callable[[np.ndarray, Parameters], np.ndarray]

_TAPS, _REACH = 5, 2
_EPSILON = 1e-5


def random_weights(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> np.ndarray:
    return rng.standard_normal((inputs, outputs), np.float32) * np.float32(gain / math.sqrt(inputs))


def new_block(name: str, width: int, rng: np.random.Generator) -> Parameters:
    taps = rng.standard_normal((_TAPS, _TAPS, width), np.float32) * np.float32(0.5 / _TAPS)
    taps[_REACH, _REACH] += 1
    return {
        f"{name}.taps": taps,
        f"{name}.expand": random_weights(rng, width, 2 * width),
        f"{name}.bias": np.zeros(2 * width, np.float32),
        f"{name}.reduce": random_weights(rng, 2 * width, width, 0.2),
    }


def rows_of(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])


def block(parameters: Parameters, name: str, x: np.ndarray, dilation: int = 1) -> tuple[np.ndarray, Backward]:
    taps, expand, bias, reduce = (
        parameters[f"{name}.{part}"] for part in ("taps", "expand", "bias", "reduce")
    )
    normed = rows_of(_convolve(x, taps, dilation))
    gains = _normalise(normed)
    hidden = normed @ expand
    _rectify(hidden, bias)
    out = (hidden @ reduce).reshape(x.shape)
    out += x

    def backward(at_out: np.ndarray, gradients: Parameters) -> np.ndarray:
        gradients[f"{name}.reduce"] = hidden.T @ rows_of(at_out)
        at_hidden = rows_of(at_out) @ reduce.T
        gradients[f"{name}.bias"] = _rectify_backward(hidden, at_hidden)
        gradients[f"{name}.expand"] = normed.T @ at_hidden
        at_mixed = (at_hidden @ expand.T).reshape(x.shape)
        _normalise_backward(normed, gains, rows_of(at_mixed))
        gradients[f"{name}.taps"] = _taps_gradient(x, at_mixed, dilation)
        at_x = _convolve(at_mixed, taps[::-1, ::-1].copy(), dilation)
        at_x += at_out
        return at_x

    return out, backward


def block_graph(parameters: Parameters, name: str, x: Value, dilation: int = 1) -> Value:
    taps = parameters[f"{name}.taps"].transpose(2, 0, 1)[:, None]
    mixed = x.Transpose(perm=[0, 3, 1, 2]).Conv(
        taps, group=len(taps), dilations=[dilation] * 2, pads=[_REACH * dilation] * 4
    )
    mixed = mixed.Transpose(perm=[0, 2, 3, 1])
    normed = mixed / ((mixed * mixed).ReduceMean([3]) + _EPSILON).Sqrt()
    hidden = (normed @ parameters[f"{name}.expand"] + parameters[f"{name}.bias"]).Relu()
    return x + hidden @ parameters[f"{name}.reduce"]


@kernel
def _taps_inside(position: int, length: int, dilation: int) -> tuple[int, int]:
    return max(0, _REACH - position // dilation), min(_TAPS, _REACH + 1 + (length - 1 - position) // dilation)


@kernel
def _convolve(x: np.ndarray, taps: np.ndarray, dilation: int) -> np.ndarray:
    """Four vectors at a time, so that the sums do not wait for one another."""
    count, rows, columns, width = x.shape
    out = np.empty_like(x)
    for line in range(count * rows):
        top, bottom = _taps_inside(line % rows, rows, dilation)
        for column in range(columns):
            left, right = _taps_inside(column, columns, dilation)
            for channel in range(0, width, 4 * LANES):
                at = (line * columns + column) * width + channel
                a = b = c = d = splat(0)
                for v in range(top, bottom):
                    for u in range(left, right):
                        source = at + ((v - _REACH) * columns + u - _REACH) * dilation * width
                        tap = (v * _TAPS + u) * width + channel
                        a = a + load(x, source) * load(taps, tap)
                        b = b + load(x, source + LANES) * load(taps, tap + LANES)
                        c = c + load(x, source + 2 * LANES) * load(taps, tap + 2 * LANES)
                        d = d + load(x, source + 3 * LANES) * load(taps, tap + 3 * LANES)
                store(out, at, a)
                store(out, at + LANES, b)
                store(out, at + 2 * LANES, c)
                store(out, at + 3 * LANES, d)
    return out


@kernel
def _taps_gradient(x: np.ndarray, at_out: np.ndarray, dilation: int) -> np.ndarray:
    count, rows, columns, width = x.shape
    sums = np.zeros((_TAPS, _TAPS, width), np.float32)
    for line in range(count * rows):
        top, bottom = _taps_inside(line % rows, rows, dilation)
        for v in range(top, bottom):
            for u in range(_TAPS):
                shift = (u - _REACH) * dilation
                offset = ((v - _REACH) * dilation * columns + shift) * width
                for channel in range(0, width, 2 * LANES):
                    tap = (v * _TAPS + u) * width + channel
                    a, b = load(sums, tap), load(sums, tap + LANES)
                    for column in range(max(0, -shift), min(columns, columns - shift)):
                        at = (line * columns + column) * width + channel
                        a = a + load(x, at + offset) * load(at_out, at)
                        b = b + load(x, at + offset + LANES) * load(at_out, at + LANES)
                    store(sums, tap, a)
                    store(sums, tap + LANES, b)
    return sums


@kernel
def _mean_product(first: np.ndarray, second: np.ndarray, row: int) -> float:
    width, sums = first.shape[1], splat(0)
    for at in range(row * width, (row + 1) * width, LANES):
        sums = sums + load(first, at) * load(second, at)
    return total(sums) / width


@kernel
def _normalise(rows: np.ndarray) -> np.ndarray:
    """In place. Returns each row's gain."""
    gains, width = np.empty(len(rows), np.float32), rows.shape[1]
    for row in range(len(rows)):
        gains[row] = 1 / math.sqrt(_mean_product(rows, rows, row) + _EPSILON)
        for at in range(row * width, (row + 1) * width, LANES):
            store(rows, at, load(rows, at) * splat(gains[row]))
    return gains


@kernel
def _normalise_backward(normed: np.ndarray, gains: np.ndarray, gradient: np.ndarray) -> None:
    width = normed.shape[1]
    for row in range(len(normed)):
        along = splat(_mean_product(normed, gradient, row))
        for at in range(row * width, (row + 1) * width, LANES):
            store(gradient, at, (load(gradient, at) - load(normed, at) * along) * splat(gains[row]))


@kernel
def _rectify(rows: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(rows)):
        for channel in range(len(bias)):
            rows[row, channel] = max(rows[row, channel] + bias[channel], np.float32(0))


@kernel
def _rectify_backward(hidden: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """In place. Returns the gradient of the bias."""
    sums = np.zeros(hidden.shape[1], np.float32)
    for row in range(len(hidden)):
        for channel in range(len(sums)):
            value = gradient[row, channel] if hidden[row, channel] > 0 else np.float32(0)
            gradient[row, channel] = value
            sums[channel] += value
    return sums
