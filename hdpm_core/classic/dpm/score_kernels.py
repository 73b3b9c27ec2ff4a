"""Dense scores of one mirrored component over a rectangle of root positions on one level.

Positions are cell indices of the level and may lie outside it, where every cell is padding.
"""

from typing import SupportsIndex

import numpy as np
from numba import intp, uintp

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, TILE, correlate_tile, load, maximum, splat, store
from hdpm_core.classic.dpm.model import MAX_PARTS, MAX_SHIFT
from hdpm_core.classic.dpm.packing import TAPS, Bank, PackedComponent


@kernel
def responses(level: np.ndarray, bank: Bank, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Responses (height, more than width, LANES) of a bank to a level (rows, columns, words)."""
    level_rows, level_columns, cell_words = level.shape
    stride = width + TILE  # the last tile of a row may run over
    out = np.empty((height, stride, LANES), np.float32)

    # Only positions that touch the image are computed, from a padded copy of the cells under them.
    x0, y0 = max(left, 1 - bank.columns), max(top, 1 - bank.rows)
    x1, y1 = min(left + width, level_columns), min(top + height, level_rows)
    if x0 < x1 and y0 < y1:
        blocks = len(bank.weights) // bank.rows
        block_words = cell_words // blocks
        rows, columns = y1 - y0 + bank.rows - 1, x1 - x0 + bank.columns - 1 + TILE
        cells = np.empty((blocks, rows, columns, block_words), level.dtype)
        for block in range(blocks):
            for y in range(rows):
                for x in range(columns):
                    if 0 <= y0 + y < level_rows and 0 <= x0 + x < level_columns:
                        for word in range(block_words):
                            cells[block, y, x, word] = level[
                                uintp(y0 + y), uintp(x0 + x), uintp(block * block_words + word)
                            ]
                    else:
                        for word in range(block_words):
                            cells[block, y, x, word] = bank.padding[uintp(block * block_words + word)]
        row_starts = np.empty(len(bank.weights), np.int64)
        for row in range(len(row_starts)):
            row_starts[row] = (row // bank.rows * rows + row % bank.rows) * columns * block_words
        gains = load(bank.gains, 0)
        for y in range(y0, y1):
            for x in range(x0, x1, TILE):
                start = ((y - y0) * columns + x - x0) * block_words
                correlate_tile(
                    cells,
                    start,
                    row_starts,
                    bank.weights,
                    gains,
                    out,
                    ((y - top) * stride + x - left) * LANES,
                )

    outside = load(bank.outside, 0)
    for y in range(top, top + height):
        for x in range(left, left + width):
            if not (y0 <= y < y1 and x0 <= x < x1):
                store(out, ((y - top) * stride + x - left) * LANES, outside)
    return out


@kernel
def _best_shifts(part_responses: np.ndarray, shift_scores: np.ndarray, width: int, height: int) -> np.ndarray:
    """The best of response minus deformation (height, width, LANES), at every second cell."""
    rows, stride, _ = part_responses.shape
    across = np.empty((rows, width, LANES), np.float32)
    for y in range(rows):
        for x in range(width):
            best = splat(-np.inf)
            for tap in range(TAPS):
                response = load(part_responses, (y * stride + 2 * x + tap) * LANES)
                best = maximum(best, response + load(shift_scores, tap * LANES))
            store(across, (y * width + x) * LANES, best)
    for y in range(height):  # in place: no later row reads this one
        for x in range(width):
            best = splat(-np.inf)
            for tap in range(TAPS):
                response = load(across, ((2 * y + tap) * width + x) * LANES)
                best = maximum(best, response + load(shift_scores, (TAPS + tap) * LANES))
            store(across, (y * width + x) * LANES, best)
    return across


@kernel
def _add_lanes(scores: np.ndarray, maps: np.ndarray, origins: np.ndarray, step: SupportsIndex) -> None:
    """Add each side's eight lanes to its scores, each lane read at its own origin.

    Numba compiles anew for each literal, so callers give `step` as an `intp`.
    """
    _, height, width = scores.shape
    flat, stride = maps.reshape(-1), maps.shape[1] * LANES
    starts = np.empty(LANES, np.int64)
    for lane in range(LANES):
        starts[lane] = origins[lane, 1] // step * stride + origins[lane, 0] // step * LANES + lane
    for y in range(height):
        for side in range(2):
            for x in range(width):
                score = scores[side, y, x]
                for lane in range(MAX_PARTS):
                    score += flat[uintp(starts[uintp(side * MAX_PARTS + lane)] + y * stride + x * LANES)]
                scores[side, y, x] = score


@kernel
def score_rectangle(
    coarse: np.ndarray,
    fine: np.ndarray,
    component: PackedComponent,
    rectangle: tuple[int, int, int, int],
    border: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (2, height, width) without the bias, and the part responses that `place_parts` needs."""
    left, top, width, height = rectangle
    scores = np.zeros((2, height, width), np.float32)
    tiles, parts = component.root_tiles, component.parts
    extra_x, extra_y = component.columns - 1, component.rows - 1
    _add_lanes(
        scores,
        responses(coarse, tiles, left, top, width + extra_x, height + extra_y),
        tiles.origins,
        intp(1),
    )
    if component.part_count == 0:
        return scores, scores

    width += (2 * component.columns - parts.columns) // 2
    height += (2 * component.rows - parts.rows) // 2
    left, top = 2 * left + border - MAX_SHIFT, 2 * top + border - MAX_SHIFT
    part_responses = responses(fine, parts, left, top, 2 * width + TAPS - 2, 2 * height + TAPS - 2)
    _add_lanes(
        scores,
        _best_shifts(part_responses, component.shift_scores, width, height),
        parts.origins,
        intp(2),
    )
    return scores, part_responses


@kernel
def place_parts(
    part_responses: np.ndarray, component: PackedComponent, side: int, x: int, y: int, shifts: np.ndarray
) -> None:
    """Write each part's best (dx, dy), anchor minus position, for the root at (x, y) of the rectangle."""
    shift_scores, origins = component.shift_scores, component.parts.origins
    for part in range(component.part_count):
        lane = uintp(side * MAX_PARTS + part)
        anchor_x, anchor_y = origins[lane, 0], origins[lane, 1]
        left, top = 2 * (x + anchor_x // 2), 2 * (y + anchor_y // 2)
        best, best_x, best_y = np.float32(-np.inf), 0, 0
        for down in range(TAPS):
            for across in range(TAPS):
                response = part_responses[uintp(top + down), uintp(left + across), lane]
                score = response + shift_scores[0, across, lane] + shift_scores[1, down, lane]
                if score > best:
                    best, best_x, best_y = score, across, down
        shifts[part, 0] = anchor_x % 2 + MAX_SHIFT - best_x
        shifts[part, 1] = anchor_y % 2 + MAX_SHIFT - best_y
