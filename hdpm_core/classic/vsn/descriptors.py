"""Dense upright RootSIFT of a box's crop, compressed so that mirroring is a change of signs."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

CROP_SIDE = 200
GRID_STEP = 10  # pixels between keypoints, and the side of one of a descriptor's cells
DIMENSIONS = 32  # after compression

_CELLS = 4
_DIRECTIONS = 8  # over half a turn: with the sign of an edge, pale and dark objects would be grouped apart
_SIFT_LENGTH = _CELLS * _CELLS * _DIRECTIONS
_BLUR = 1.6
_CAP = 0.2
# Below this mean gradient, in grey levels a pixel, a descriptor would describe only noise.
_MIN_GRADIENT = 0.25
_LAYOUT_CELLS = 5

_CELL_WEIGHT = np.exp(-(((np.arange(_CELLS) - (_CELLS - 1) / 2) / (_CELLS / 2)) ** 2) / 2)
_WINDOW = np.outer(_CELL_WEIGHT, _CELL_WEIGHT).astype(np.float32)
# The mirror image of a descriptor, laid out as (direction, row, column), is `descriptor[MIRROR]`.
MIRROR = (
    np.arange(_SIFT_LENGTH)
    .reshape(_DIRECTIONS, _CELLS, _CELLS)[-np.arange(_DIRECTIONS) % _DIRECTIONS, :, ::-1]
    .ravel()
)


@dataclass(frozen=True, eq=False)
class Features:
    """Keypoints (n, 2) as x and y from the scaled crop's centre, and unit descriptors (n, d); float32."""

    points: np.ndarray
    descriptors: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def take(self, indices: np.ndarray) -> "Features":
        return Features(self.points[indices], self.descriptors[indices])


def dense_sift(crop: np.ndarray) -> Features:
    """RootSIFT on a grid over an RGB crop scaled to fit `CROP_SIDE`. Flat places give no feature."""
    if crop.size == 0:
        return Features(np.empty((0, 2), np.float32), np.empty((0, _SIFT_LENGTH), np.float32))
    votes = _direction_votes(_scaled_grey(crop))
    ys, row_pooling = _grid(votes.shape[1])
    xs, column_pooling = _grid(votes.shape[2])
    cells = row_pooling @ votes @ column_pooling.T
    windows = np.lib.stride_tricks.sliding_window_view(cells, (_CELLS, _CELLS), axis=(1, 2))
    histograms = (windows.transpose(1, 2, 0, 3, 4) * _WINDOW).reshape(-1, _SIFT_LENGTH)
    textured = histograms.sum(axis=1) > _MIN_GRADIENT * _WINDOW.sum()
    capped = np.minimum(_unit(histograms[textured]), _CAP)
    points = np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2)
    return Features(points[textured], _unit(np.sqrt(capped)))


@dataclass(frozen=True, eq=False)
class Compression:
    """The principal axes (128, d) of a class's descriptors together with their mirror images.

    Mirroring either keeps or negates each axis, as `signs` (d,) tells, so no crop is described twice.
    """

    mean: np.ndarray
    axes: np.ndarray
    signs: np.ndarray

    @staticmethod
    def fit(examples: Sequence[Features]) -> "Compression":
        descriptors = np.concatenate([example.descriptors for example in examples])
        mean = descriptors.sum(axis=0) / max(len(descriptors), 1)
        mean = (mean + mean[MIRROR]) / 2
        centred = descriptors - mean
        scatter = (centred.T @ centred).astype(float)

        identity = np.eye(_SIFT_LENGTH)
        one_of_each_pair = np.arange(_SIFT_LENGTH) < MIRROR
        variances, axes, signs = [], [], []
        for sign in (1, -1):
            basis = (identity + sign * identity[MIRROR])[:, one_of_each_pair] / np.sqrt(2)
            values, vectors = np.linalg.eigh(basis.T @ scatter @ basis)
            variances.append(values)
            axes.append(basis @ vectors)
            signs.append(np.full(len(values), sign, np.float32))
        kept = np.argsort(-np.concatenate(variances), kind="stable")[:DIMENSIONS]
        return Compression(mean, np.hstack(axes)[:, kept].astype(np.float32), np.concatenate(signs)[kept])

    def apply(self, features: Features) -> Features:
        return Features(features.points, _unit((features.descriptors - self.mean) @ self.axes))

    def mirrored(self, features: Features) -> Features:
        """The compressed features of the mirrored crop, in the same order."""
        return Features(features.points * np.array([-1, 1], np.float32), features.descriptors * self.signs)


def layout(features: Features) -> np.ndarray:
    """One unit vector for a whole crop: its descriptors pooled on a coarse grid."""
    step = CROP_SIDE / _LAYOUT_CELLS
    centres = (np.arange(_LAYOUT_CELLS) - (_LAYOUT_CELLS - 1) / 2) * step
    across, down = (_tents(centres, features.points[:, axis], step) for axis in (0, 1))
    weights = (down[:, None] * across).reshape(_LAYOUT_CELLS**2, len(features))
    return _unit((weights @ features.descriptors).ravel())


def _scaled_grey(crop: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(np.ascontiguousarray(crop), cv2.COLOR_RGB2GRAY).astype(np.float32)
    scale = CROP_SIDE / max(grey.shape)
    height, width = (max(round(side * scale), GRID_STEP) for side in grey.shape)
    scaled = cv2.resize(
        grey, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    return cv2.GaussianBlur(scaled, (0, 0), _BLUR)


def _direction_votes(grey: np.ndarray) -> np.ndarray:
    """Gradient magnitudes (directions, rows, columns), each shared between its two nearest directions."""
    dy, dx = np.gradient(grey)
    magnitude = np.sqrt(dx * dx + dy * dy)
    direction = np.arctan2(dy, dx) * np.float32(_DIRECTIONS / np.pi) % _DIRECTIONS
    offset = np.abs(direction - np.arange(_DIRECTIONS, dtype=np.float32)[:, None, None])
    return magnitude * np.maximum(1 - np.minimum(offset, np.abs(_DIRECTIONS - offset)), 0)


def _grid(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Centred keypoint positions along one side, and the matrix that averages pixels into their cells."""
    count = max(side // GRID_STEP - 1, 1)

    def centred(length: int) -> np.ndarray:
        return np.arange(length, dtype=np.float32) - (length - 1) / 2

    pooling = _tents(centred(count + _CELLS - 1) * GRID_STEP, centred(side), GRID_STEP) / GRID_STEP
    return centred(count) * GRID_STEP, pooling


def _tents(centres: np.ndarray, positions: np.ndarray, radius: float) -> np.ndarray:
    """Linear interpolation weights (centres, positions)."""
    return np.maximum(1 - np.abs(centres[:, None] - positions) / radius, 0).astype(np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
