"""Histograms of oriented gradients, as voc-release5 defines them."""

import math

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.base.workers import parallel_map
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid, level_table

_CELL = 8
_SHORTEST_SIDE = 40  # pixels; the pyramid ends before the image gets smaller


def _rounded(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, int(size[0] * factor + 0.5)), max(1, int(size[1] * factor + 0.5))


class Hog(FeatureExtractor):
    """Channels: 18 directions, 9 orientations, 4 measures of texture and the padding flag."""

    name = key = "hog"
    cell: float = _CELL
    levels_per_octave = 5  # for detection too: with windows voting, ten levels are no more accurate
    context = 0
    box_head_weight = 0.3
    review_folds = 3
    channels = 32
    mirror = np.array([*((9 - np.arange(18)) % 18), *(18 + (9 - np.arange(9)) % 9), 29, 30, 27, 28, 31])
    byte_steps = (np.repeat([0.4, 0.8, 1.0], [27, 4, 1]) / 127).astype(np.float32)  # to `vectors.BYTE_LIMIT`
    typical = np.repeat([0.09, 0.16, 0.18, 0.0], [18, 9, 4, 1]).astype(np.float32)

    def pyramid(
        self,
        image: np.ndarray,
        scale: float,
        per_octave: int,
        *,
        exact: bool = False,
        store: Store | None = None,
    ) -> Pyramid:
        # Opening a model should not wait for OpenCV and Numba.
        import cv2

        from hdpm_core.classic.features.hog_kernels import fill_hog, shrink

        height, width = image.shape[:2]
        if scale != 1:
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            image = cv2.resize(image, _rounded((width, height), scale), interpolation=method)
        planes = np.ascontiguousarray(image.transpose(2, 0, 1)).astype(np.float32)
        size = image.shape[0], image.shape[1]

        root_levels = max(per_octave, 1 + math.floor(per_octave * math.log2(min(size) / _SHORTEST_SIDE)))
        sizes = [_rounded(size, 2 ** (-step / per_octave)) for step in range(per_octave)]
        for level in range(per_octave, root_levels):
            sizes.append(_rounded(sizes[level - per_octave], 0.5))
        shapes = [_map_shape(size, _CELL // 2) for size in sizes[:per_octave]]
        shapes += [_map_shape(size, _CELL) for size in sizes]
        levels, cell_total = level_table(shapes)
        cell_pixels = _CELL / 2 / scale * 2 ** (np.arange(len(levels)) / per_octave)
        cells = np.empty((cell_total, self.channels), np.float32 if exact else np.uint8)
        pyramid = Pyramid(cells, levels, cell_pixels, per_octave, 1, (width, height))

        gains = np.ones(self.channels, np.float32) if exact else 1 / self.byte_steps

        def fill_octaves(step: int) -> None:
            scaled = shrink(planes, *sizes[step]) if step else planes
            fill_hog(scaled, _CELL // 2, gains, pyramid.level(step))
            for level in range(step, root_levels, per_octave):
                if level > step:
                    scaled = shrink(scaled, *sizes[level])
                fill_hog(scaled, _CELL, gains, pyramid.level(per_octave + level))

        list(parallel_map(fill_octaves, range(per_octave)))
        return pyramid


def _map_shape(size: tuple[int, int], cell: int) -> tuple[int, int]:
    """The outer ring of cells is dropped, since it cannot be normalised."""
    from hdpm_core.classic.features.hog_kernels import cell_count

    return max(0, cell_count(size[0], cell) - 2), max(0, cell_count(size[1], cell) - 2)
