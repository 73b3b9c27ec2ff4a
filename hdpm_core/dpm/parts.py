"""The first placement of parts on a trained root."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import zoom

from hdpm_core.dpm.model import Component

PART_SIDE = 6
_FIRST_NORM = 0.1
_FIRST_DEFORMATION = (0.1, 0, 0.1, 0)
_REPLACEMENTS = 3


def with_parts(component: Component, count: int) -> Component:
    """Cover as much as `count` parts can of the positive energy of the root, enlarged twice."""
    enlarged = zoom(component.root, (2, 2, 1), order=1, mode="nearest", grid_mode=True)
    energy = (enlarged.clip(min=0) ** 2).sum(axis=2)
    anchors: list[tuple[int, int]] = []
    # Place them greedily, then lift each in turn and put it back where it now does most good.
    for _ in range(count * (1 + _REPLACEMENTS)):
        anchors = anchors[1:] if len(anchors) == count else anchors
        uncovered = energy.copy()
        for x, y in anchors:
            uncovered[y : y + PART_SIDE, x : x + PART_SIDE] *= (
                0.05  # not zero, so that spare parts spread out
            )
        covered = sliding_window_view(uncovered, (PART_SIDE, PART_SIDE)).sum(axis=(2, 3))
        anchors.append(divmod(int(covered.argmax()), covered.shape[1])[::-1])

    parts = np.array([enlarged[y : y + PART_SIDE, x : x + PART_SIDE] for x, y in anchors])
    norms = np.sqrt((parts**2).sum(axis=(1, 2, 3), keepdims=True)).clip(min=1e-9)
    return replace(
        component,
        parts=parts * (_FIRST_NORM / norms),
        anchors=np.array(anchors),
        deformation=np.tile(np.array(_FIRST_DEFORMATION, np.float32), (count, 1)),
    )
