"""Pretrained features for the sliding-window models that release 0.1.0 trained.

The network sees the image once, and every level is resampled from that one map.
"""

import math

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.vit import PATCH
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.kernels import kernel
from hdpm_core.base.vectors import BYTE_LIMIT
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid, level_table
from hdpm_core.classic.features.scale import ScanScale
from hdpm_core.classic.features.tokens import tokens_of
from hdpm_core.classic.features.whitening import PcaWhitening

_FINEST = 2 ** (2 / 3)  # cells across a token on the finest level
_FEWEST_CELLS = 3  # along the image's longer side, on the last level
_CENTRE = 64  # the byte that stands for zero
_SPREAD = 14  # bytes to a standard deviation


class Dinov2(FeatureExtractor):
    """Channels: the projected token, scaled to unit length and offset to fit a byte, and the padding flag."""

    name = "dinov2"
    weights = (DINOV2,)
    cell = PATCH / _FINEST
    levels_per_octave = 3
    context = 1
    box_head_weight = 0.85
    review_folds = 2

    def __init__(self, whitening: PcaWhitening) -> None:
        self.whitening = whitening
        self.key = f"dinov2 {whitening.digest}"
        self.channels = whitening.channels
        self.mirror = np.append(whitening.mirror, self.channels - 1)
        step = 1 / (_SPREAD * math.sqrt(self.channels - 1))
        self.byte_steps = np.append(np.full(self.channels - 1, step), 1 / BYTE_LIMIT).astype(np.float32)
        self.typical = np.append(np.full(self.channels - 1, _CENTRE * step), 0).astype(np.float32)

    def detection_scale(self, scale: ScanScale, width: int, height: int, zoom: float) -> float:
        """The network is too slow for more than one pyramid's worth of pixels."""
        return scale.of(width, height, zoom)

    def pyramid(
        self,
        image: np.ndarray,
        scale: float,
        per_octave: int,
        *,
        exact: bool = False,
        store: Store | None = None,
    ) -> Pyramid:
        height, width = image.shape[:2]
        tokens = tokens_of(image, scale, store).astype(np.float32)
        projected = (tokens - self.whitening.mean) @ self.whitening.basis

        finest = self.cell / scale
        count = max(1, 1 + math.floor(per_octave * math.log2(max(width, height) / finest / _FEWEST_CELLS)))
        cell_pixels = finest * 2 ** (np.arange(-per_octave, count) / per_octave)
        # The octave for parts alone stays empty: it would hold nothing that the finest level lacks.
        shapes = [(0, 0)] * per_octave
        shapes += [
            (max(1, round(height / step)), max(1, round(width / step))) for step in cell_pixels[-count:]
        ]
        levels, cell_total = level_table(shapes)
        cells = np.empty((cell_total, self.channels), np.float32 if exact else np.uint8)
        pyramid = Pyramid(cells, levels, cell_pixels, per_octave, 0, (width, height))
        for level in range(per_octave, len(levels)):
            rows, columns = shapes[level]
            down = _resampling(len(tokens), rows, cell_pixels[level] / height)
            across = _resampling(tokens.shape[1], columns, cell_pixels[level] / width)
            resampled = across @ np.tensordot(down, projected, 1)
            _fill_level(
                resampled, self.byte_steps[0] if exact else np.float32(1), exact, pyramid.level(level)
            )
        return pyramid


def _resampling(tokens: int, cells: int, cell_share: float) -> np.ndarray:
    """The matrix (cells, tokens) for one axis, along which a cell spans `cell_share` of the image."""
    step = cell_share * tokens
    centres = ((np.arange(cells) + 0.5) * step).clip(0.5, tokens - 0.5)
    # Each token counts by how much of it lies under the cell. A cell narrower than a token interpolates.
    reach = max(step, 1) / 2
    edges = np.arange(tokens + 1)
    weights = np.diff(edges.clip(centres[:, None] - reach, centres[:, None] + reach), axis=1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _fill_level(values: np.ndarray, step: np.float32, exact: bool, out: np.ndarray) -> None:
    rows, columns, channels = values.shape
    rounding = np.float32(0 if exact else 0.5)
    for y in range(rows):
        for x in range(columns):
            token, cell, squares = values[y, x], out[y, x], np.float32(1e-6)
            for channel in range(channels):
                squares += token[channel] * token[channel]
            gain = np.float32(_SPREAD * math.sqrt(channels / squares))
            for channel in range(channels):
                byte = min(
                    max(token[channel] * gain + np.float32(_CENTRE), np.float32(0)), np.float32(BYTE_LIMIT)
                )
                cell[channel] = byte * step + rounding
            cell[channels] = 0
