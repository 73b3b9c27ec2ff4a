"""Matrix products on 16-bit integers, which processors multiply at least twice as fast as floats."""

import math
from typing import NamedTuple

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import (
    LANES,
    PRODUCT_PANELS,
    PRODUCT_ROWS,
    load,
    multiply_tile,
    splat,
    store,
    total,
)

COLUMN_BLOCK = 4 * LANES  # every target's tile divides this
# Each row is scaled to this length. So every value fits 16 bits, and no dot product can overflow 32.
_LENGTH = 32_000


class Linear(NamedTuple):
    """`rows @ weights.T + bias`, for float32 rows that are a multiple of LANES long."""

    panels: np.ndarray  # as `multiply_tile` reads them
    gains: np.ndarray
    bias: np.ndarray

    @staticmethod
    def of(weights: np.ndarray, bias: np.ndarray | None = None) -> "Linear":
        """`weights` is (outputs, inputs), with a multiple of COLUMN_BLOCK outputs."""
        count = len(weights)
        shorts, gains = _rounded(np.ascontiguousarray(weights))
        panels = shorts[:count].view(np.int32).reshape(count // LANES, LANES, -1).transpose(0, 2, 1)
        aligned = _aligned_like(panels)
        aligned[:] = panels
        return Linear(aligned, gains, np.zeros(count, np.float32) if bias is None else bias)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        shorts, gains = _rounded(rows)
        return _product(shorts.view(np.int32), gains, self.panels, self.gains, self.bias)


def _aligned_like(words: np.ndarray) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load."""
    room = np.empty(words.size + LANES, words.dtype)
    start = -room.ctypes.data // words.itemsize % LANES
    return room[start : start + words.size].reshape(words.shape)


@kernel
def _rounded(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows as int16, with rows of zeros to fill the last tile, and the gain that restores each."""
    count, width = rows.shape
    shorts, gains = np.empty((count + PRODUCT_ROWS, width), np.int16), np.empty(count, np.float32)
    shorts[count:] = 0
    for row in range(count):
        squares = splat(0)
        for at in range(row * width, (row + 1) * width, LANES):
            squares = squares + load(rows, at) * load(rows, at)
        gains[row] = (math.sqrt(total(squares)) + 1e-12) / _LENGTH
        scale = splat(1 / gains[row])
        for at in range(row * width, (row + 1) * width, LANES):
            store(shorts, at, load(rows, at) * scale)
    return shorts, gains


@kernel
def _product(
    words: np.ndarray, row_gains: np.ndarray, panels: np.ndarray, gains: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    count, width = len(row_gains), len(bias)
    out = np.empty((count, width), np.float32)
    sums = np.empty((PRODUCT_ROWS, PRODUCT_PANELS, LANES), np.float32)
    for panel in range(0, len(panels), PRODUCT_PANELS):
        for first in range(0, count, PRODUCT_ROWS):
            multiply_tile(words, first, panels, panel, sums)
            for row in range(min(PRODUCT_ROWS, count - first)):
                row_gain = splat(row_gains[first + row])
                for offset in range(PRODUCT_PANELS):
                    column = (panel + offset) * LANES
                    value = load(sums, (row * PRODUCT_PANELS + offset) * LANES) * load(gains, column)
                    store(out, (first + row) * width + column, value * row_gain + load(bias, column))
    return out
