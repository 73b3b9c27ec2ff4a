"""The steps of the network that are not matrix products. Rows are a multiple of LANES long."""

import math

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, load, maximum, power_of_two, splat, store, total

_EPSILON = 1e-6
# Abramowitz and Stegun's 7.1.26, for the tail of the normal distribution. Highest power first.
_TAIL_STEP = 0.3275911 / math.sqrt(2)
_TAIL_SERIES = tuple(c / 2 for c in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592))
_GAUSSIAN_EXPONENT = -0.5 / math.log(2)


@kernel
def standardised(rows: np.ndarray) -> np.ndarray:
    """Each row with a mean of 0 and a variance of 1."""
    out, width = np.empty_like(rows), rows.shape[1]
    for start in range(0, rows.size, width):
        sums, squares = splat(0), splat(0)
        for at in range(start, start + width, LANES):
            sums = sums + load(rows, at)
        mean = splat(total(sums) / width)
        for at in range(start, start + width, LANES):
            squares = squares + (load(rows, at) - mean) * (load(rows, at) - mean)
        gain = splat(1 / math.sqrt(total(squares) / width + _EPSILON))
        for at in range(start, start + width, LANES):
            store(out, at, (load(rows, at) - mean) * gain)
    return out


@kernel
def apply_gelu(rows: np.ndarray) -> None:
    """In place."""
    zero, one = splat(0), splat(1)
    for at in range(0, rows.size, LANES):
        value = load(rows, at)
        size = maximum(value, zero - value)
        step, tail = one / (one + splat(_TAIL_STEP) * size), zero
        for coefficient in _TAIL_SERIES:
            tail = (tail + splat(coefficient)) * step
        tail = tail * power_of_two(value * value * splat(_GAUSSIAN_EXPONENT))
        store(rows, at, maximum(value, zero) - size * tail)


@kernel
def apply_softmax(rows: np.ndarray, used: int) -> np.ndarray:
    """In place and in base 2, over the first `used` columns. Returns the sums, still to be divided by."""
    count, width = rows.shape
    sums, lanes = np.empty((count, 1), np.float32), np.empty(LANES, np.float32)
    for row in range(count):
        for column in range(used, width):
            rows[row, column] = -np.inf
        best, running = splat(-np.inf), splat(0)
        for at in range(row * width, (row + 1) * width, LANES):
            best = maximum(best, load(rows, at))
        store(lanes, 0, best)
        highest = lanes[0]
        for lane in range(1, LANES):
            highest = max(highest, lanes[lane])
        for at in range(row * width, (row + 1) * width, LANES):
            weight = power_of_two(load(rows, at) - splat(highest))
            store(rows, at, weight)
            running = running + weight
        sums[row, 0] = total(running)
    return sums
