"""Non-maximum suppression."""

import numpy as np

from hdpm_core.base.kernels import kernel

_MOST_COVERED = 0.5 + 1e-9  # a window half an octave smaller covers exactly half: rounding must not decide


def suppress(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Indices, best first, of the boxes (n, 4) of which no better survivor covers more than half."""
    order = np.argsort(-scores, kind="stable")
    return order[_survivors(np.ascontiguousarray(boxes[order], np.float64))]


@kernel
def _survivors(boxes: np.ndarray) -> np.ndarray:
    kept, count = np.empty(len(boxes), np.int64), 0
    for i in range(len(boxes)):
        allowed = _MOST_COVERED * (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1])
        for j in kept[:count]:
            width = min(boxes[i, 2], boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
            height = min(boxes[i, 3], boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
            if width > 0 and height > 0 and width * height > allowed:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]
