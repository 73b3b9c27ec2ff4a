"""What one DPM finds in a pyramid."""

import numpy as np

from hdpm_core.dpm.model import Dpm
from hdpm_core.dpm.packing import PackedComponent
from hdpm_core.dpm.regression import regressed_boxes
from hdpm_core.dpm.search import Query, search
from hdpm_core.dpm.suppression import suppress
from hdpm_core.features.pyramid import Pyramid

_FEWEST_CANDIDATES = 5000  # per component; large images get more, so that the limit is not felt


def find_objects(
    pyramid: Pyramid,
    dpm: Dpm,
    packed: list[PackedComponent],
    min_margin: float,
    *,
    box_regression: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The WINDOW records that survive suppression, best first, and their boxes (n, 4)."""
    exact = pyramid.cells.dtype == np.float32
    limit = max(_FEWEST_CANDIDATES, len(pyramid.cells) // 20)
    windows = search(pyramid, packed, Query(min_margin, limit, peaks_only=not exact))
    boxes = regressed_boxes(windows, dpm, pyramid) if box_regression else windows["box"]
    kept = suppress(boxes, windows["score"])
    return windows[kept], boxes[kept]
