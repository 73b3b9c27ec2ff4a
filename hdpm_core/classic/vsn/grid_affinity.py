"""The affinity matrix of a class from pretrained features, whose cells already say which part they show."""

import numpy as np

from hdpm_core.base.monitor import Monitor

GRID = 3  # cells along each side of a box
_ROWS_AT_ONCE = 256


def grid_affinity(grids: np.ndarray, mirror: np.ndarray, monitor: Monitor) -> np.ndarray:
    """Likeness (n, n) uint8 of boxes' features (n, GRID, GRID, channels), each facing its better way.

    It is the cosine of what sets two boxes apart from the class's mean.
    """
    sides = np.stack([grids, grids[:, :, ::-1][..., mirror]]).reshape(2, len(grids), -1)
    sides -= sides.mean(axis=(0, 1))
    sides /= np.linalg.norm(sides, axis=2, keepdims=True).clip(min=1e-9)

    def rows(start: int) -> np.ndarray:
        cosines = np.maximum(*(sides[0, start : start + _ROWS_AT_ONCE] @ side.T for side in sides))
        return np.rint(np.interp(cosines, (-0.25, 1), (0, 255))).astype(np.uint8)

    return np.concatenate(list(monitor.map(rows, range(0, len(grids), _ROWS_AT_ONCE))))
