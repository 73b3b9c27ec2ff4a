"""Pictures of what a component looks for."""

import numpy as np

from hdpm_core.dpm.model import Component
from hdpm_core.features.pyramid import Extractor

_CELL_PIXELS = 16  # of a part's cell; a root's is twice that
_OUTLINE = 110


def component_pictures(component: Component, extractor: Extractor) -> tuple[np.ndarray, np.ndarray]:
    """Grey pictures (rows, columns) of the root, and of the outlined parts at their anchors."""
    root = _as_grey(extractor.picture(component.root, 2 * _CELL_PIXELS))
    parts = np.zeros_like(root)
    if len(component.parts):
        pictures = _as_grey(np.array([extractor.picture(part, _CELL_PIXELS) for part in component.parts]))
        pictures[:, [0, -1]] = pictures[:, :, [0, -1]] = _OUTLINE
        for picture, (x, y) in zip(pictures, component.anchors * _CELL_PIXELS, strict=True):
            parts[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
    return root, parts


def _as_grey(picture: np.ndarray) -> np.ndarray:
    white = max(float(np.percentile(picture, 99.8)), 1e-9)
    return (255 * (picture / white).clip(0, 1)).astype(np.uint8)
