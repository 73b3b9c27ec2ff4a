"""What the refiner sees of a box in training. `Refiner.graph` pools the same, after the first layer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.ops.roi_align import fill_grids, with_context
from hdpm_core.two_stage.architecture import RefinerSpec


class Grids(NamedTuple):
    """(boxes, rows, columns, channels) each, but for the sizes."""

    tokens: np.ndarray
    cells: np.ndarray
    patches: np.ndarray  # of pixels
    inside: np.ndarray  # one channel: how much of the cell lies in the image
    sizes: np.ndarray  # (boxes, 2) the logs of their sides


def cut_geometry(spec: RefinerSpec) -> tuple[int, int, float]:
    """In pixels of the cut: a cell's patch, one wider on every side, and the whole. Also its context."""
    inner = spec.grid * spec.pixel_stride
    return spec.pixel_stride + 2, inner + 2, 1 / inner


def grids_of(
    spec: RefinerSpec, views: Sequence[FeatureMaps], boxes: np.ndarray, gains: Sequence[np.ndarray]
) -> Grids:
    """For one box (n, 4), in fine cells, in each of the views."""
    frames = boxes @ with_context(spec.context)
    tokens, cells = (
        np.zeros((len(boxes), spec.grid, spec.grid, width), np.float32)
        for width in (spec.token_channels, len(gains[1]))
    )
    for index, view in enumerate(views):
        row = slice(index, index + 1)
        fill_grids(view.tokens, frames[row] / 2, gains[0], tokens[row])
        fill_grids(view.cells, frames[row], gains[1], cells[row])
    starts, sides = frames[:, :2, None], (frames[:, 2:] - frames[:, :2])[..., None]
    centres = starts + sides * ((np.arange(spec.grid) + 0.5) / spec.grid)
    extents = np.array([view.cells.shape[1::-1] for view in views], np.float32)[..., None]
    inside = (np.minimum(centres, extents - centres) * spec.grid / sides + 0.5).clip(0, 1).astype(np.float32)
    mask = inside[:, 1, :, None, None] * inside[:, 0, None, :, None]
    sizes = np.log((boxes[:, 2:] - boxes[:, :2]).clip(min=1)) - spec.usual_log_side
    return Grids(tokens, cells, _patches_of(spec, views, frames), mask, sizes)


def _patches_of(spec: RefinerSpec, views: Sequence[FeatureMaps], frames: np.ndarray) -> np.ndarray:
    """Each cut is sampled as ONNX's RoiAlign does it, and brought to one brightness and contrast."""
    import cv2

    patch, cut_side, cut_context = cut_geometry(spec)
    stride = len(views[0].pixels) // len(views[0].cells)
    cuts, side = np.empty((len(frames), cut_side, cut_side, 3), np.float32), 2 * cut_side
    for cut, view, (x0, y0, x1, y1) in zip(
        cuts, views, stride * frames @ with_context(cut_context), strict=True
    ):
        across, down = (x1 - x0) / side, (y1 - y0) / side
        source = np.array([[across, 0, x0 + (across - 1) / 2], [0, down, y0 + (down - 1) / 2]])
        samples = cv2.warpAffine(
            view.pixels, source, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        means, spreads = cv2.meanStdDev(
            small := cv2.resize(samples, cut.shape[:2], interpolation=cv2.INTER_AREA)
        )
        cut[:] = cv2.subtract(small, np.append(means, 0), dtype=cv2.CV_32F)
        cut *= 1 / (float(np.mean(spreads**2)) ** 0.5 + spec.least_contrast)
    lines = cuts.reshape(len(cuts), cut_side, -1)
    windows = np.lib.stride_tricks.sliding_window_view(lines, (patch, 3 * patch), axis=(1, 2))
    return windows[:, :: spec.pixel_stride, :: 3 * spec.pixel_stride].reshape(
        len(cuts), spec.grid, spec.grid, -1
    )
