"""Applying a refiner to boxes."""

import numpy as np

from hdpm_core.features.pyramid import Backbone, Pyramid
from hdpm_core.features.roi_align import roi_align
from hdpm_core.head.box_head import GRID, OUTWARDS, BoxHead, box_sizes, with_surround

_BOXES_AT_ONCE = 64
_MOST_INWARDS, _MOST_OUTWARDS = 0.45, 1.0  # of a box's size, so that it cannot turn inside out


def refine_boxes(
    refiner: BoxHead, boxes: np.ndarray, pyramid: Pyramid, backbone: Backbone, *, move: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (n, 4) moved to their objects' edges, and how well each then fits (n,), as an overlap."""
    sides = refiner, refiner.mirrored(backbone.mirror)

    def outputs(boxes: np.ndarray) -> np.ndarray:
        parts = [np.empty((0, 5))]
        for start in range(0, len(boxes), _BOXES_AT_ONCE):
            grids = roi_align(pyramid, with_surround(boxes[start : start + _BOXES_AT_ONCE]), GRID, backbone)
            parts.append(np.mean([side.layers(grids)[-1] for side in sides], axis=0))
        return np.concatenate(parts)

    if move:
        moves = outputs(boxes)[:, :4].clip(-_MOST_INWARDS, _MOST_OUTWARDS) * OUTWARDS * box_sizes(boxes)
        moved = (boxes + moves).clip(0, np.tile(pyramid.image_size, 2))
        boxes = np.where((box_sizes(moved) >= 1).all(axis=1, keepdims=True), moved, boxes)
    return boxes, outputs(boxes)[:, 4].clip(0, 1)
