"""The inner loops of HOG. Images are float32 planes (3, rows, columns), so that a row's pixels vectorise.

Unsigned indices spare Numba its test for negative ones, which would also stop the vectoriser.
"""

import numpy as np
from numba import float32, uint8, uintp

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, load, minimum, splat, store, total

CHANNELS = 32
_CAP = 0.2
_TEXTURE_GAIN = 0.2357

# The slopes that lie halfway between neighbouring directions. They come from the four-digit unit vectors
# of voc-release5, not from tan(10°) and so on, so that gradients on a boundary fall the same way.
_COSINES, _SINES = np.array([1, 0.9397, 0.7660, 0.5, 0.1736]), np.array([0, 0.3420, 0.6428, 0.8660, 0.9848])
_SLOPES = tuple((-np.diff(_COSINES) / np.diff(_SINES)).astype(np.float32))

# Masks for a cell's second vector (channels 16 to 31): its two directions, and each texture channel.
_LAST_DIRECTIONS = (np.arange(LANES) < 2).astype(np.float32)
_TEXTURE_LANES = np.eye(4, LANES, 27 - LANES, np.float32) * np.float32(_TEXTURE_GAIN)


def cell_count(pixels: int, cell: int) -> int:
    return (2 * pixels + cell) // (2 * cell)


@kernel
def _area_taps(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """For each target pixel, the first of three source pixels and the share of each."""
    firsts, shares = np.empty(target, np.uint32), np.empty((target, 3), np.float32)
    width = source / target
    for i in range(target):
        begin = i * width
        first = max(0, min(int(begin), source - 3))
        firsts[i] = first
        for tap in range(3):
            shares[i, tap] = (
                max(0.0, min(begin + width, first + tap + 1.0) - max(begin, first + tap + 0.0)) / width
            )
    return firsts, shares


@kernel
def shrink(planes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Area-averaged planes of at least half the size."""
    _, height, width = planes.shape
    row_firsts, row_shares = _area_taps(height, rows)
    firsts, shares = _area_taps(width, columns)
    out = np.empty((3, rows, columns), np.float32)
    lines = np.zeros((3, width + 2), np.float32)
    for y in range(rows):
        top = int(row_firsts[y])
        middle, bottom = min(top + 1, height - 1), min(top + 2, height - 1)
        a, b, c = row_shares[y, 0], row_shares[y, 1], row_shares[y, 2]
        for plane in range(3):
            for x in range(width):
                lines[plane, x] = (
                    a * planes[plane, top, x] + b * planes[plane, middle, x] + c * planes[plane, bottom, x]
                )
        for x in range(columns):
            i, a, b, c = uintp(firsts[x]), shares[x, 0], shares[x, 1], shares[x, 2]
            for plane in range(3):
                out[plane, y, x] = (
                    a * lines[plane, i] + b * lines[plane, i + uintp(1)] + c * lines[plane, i + uintp(2)]
                )
    return out


@kernel
def _row_gradients(planes: np.ndarray, y: int, magnitudes: np.ndarray, directions: np.ndarray) -> None:
    """The strongest channel's gradient at each pixel of row `y`; the last inner pixel repeats to the end."""
    inner = planes.shape[2] - 2
    above, here, below = uintp(y - 1), uintp(y), uintp(y + 1)
    for i in range(inner):
        left, x, right = uintp(i), uintp(i + 1), uintp(i + 2)
        dx, dy, best = float32(0), float32(0), float32(-1)
        for plane in range(3):
            across = planes[plane, here, right] - planes[plane, here, left]
            down = planes[plane, below, x] - planes[plane, above, x]
            energy = across * across + down * down
            if energy > best:
                dx, dy, best = across, down, energy
        run, rise = abs(dx), abs(dy)
        steps = float32(rise > run * _SLOPES[0]) + float32(rise > run * _SLOPES[1])
        steps += float32(rise > run * _SLOPES[2]) + float32(rise > run * _SLOPES[3])
        if dy < 0:
            steps = float32(9) + steps if dx <= 0 else float32(18) - steps
        elif dx < 0:
            steps = float32(9) - steps
        magnitudes[x] = np.sqrt(best)
        directions[x] = uint8(np.int32(steps if steps < 18 else float32(0)))
    for i in range(inner + 1, len(magnitudes)):
        magnitudes[i], directions[i] = magnitudes[inner], directions[inner]


@kernel
def _histograms(planes: np.ndarray, cell: int, rows: int, columns: int) -> np.ndarray:
    """Direction histograms of (rows, columns) cells, inside a ring that takes the votes that fall outside."""
    _, height, width = planes.shape
    histograms = np.zeros((rows + 2, columns + 2, CHANNELS), np.float32)
    voters = columns * cell - 1
    magnitudes = np.empty(max(width, voters), np.float32)
    directions = np.empty(len(magnitudes), np.uint8)
    slots, right_shares = np.empty(voters, np.uint32), np.empty(voters, np.float32)
    for x in range(voters):
        position = (x + 0.5) / cell + 0.5
        slots[x], right_shares[x] = int(position) * CHANNELS, position - int(position)

    # A row of pixels votes sideways into one line of cells, which is then shared between two rows of cells.
    line = np.zeros((columns + 2) * CHANNELS, np.float32)
    for y in range(1, rows * cell - 1):
        _row_gradients(planes, min(y, height - 2), magnitudes, directions)
        # Striding by a cell keeps successive votes from waiting on each other.
        for phase in range(1, cell + 1):
            for i in range(phase, voters, cell):
                at = uintp(i)
                slot, right = uintp(slots[at]) + uintp(directions[at]), magnitudes[at] * right_shares[at]
                line[slot] += magnitudes[at] - right
                line[slot + uintp(CHANNELS)] += right
        position = (y + 0.5) / cell + 0.5
        upper = int(position) * len(line)
        lower = upper + len(line)
        lower_share = splat(position - int(position))
        upper_share = splat(1 - position + int(position))
        for i in range(0, len(line), LANES):
            votes = load(line, i)
            store(histograms, upper + i, load(histograms, upper + i) + votes * upper_share)
            store(histograms, lower + i, load(histograms, lower + i) + votes * lower_share)
            store(line, i, splat(0))
    return histograms


@kernel
def fill_hog(planes: np.ndarray, cell: int, gains: np.ndarray, out: np.ndarray) -> None:
    """Write the features, times `gains` (channels,), to `out` (rows, columns, channels): floats or bytes."""
    if out.size == 0:
        return
    rows, columns = out.shape[0] + 2, out.shape[1] + 2
    histograms = _histograms(planes, cell, rows, columns)

    energy = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            squares = float32(0)
            for k in range(9):
                either_way = histograms[y + 1, x + 1, k] + histograms[y + 1, x + 1, k + 9]
                histograms[y + 1, x + 1, 18 + k] = either_way
                squares += either_way * either_way
            energy[y, x] = squares
    factors = np.empty((rows - 1, columns - 1), np.float32)  # of the 2×2 block whose top left cell this is
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            factors[y, x] = float32(1) / np.sqrt(block + float32(1e-4))

    cap, half, last_directions = splat(_CAP), splat(0.5), load(_LAST_DIRECTIONS, 0)
    for y in range(rows - 2):
        for x in range(columns - 2):
            source = ((y + 2) * (columns + 2) + x + 2) * CHANNELS
            low, high = load(histograms, source), load(histograms, source + LANES)
            low_sum, high_sum, texture = splat(0), splat(0), splat(0)
            for block in range(4):  # down-right, up-right, down-left, up-left
                factor = splat(factors[uintp(y + 1 - block % 2), uintp(x + 1 - block // 2)])
                low_capped, high_capped = minimum(low * factor, cap), minimum(high * factor, cap)
                low_sum, high_sum = low_sum + low_capped, high_sum + high_capped
                directions_sum = splat(total(low_capped + high_capped * last_directions))
                texture = texture + directions_sum * load(_TEXTURE_LANES, block * LANES)
            target = (y * (columns - 2) + x) * CHANNELS
            store(out, target, low_sum * half * load(gains, 0))
            store(out, target + LANES, (high_sum * half + texture) * load(gains, LANES))
