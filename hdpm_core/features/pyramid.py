"""A feature pyramid, and the seam behind which the kind of feature hides."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Feature maps of one image, finest first. The first octave is for parts only.

    The cell at index `i` of a level begins at pixel `(i + border) * cell_pixels[level]` of the source image.
    Levels are stored without padding.
    """

    cells: np.ndarray  # (cells of all levels, channels): float32, or uint8 in units of `Extractor.byte_steps`
    levels: np.ndarray  # (levels, 3) int64: first cell, rows, columns
    cell_pixels: np.ndarray  # (levels,) float64
    per_octave: int
    border: int
    image_size: tuple[int, int]  # width, height

    def level(self, index: int) -> np.ndarray:
        """A view (rows, columns, channels)."""
        first, rows, columns = self.levels[index]
        return self.cells[first : first + rows * columns].reshape(rows, columns, self.cells.shape[1])


class Extractor(Hashable, Protocol):
    """A kind of feature. The last channel is 0 inside the image, and 1 in the padding around it."""

    name: str
    cell: int  # pixels across a root cell at scale 1
    channels: int  # a multiple of `vectors.BLOCK_CHANNELS`
    mirror: np.ndarray  # (channels,): where each channel goes when the image is mirrored
    byte_steps: np.ndarray  # (channels,): the value of one step of a feature stored as a byte
    typical: np.ndarray  # (channels,): roughly the mean feature, about which the SVM centres its examples

    def pyramid(self, image: np.ndarray, scale: float, per_octave: int, *, exact: bool = False) -> Pyramid:
        """Features of an RGB image resized by `scale`: floats if `exact`, otherwise bytes."""
        ...

    def picture(self, weights: np.ndarray, cell_pixels: int) -> np.ndarray:
        """What a filter (rows, columns, channels) looks for, as a float image of any brightness."""
        ...


def level_table(shapes: list[tuple[int, int]]) -> tuple[np.ndarray, int]:
    """`Pyramid.levels` for maps of these (rows, columns), and the number of cells in all."""
    sizes = np.array(shapes, np.int64).reshape(-1, 2)
    counts = sizes.prod(axis=1)
    return np.column_stack([counts.cumsum() - counts, sizes]), int(counts.sum())
