"""Any picture in memory as the RGB bytes that models take. Files and video frames pass through here too."""

import os

import numpy as np
from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.contrast import alpha_to_bytes, to_bytes

_MOST_BANDS = 16  # a longer last axis is a picture's width


def to_rgb(image: np.ndarray | Image.Image) -> np.ndarray:
    """(rows, columns, 3) contiguous uint8 RGB, as `read_image` gives for a file of the same samples.

    It takes a Pillow image, which is not turned, or an array (rows, columns) or (rows, columns, channels) of
    grey, grey and alpha, RGB, RGBA or more bands, of which the first three count.
    """
    if isinstance(image, Image.Image):
        image = np.array(flattened(image))
    samples = _checked(image)
    if samples.shape[2] == 3 and samples.dtype == np.uint8:
        return np.ascontiguousarray(samples)
    alpha = samples[..., -1] if samples.shape[2] in (2, 4) and _is_opacity(samples[..., -1]) else None
    return np.array(from_bands(samples[..., : 1 if samples.shape[2] < 3 else 3], alpha))


def flattened(image: Image.Image) -> Image.Image:
    """In mode RGB, with transparency on white."""
    if is_deep(image):  # which Pillow would clip at 255
        samples = np.asarray(image)
        if image.format == "PPM" and image.mode == "I":  # Pillow widens a 16-bit PGM
            samples = samples.astype(np.uint16)
        return from_bands(samples[..., None])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than a byte to a sample, so that its scale depends on all its pixels."""
    return image.mode.startswith("I") or image.mode == "F"


def from_bands(bands: np.ndarray, alpha: np.ndarray | None = None, *, negative: bool = False) -> Image.Image:
    """One or three bands (rows, columns, bands) of any depth, in mode RGB."""
    if alpha is not None:
        alpha = alpha_to_bytes(alpha)
        bands = np.ma.masked_where(np.broadcast_to(alpha[..., None] == 0, bands.shape), bands)
    levels = 255 - to_bytes(bands) if negative else to_bytes(bands)
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    if alpha is not None:
        image.putalpha(Image.fromarray(alpha))
    return flattened(image)


def _is_opacity(band: np.ndarray) -> bool:
    """An array does not say. A sensor's band, such as near infrared, is seldom at its extremes."""
    return band.dtype == np.uint8 or bool(((band == 0) | (band == band.max())).mean() > 0.5)


def _checked(image: object) -> np.ndarray:
    """(rows, columns, channels)"""
    if isinstance(image, str | os.PathLike):
        raise HdpmError(f"The image must be an array, not a path. Read {image} with read_image first.")
    if not hasattr(image, "__array__"):
        given = "None" if image is None else f"a {type(image).__name__}"
        raise HdpmError(f"The image must be an array or a Pillow image, not {given}.")
    samples = np.asanyarray(image)
    shape = samples.shape
    if samples.dtype.kind not in "buif":
        raise HdpmError(f"The image must hold real numbers, not {samples.dtype}.")
    if samples.size == 0:
        raise HdpmError(f"The image is empty: its shape is {shape}.")
    if len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise HdpmError(f"The image of shape {shape} has its channels first. Use image.transpose(1, 2, 0).")
    if len(shape) != 2 and (len(shape) != 3 or shape[2] > _MOST_BANDS):
        raise HdpmError(f"Give one image of shape (rows, columns) or (rows, columns, channels), not {shape}.")
    return samples if len(shape) == 3 else samples[..., None]
