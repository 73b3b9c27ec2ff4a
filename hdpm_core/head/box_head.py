"""A second look at a DPM's boxes: where the object's edges are, and how well a box fits it.

A window has its root's shape, and its margin says little of how it sits on the object. So a very small
network reads the features in and around a box, on a grid that is stretched over it.
"""

from typing import NamedTuple

import numpy as np

GRID = 12  # cells along each side
SURROUND = 0.25  # of a box's size: how far the grid reaches beyond each edge
CELL_UNITS, HIDDEN_UNITS = 16, 64
OUTWARDS = np.array([-1, -1, 1, 1])
_MIRRORED_OUTPUTS = [2, 1, 0, 3, 4]
_LARGEST_WEIGHT = 1e9


class BoxHead(NamedTuple):
    """Its outputs are how far each edge should move outwards, as a share of the box's size, and the box's
    overlap with the object."""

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
            for array, shape in zip(self, BoxHead.shapes(channels), strict=True)
        )

    def mirrored(self, mirror: np.ndarray) -> "BoxHead":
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


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Width, height, width, height (n, 4): the unit of each edge."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def with_surround(boxes: np.ndarray) -> np.ndarray:
    return boxes + SURROUND * OUTWARDS * box_sizes(boxes)
