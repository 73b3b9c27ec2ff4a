"""Box regression: from where the root and the parts landed to the object's edges.

The terms are the centres of the root and of each part, then a constant. Terms and results are offsets from
the clipped window, in units of its size. As in voc-release5, that size is the distance between end pixels.
"""

from dataclasses import replace

import numpy as np

from hdpm_core.classic.dpm.model import Component, Dpm
from hdpm_core.classic.dpm.packing import both_anchors
from hdpm_core.classic.features.pyramid import Pyramid

_RIDGE = 0.05  # shrinks the shifts of a component with few examples towards none


def filter_boxes(windows: np.ndarray, component: Component, pyramid: Pyramid) -> np.ndarray:
    """Unclipped boxes (windows, 1 + parts, 4) of the root and the parts, for windows of this component."""
    step = pyramid.cell_pixels[windows["level"]][:, None, None]
    corners = np.column_stack([windows["x"], windows["y"]])[:, None] + pyramid.border
    roots = np.concatenate([corners, corners + component.shape[::-1]], axis=2)
    part_count, rows, columns, _ = component.parts.shape
    corners = 2 * corners + both_anchors(component)[windows["mirrored"]] - windows["shifts"][:, :part_count]
    parts = np.concatenate([corners, corners + np.array([columns, rows])], axis=2)
    return np.concatenate([roots, parts / 2], axis=1) * step


def regression_terms(windows: np.ndarray, component: Component, pyramid: Pyramid) -> np.ndarray:
    boxes, frames = filter_boxes(windows, component, pyramid), windows["box"][:, None]
    offsets = (boxes[..., :2] + boxes[..., 2:] - frames[..., :2] - frames[..., 2:]) / 2
    offsets /= _units(windows["box"])[:, None, :2]
    return np.column_stack([offsets.reshape(len(windows), 2 * boxes.shape[1]), np.ones(len(windows))])


def regressed_boxes(windows: np.ndarray, dpm: Dpm, pyramid: Pyramid) -> np.ndarray:
    """Boxes (windows, 4), clipped to the image. A window that would turn inside out stays as it is."""
    boxes = windows["box"].copy()
    for index, component in enumerate(dpm.components):
        rows = np.flatnonzero(windows["component"] == index)
        if component.box_regression is not None:
            terms = regression_terms(windows[rows], component, pyramid)
            shifts = np.einsum("wt,wte->we", terms, component.box_regression[windows["mirrored"][rows]])
            boxes[rows] += shifts * _units(boxes[rows])
    boxes = boxes.clip(0, np.tile(pyramid.image_size, 2))
    return np.where((boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1, keepdims=True), boxes, windows["box"])


def with_box_regression(
    component: Component, windows: np.ndarray, terms: np.ndarray, truths: np.ndarray
) -> Component:
    """Fit the regression to windows, their `regression_terms` and the true boxes that they found."""
    shifts = (truths - windows["box"]) / _units(windows["box"])
    # Mirrored windows are turned round, so that both sides learn from all of them.
    term_signs = np.append(np.tile([-1, 1], terms.shape[1] // 2), 1)
    edge_mirror = np.array([[0, 0, -1, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]])
    turned = windows["mirrored"][:, None] == 1
    terms = np.where(turned, terms * term_signs, terms)
    shifts = np.where(turned, shifts @ edge_mirror, shifts)
    weights = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(len(term_signs)), terms.T @ shifts)
    return replace(component, box_regression=np.stack([weights, term_signs[:, None] * weights @ edge_mirror]))


def _units(boxes: np.ndarray) -> np.ndarray:
    return np.tile((boxes[:, 2:] - boxes[:, :2] - 1).clip(min=1), 2)
