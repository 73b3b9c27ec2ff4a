"""A close-up as if from further away.

Tokens know their place in the picture. From a few photos that their objects fill, a box head learns that
place and not the outline. No augmentation of the maps cures that, so this one goes through the backbone.
"""

import cv2
import numpy as np

from hdpm_core.ops.boxes import box_area
from hdpm_core.two_stage.recipe import DataRecipe

_STRETCH = 0.15  # the most, as a logarithm
_THINNEST_STRIP = 8  # pixels


def is_close_up(boxes: np.ndarray, recipe: DataRecipe) -> bool:
    """By its boxes (n, 4), in the pixels that the backbone sees."""
    return bool(len(boxes) and box_area(boxes).min() >= recipe.close_up**2)


def zoomed_out(
    pixels: np.ndarray, boxes: np.ndarray, recipe: DataRecipe, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A picture of the same size, with this one shrunk somewhere in its own background, and the boxes."""
    size = np.array(pixels.shape[1::-1])
    zooms = rng.uniform(*recipe.zoom_out) * np.exp(rng.uniform(-_STRETCH, _STRETCH) * np.array([1, -1]))
    width, height = np.ceil(zooms * size).astype(int).tolist()
    x, y = rng.integers(size - (width, height) + 1)
    canvas = _background(pixels, boxes)
    canvas[y : y + height, x : x + width] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return canvas, boxes * np.tile((width, height) / size, 2) + (x, y, x, y)


def _background(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The widest strip beside all the boxes, repeated. That teaches more than a flat colour does."""
    (x0, y0), (x1, y1) = boxes[:, :2].min(axis=0).astype(int), np.ceil(boxes[:, 2:].max(axis=0)).astype(int)
    strips = pixels[:, : max(x0, 0)], pixels[:, x1:], pixels[: max(y0, 0)], pixels[y1:]
    strip = max(strips, key=lambda strip: min(strip.shape[:2]))
    if min(strip.shape[:2]) < _THINNEST_STRIP:
        strip = pixels.mean(axis=(0, 1), keepdims=True).astype(np.uint8)
    return np.pad(strip, [(0, lack) for lack in np.subtract(pixels.shape, strip.shape)], "symmetric")
