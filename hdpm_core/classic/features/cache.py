"""Pyramids in the cache, so that each is computed once."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hdpm_core.backbones.store import Store
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid

_LAYOUT = 3  # raise it when decoded pixels, features or the file layout change
_HEADER = 5  # int64 values: levels, levels an octave, border, width, height


class PyramidCache:
    """One job's pyramids."""

    def __init__(self, backbone: FeatureExtractor, store: Store) -> None:
        self.backbone, self.store = backbone, store
        # The last few that could not be kept, since the boxes of one image ask for its pyramid in a row.
        self._recent: deque[tuple[Path, Pyramid]] = deque(maxlen=2)

    def loader(
        self, content: str, scale: float, read_image: Callable[[], np.ndarray]
    ) -> Callable[[], Pyramid]:
        """A function that gives an image's pyramid. `content` is a digest of what `read_image` returns."""
        per_octave = self.backbone.levels_per_octave
        path = self.store.claim(f"{_LAYOUT} {self.backbone.key} {per_octave} {scale!r} {content}")

        def load() -> Pyramid:
            if (data := self.store.read(path)) is not None:
                return _from_bytes(data, self.backbone.channels)
            if (recent := dict(self._recent.copy()).get(path)) is not None:
                return recent
            pyramid = self.backbone.pyramid(read_image(), scale, per_octave, store=self.store)
            if not self.store.write(path, _as_arrays(pyramid)):
                self._recent.append((path, pyramid))
            return pyramid

        return load


def _as_arrays(pyramid: Pyramid) -> list[np.ndarray]:
    header = np.array(
        [len(pyramid.levels), pyramid.per_octave, pyramid.border, *pyramid.image_size], np.int64
    )
    return [header, pyramid.levels, pyramid.cell_pixels, pyramid.cells]


def _from_bytes(data: np.ndarray, channels: int) -> Pyramid:
    count, per_octave, border, width, height = data[: 8 * _HEADER].view(np.int64).tolist()
    table, cell_pixels, cells = np.split(data[8 * _HEADER :], [24 * count, 32 * count])
    levels = table.view(np.int64).reshape(count, 3)
    cells = cells.reshape(-1, channels)
    return Pyramid(cells, levels, cell_pixels.view(np.float64), per_octave, border, (width, height))
