"""Cutting up a photo whose pyramid would not fit in memory, so that its small objects are still found."""

import math
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hdpm_core.data.boxes import Box

MOST_PIXELS = 16e6  # bounds the memory of one pyramid
_LONGEST_ROOT = 160  # pixels; a scan finds any object that is longer than this at its scale
_LONGEST_IN_TILE = 1.5  # margins. Objects of 1 to 1.5 are looked for twice, so that none slips between
_EVERYWHERE = Box(-math.inf, -math.inf, math.inf, math.inf)


class ImageTile(NamedTuple):
    """A part of the photo to scan, in the photo's own pixels."""

    frame: Box
    scale: float
    # It answers for the objects centred in `core` whose longer side is in this range.
    core: Box = _EVERYWHERE
    shortest: float = 0.0
    longest: float = math.inf

    def answers_for(self, boxes: np.ndarray) -> np.ndarray:
        """A mask (n,) of the boxes (n, 4)."""
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        inside = ((centres >= self.core[:2]) & (centres < self.core[2:])).all(axis=1)
        return inside & (self.shortest <= sides) & (sides <= self.longest)


def tiles(width: int, height: int, scale: float, most_pixels: float = MOST_PIXELS) -> list[ImageTile]:
    """The whole photo if it fits. Otherwise a coarse copy for large objects, and overlapping parts."""
    whole, fitting = Box(0, 0, width, height), math.sqrt(most_pixels / (width * height))
    if scale <= fitting or math.isclose(scale, fitting):
        return [ImageTile(whole, scale)]
    coarse = min(fitting, scale / 2)
    margin = math.ceil(_LONGEST_ROOT / coarse)
    core_side = math.sqrt(most_pixels) / scale - 2 * margin - 1
    slack = margin / 4  # or two tiles might each place an object on the other's side of their cut
    parts = [ImageTile(whole, coarse, shortest=margin)]
    for (x0, x1), (y0, y1) in product(_spans(width, core_side), _spans(height, core_side)):
        frame = Box(
            max(x0 - margin, 0), max(y0 - margin, 0), min(x1 + margin, width), min(y1 + margin, height)
        )
        core = Box(x0 - slack, y0 - slack, x1 + slack, y1 + slack)
        parts.append(ImageTile(frame, scale, core, longest=_LONGEST_IN_TILE * margin))
    return parts


def _spans(length: int, longest: float) -> list[tuple[float, float]]:
    """Even, and open at the photo's edges, beyond which an object may be centred."""
    count = math.ceil(length / longest)
    return list(pairwise([-math.inf, *(length * cut // count for cut in range(1, count)), math.inf]))
