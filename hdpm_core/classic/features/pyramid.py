"""A feature pyramid, and the backbone that computes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import Weights
from hdpm_core.classic.features.scale import ScanScale


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Feature maps of one image, finest first. The first octave is for parts only, and may be empty.

    The cell at index `i` of a level begins at pixel `(i + border) * cell_pixels[level]` of the source image.
    Levels are stored without padding.
    """

    cells: np.ndarray  # (cells of all levels, channels): float32, or uint8 in units of `byte_steps`
    levels: np.ndarray  # (levels, 3) int64: first cell, rows, columns
    cell_pixels: np.ndarray  # (levels,) float64
    per_octave: int
    border: int
    image_size: tuple[int, int]  # width, height

    def level(self, index: int) -> np.ndarray:
        """A view (rows, columns, channels)."""
        first, rows, columns = self.levels[index]
        return self.cells[first : first + rows * columns].reshape(rows, columns, self.cells.shape[1])

    def nearest_levels(self, cell_pixels: np.ndarray) -> np.ndarray:
        """For each of these sizes (n,), the level whose cells are most like it. Empty levels come last."""
        misfits = np.abs(np.log(self.cell_pixels / cell_pixels[:, None]))
        return (misfits + 100 * (self.levels[:, 1] * self.levels[:, 2] == 0)).argmin(axis=1)


class FeatureExtractor(ABC):
    """A kind of feature. The last channel is 0 inside the image, and 1 in the padding around it."""

    name: str  # as `Settings.features` has it
    weights: tuple[Weights, ...] = ()  # of the pretrained networks that it runs
    key: str  # tells its pyramids apart from others in the cache
    cell: float  # pixels across the finest root cell at scale 1
    levels_per_octave: int  # for new models
    context: int  # cells around its window that a root looks at too
    box_head_weight: float  # the box head's share in a score, below 1
    review_folds: int  # for out-of-fold predictions: fewer where the features need fewer boxes to learn from
    channels: int  # a multiple of `vectors.BLOCK_CHANNELS`
    mirror: np.ndarray  # (channels,): where each channel goes when the image is mirrored
    byte_steps: np.ndarray  # (channels,): the value of one step of a feature stored as a byte
    typical: np.ndarray  # (channels,): roughly the mean feature, about which the SVM centres its examples

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FeatureExtractor) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def detection_scale(self, scale: ScanScale, width: float, height: float, zoom: float) -> float:
        """By how much to resize an image. What is too large for one pyramid is then cut into tiles."""
        return scale.in_tiles(width, height, zoom)

    @abstractmethod
    def pyramid(
        self,
        image: np.ndarray,
        scale: float,
        per_octave: int,
        *,
        exact: bool = False,
        store: Store | None = None,
    ) -> Pyramid:
        """Features of an RGB image resized by `scale`: floats if `exact`, otherwise bytes.

        What is costly to compute on the way is kept in `store`.
        """


def level_table(shapes: list[tuple[int, int]]) -> tuple[np.ndarray, int]:
    """`Pyramid.levels` for maps of these (rows, columns), and the number of cells in all."""
    sizes = np.array(shapes, np.int64).reshape(-1, 2)
    counts = sizes.prod(axis=1)
    return np.column_stack([counts.cumsum() - counts, sizes]), int(counts.sum())
