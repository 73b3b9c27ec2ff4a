"""Windows as the SVM's examples, and components as its weights. Both follow one layout.

An example has `cells`, the bytes under the root and then under each part, and `extras`, the terms of
deformation and bias. A mirrored window is turned round, so that both sides train one set of weights.
Cells are centred on the typical feature: the bias absorbs that, and the solver needs far fewer passes.
Padding counts as typical cells with the flag set, so that only the flag can tell a model of the image's edge.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.classic.dpm.box_regression import filter_boxes
from hdpm_core.classic.dpm.model import Component
from hdpm_core.classic.features.pyramid import FeatureExtractor, Pyramid
from hdpm_core.solvers.svm import Examples, Weights

# The solver regularises every weight alike, so a term's scale sets how hard its weight is held back.
_DEFORMATION_SCALE = 1 / math.sqrt(10)
_BIAS_SCALE = 10.0  # all but free
_LEAST_STIFFNESS = 0.001


def window_examples(
    windows: np.ndarray, component: Component, pyramid: Pyramid, backbone: FeatureExtractor
) -> Examples:
    part_count = len(component.parts)
    levels = windows["level"][:, None] - pyramid.per_octave * (np.arange(1 + part_count) > 0)
    boxes = filter_boxes(windows, component, pyramid)
    shapes = [component.shape] + [component.parts.shape[1:3]] * part_count
    cells = _cells(pyramid, levels, boxes, shapes, windows["mirrored"], backbone)

    shifts = windows["shifts"][:, :part_count].astype(np.float32)
    shifts[:, :, 0] *= 1 - 2 * windows["mirrored"][:, None]
    deformation = -_DEFORMATION_SCALE * np.stack([shifts**2, shifts], axis=3).reshape(
        len(windows), 4 * part_count
    )
    octave = np.where(windows["level"] < 2 * pyramid.per_octave, -0.5, 0.5)
    extras = np.column_stack([deformation, np.full(len(windows), _BIAS_SCALE), octave])
    return Examples(cells, extras.astype(np.float32, order="C"))


def warped_examples(
    boxes: np.ndarray,
    mirrored: np.ndarray,
    shape: tuple[int, int],
    pyramid: Pyramid,
    backbone: FeatureExtractor,
) -> Examples:
    """Boxes (n, 4) stretched to a root of this shape, from the level on which each is nearest its size."""
    cell_sizes = (boxes[:, 2:] - boxes[:, :2]) / shape[::-1]
    levels = pyramid.nearest_levels(np.sqrt(cell_sizes.prod(axis=1)))
    cells = _cells(pyramid, levels[:, None], boxes[:, None], [shape], mirrored, backbone)
    return Examples(cells, np.tile(np.array([_BIAS_SCALE, 0], np.float32), (len(boxes), 1)))


def squared_steps(component: Component, backbone: FeatureExtractor, padding_scale: float) -> np.ndarray:
    """For each byte of an example, the squared size of one step as the regulariser sees it."""
    steps = backbone.byte_steps * np.append(
        np.ones(backbone.channels - 1, np.float32), np.float32(padding_scale)
    )
    return np.tile(steps**2, (component.root.size + component.parts.size) // backbone.channels)


def lowest_extras(component: Component) -> np.ndarray:
    """Lower bounds on `Weights.extras`: moving a part must always cost something."""
    least = _LEAST_STIFFNESS / _DEFORMATION_SCALE
    return np.array([least, -np.inf] * 2 * len(component.parts) + [-np.inf] * 2, np.float32)


def background_weights(component: Component) -> Weights:
    """What the regulariser pulls towards: a model that takes everything for background."""
    extras = np.zeros(component.deformation.size + 2, np.float32)
    extras[-2] = -1 / _BIAS_SCALE
    return Weights(np.zeros(component.root.size + component.parts.size, np.float32), extras)


def as_weights(component: Component, backbone: FeatureExtractor) -> Weights:
    filters = np.concatenate([component.root.ravel(), component.parts.ravel()]).reshape(-1, backbone.channels)
    cells = filters * backbone.byte_steps
    typical_scores = cells @ _centre(backbone)
    cells[:, -1] -= typical_scores * backbone.byte_steps[-1]
    bias = (component.offsets.mean() + typical_scores.sum()) / _BIAS_SCALE
    deformation = component.deformation.ravel() / _DEFORMATION_SCALE
    extras = np.concatenate([deformation, [bias], np.diff(component.offsets)])
    return Weights(cells.ravel().astype(np.float32), extras.astype(np.float32))


def with_weights(component: Component, weights: Weights, backbone: FeatureExtractor) -> Component:
    cells = weights.cells.reshape(-1, backbone.channels)
    typical_scores = cells @ _centre(backbone)
    filters = cells / backbone.byte_steps
    filters[:, -1] += typical_scores
    root, parts = np.split(filters.ravel(), [component.root.size])
    bias = weights.extras[-2] * _BIAS_SCALE - typical_scores.sum()
    return replace(
        component,
        root=root.reshape(component.root.shape),
        parts=parts.reshape(component.parts.shape),
        deformation=weights.extras[:-2].reshape(-1, 4) * np.float32(_DEFORMATION_SCALE),
        offsets=bias + weights.extras[-1] * np.array([-0.5, 0.5]),
    )


@cache
def _padding(backbone: FeatureExtractor) -> np.ndarray:
    return np.rint(np.eye(backbone.channels)[-1] / backbone.byte_steps).astype(np.int8)


@cache
def _centre(backbone: FeatureExtractor) -> np.ndarray:
    return np.rint(backbone.typical / backbone.byte_steps).astype(np.int8)


def _cells(
    pyramid: Pyramid,
    levels: np.ndarray,
    boxes: np.ndarray,
    shapes: Sequence[tuple[int, ...]],
    mirrored: np.ndarray,
    backbone: FeatureExtractor,
) -> np.ndarray:
    """For each example, the cells under its boxes (n, filters, 4) on their levels (n, filters)."""
    spans = np.ascontiguousarray(boxes / pyramid.cell_pixels[levels][..., None] - pyramid.border)
    indices = _cell_indices(
        np.ascontiguousarray(pyramid.levels[levels]), spans, np.array(shapes), mirrored == 1
    )
    return _gather(
        pyramid.cells, indices, mirrored == 1, backbone.mirror, _padding(backbone), _centre(backbone)
    )


@kernel
def _cell_indices(
    levels: np.ndarray, spans: np.ndarray, shapes: np.ndarray, mirrored: np.ndarray
) -> np.ndarray:
    """The pyramid's nearest cell to each cell of each filter, or -1 in the padding."""
    cell_count = 0
    for patch in range(len(shapes)):
        cell_count += shapes[patch, 0] * shapes[patch, 1]
    indices = np.empty((len(spans), cell_count), np.int64)
    for i in range(len(spans)):
        at = 0
        for patch in range(len(shapes)):
            level, span, rows, columns = levels[i, patch], spans[i, patch], shapes[patch, 0], shapes[patch, 1]
            for row in range(rows):
                y = math.floor(span[1] + (row + 0.5) / rows * (span[3] - span[1]))
                for column in range(columns):
                    across = columns - column - 0.5 if mirrored[i] else column + 0.5
                    x = math.floor(span[0] + across / columns * (span[2] - span[0]))
                    inside = 0 <= y < level[1] and 0 <= x < level[2]
                    indices[i, at] = level[0] + y * level[2] + x if inside else -1
                    at += 1
    return indices


@kernel
def _gather(
    cells: np.ndarray,
    indices: np.ndarray,
    mirrored: np.ndarray,
    mirror: np.ndarray,
    padding: np.ndarray,
    centre: np.ndarray,
) -> np.ndarray:
    count, length = indices.shape
    channels = len(centre)
    out = np.empty((count, length, channels), np.int8)
    for i in range(count):
        for at in range(length):
            index = indices[i, at]
            if index < 0:
                for channel in range(channels):
                    out[i, at, channel] = padding[channel]
            elif mirrored[i]:
                for channel in range(channels):
                    out[i, at, channel] = cells[index, np.uintp(mirror[channel])] - centre[channel]
            else:
                for channel in range(channels):
                    out[i, at, channel] = cells[index, channel] - centre[channel]
    return out.reshape(count, length * channels)
