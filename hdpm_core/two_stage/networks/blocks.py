"""The residual block of both box networks: a depthwise convolution, RMS normalisation and a perceptron.

Maps are (batch, rows, columns, channels) of float32, with a multiple of 32 channels. A forward pass returns
its result and a function that backpropagates through it. `block_graph` is the same block for ONNX.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.base.vectors import LANES, load, splat, store, total
from hdpm_core.two_stage.networks.depthwise import convolve, convolve_backward, rectify, rectify_backward

Parameters = dict[str, np.ndarray]
# From the gradient at a block's output to that at its input. It adds those of the block's parameters.
Backward = Callable[[np.ndarray, Parameters], np.ndarray]


class Gradients(NamedTuple):
    """What a network's backward pass gives."""

    parameters: Parameters
    maps: Callable[[], tuple[np.ndarray, np.ndarray]]  # at its tokens and cells, for a backbone that learns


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
    normed = rows_of(convolve(x, taps, dilation, 1, _REACH * dilation))
    gains = _normalise(normed)
    hidden = normed @ expand
    rectify(hidden, bias)
    out = (hidden @ reduce).reshape(x.shape)
    out += x

    def backward(at_out: np.ndarray, gradients: Parameters) -> np.ndarray:
        gradients[f"{name}.reduce"] = hidden.T @ rows_of(at_out)
        at_hidden = rows_of(at_out) @ reduce.T
        gradients[f"{name}.bias"] = rectify_backward(hidden, at_hidden)
        gradients[f"{name}.expand"] = normed.T @ at_hidden
        at_mixed = (at_hidden @ expand.T).reshape(x.shape)
        _normalise_backward(normed, gains, rows_of(at_mixed))
        at_x, gradients[f"{name}.taps"] = convolve_backward(x, taps, at_mixed, dilation, 1, _REACH * dilation)
        at_x += at_out
        return at_x

    return out, backward


def block_graph(parameters: Parameters, name: str, x: Value, dilation: int = 1) -> Value:
    taps = parameters[f"{name}.taps"].transpose(2, 0, 1)[:, None]
    mixed = x.Transpose(perm=[0, 3, 1, 2]).Conv(
        taps, group=len(taps), dilations=[dilation] * 2, pads=[_REACH * dilation] * 4
    )
    mixed = mixed.Transpose(perm=[0, 2, 3, 1])
    rows = mixed.Flatten(axis=3)
    normed = rows / ((rows * rows).ReduceMean([1]) + _EPSILON).Sqrt()
    hidden = normed.Gemm(parameters[f"{name}.expand"], parameters[f"{name}.bias"]).Relu()
    return hidden.Gemm(parameters[f"{name}.reduce"], x.Flatten(axis=3)).Reshape(x.Shape())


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
