"""A second look at a sliding DPM's boxes: it moves their edges and predicts their IoU.

A window has its root's shape, and its margin says little of how it sits on the object. So a very small
network reads the features in and around a box, on a grid that is stretched over it.
"""

from typing import NamedTuple

import numpy as np

from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid

_BOXES_AT_ONCE = 64
_MOST_INWARDS, _MOST_OUTWARDS = 0.45, 1.0  # of a box's size, so that it cannot turn inside out
GRID = 12  # cells along each side
SURROUND = 0.25  # of a box's size: how far the grid reaches beyond each edge
CELL_UNITS, HIDDEN_UNITS = 16, 64
OUTWARDS = np.array([-1, -1, 1, 1])
_MIRRORED_OUTPUTS = [2, 1, 0, 3, 4]
_LARGEST_WEIGHT = 1e9


class WindowBoxHead(NamedTuple):
    """Its outputs are how far each edge should move outwards, as a share of the box's size, and the box's
    IoU with the object."""

    cell_weights: np.ndarray  # (channels, CELL_UNITS), alike for every cell
    cell_bias: np.ndarray
    hidden_weights: np.ndarray  # (GRID, GRID, CELL_UNITS, HIDDEN_UNITS)
    hidden_bias: np.ndarray
    output_weights: np.ndarray  # (HIDDEN_UNITS, 5)
    output_bias: np.ndarray

    @staticmethod
    def shapes(channels: int) -> list[tuple[int, ...]]:
        layers = [(channels, CELL_UNITS), (GRID, GRID, CELL_UNITS, HIDDEN_UNITS), (HIDDEN_UNITS, 5)]
        return [shape for weights in layers for shape in (weights, weights[-1:])]

    def is_consistent(self, channels: int) -> bool:
        return all(
            (array.shape, array.dtype) == (shape, np.float32) and (np.abs(array) < _LARGEST_WEIGHT).all()
            for array, shape in zip(self, WindowBoxHead.shapes(channels), strict=True)
        )

    def mirrored(self, mirror: np.ndarray) -> "WindowBoxHead":
        """What it makes of a box is what this one makes of the box's mirror image, turned back."""
        return self._replace(
            cell_weights=self.cell_weights[mirror],
            hidden_weights=np.ascontiguousarray(self.hidden_weights[:, ::-1]),
            output_weights=self.output_weights[:, _MIRRORED_OUTPUTS],
            output_bias=self.output_bias[_MIRRORED_OUTPUTS],
        )

    def layers(self, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each layer's values (n, units) for grids (n, GRID, GRID, channels). The last are the outputs."""
        cells = np.maximum(grids.reshape(-1, grids.shape[3]) @ self.cell_weights + self.cell_bias, 0)
        cells = cells.reshape(len(grids), -1)
        hidden = np.maximum(cells @ self.hidden_weights.reshape(-1, HIDDEN_UNITS) + self.hidden_bias, 0)
        return cells, hidden, hidden @ self.output_weights + self.output_bias

    def refine(
        self, boxes: np.ndarray, pyramid: Pyramid, backbone: FeatureExtractor, *, move: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Boxes (n, 4) moved to their objects' edges, and the predicted IoU (n,) of each there."""
        from hdpm_core.classic.features.pyramid_grids import pyramid_grids  # it loads Numba

        sides = self, self.mirrored(backbone.mirror)

        def outputs(boxes: np.ndarray) -> np.ndarray:
            parts = [np.empty((0, 5))]
            for start in range(0, len(boxes), _BOXES_AT_ONCE):
                rois = with_surround(boxes[start : start + _BOXES_AT_ONCE])
                grids = pyramid_grids(pyramid, rois, GRID, backbone)
                parts.append(np.mean([side.layers(grids)[-1] for side in sides], axis=0))
            return np.concatenate(parts)

        if move:
            moves = outputs(boxes)[:, :4].clip(-_MOST_INWARDS, _MOST_OUTWARDS) * OUTWARDS * box_sizes(boxes)
            moved = (boxes + moves).clip(0, np.tile(pyramid.image_size, 2))
            boxes = np.where((box_sizes(moved) >= 1).all(axis=1, keepdims=True), moved, boxes)
        return boxes, outputs(boxes)[:, 4].clip(0, 1)


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Width, height, width, height (n, 4): the unit of each edge."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def with_surround(boxes: np.ndarray) -> np.ndarray:
    return boxes + SURROUND * OUTWARDS * box_sizes(boxes)
