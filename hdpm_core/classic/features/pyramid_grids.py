"""Features on a grid that is stretched over a box."""

import math

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import LANES, load, splat, store
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid


def pyramid_grids(pyramid: Pyramid, boxes: np.ndarray, side: int, backbone: FeatureExtractor) -> np.ndarray:
    """Features (n, side, side, channels) less the typical one, interpolated over boxes (n, 4).

    Beyond the image's edge they fade to zero, as the padding flag rises to 1.
    """
    steps = (boxes[:, 2:] - boxes[:, :2]) / side
    levels = pyramid.nearest_levels(np.sqrt(steps.prod(axis=1)))
    units = backbone.byte_steps if pyramid.cells.dtype == np.uint8 else np.ones_like(backbone.byte_steps)
    return _sample(
        pyramid.cells,
        np.column_stack([pyramid.levels[levels], pyramid.cell_pixels[levels]]),
        np.ascontiguousarray(boxes, np.float64),
        (side, pyramid.border, *pyramid.image_size),
        units,
        backbone.typical,
    )


@kernel
def _neighbours(position: float, count: int) -> tuple[int, int, float]:
    """The cells on either side of a position in cells, and the second one's share."""
    centre = min(max(position - 0.5, 0.0), count - 1.0)
    first = math.floor(centre)
    return first, min(first + 1, count - 1), centre - first


@kernel
def _share_inside(centre: float, step: float, length: int) -> float:
    return min(max(min(centre + step / 2, length) - max(centre - step / 2, 0.0), 0.0) / step, 1.0)


@kernel
def _sample(
    cells: np.ndarray,
    levels: np.ndarray,
    boxes: np.ndarray,
    sizes: tuple[int, int, int, int],
    units: np.ndarray,
    typical: np.ndarray,
) -> np.ndarray:
    side, border, width, height = sizes
    channels = len(units)
    out = np.zeros((len(boxes), side, side, channels), np.float32)
    for i in range(len(boxes)):
        first, rows, columns, pixels = int(levels[i, 0]), int(levels[i, 1]), int(levels[i, 2]), levels[i, 3]
        if rows * columns == 0:
            continue
        step_x, step_y = (boxes[i, 2] - boxes[i, 0]) / side, (boxes[i, 3] - boxes[i, 1]) / side
        for row in range(side):
            y = boxes[i, 1] + (row + 0.5) * step_y
            above, below, down = _neighbours(y / pixels - border, rows)
            for column in range(side):
                x = boxes[i, 0] + (column + 0.5) * step_x
                left, right, across = _neighbours(x / pixels - border, columns)
                inside = _share_inside(x, step_x, width) * _share_inside(y, step_y, height)
                upper, lower = (first + above * columns) * channels, (first + below * columns) * channels
                for k in range(0, channels, LANES):
                    a, b = load(cells, upper + left * channels + k), load(cells, upper + right * channels + k)
                    c, d = load(cells, lower + left * channels + k), load(cells, lower + right * channels + k)
                    a, c = a + (b - a) * splat(across), c + (d - c) * splat(across)
                    value = (a + (c - a) * splat(down)) * load(units, k) - load(typical, k)
                    store(out, ((i * side + row) * side + column) * channels + k, value * splat(inside))
                out[i, row, column, channels - 1] = 1 - inside
    return out
