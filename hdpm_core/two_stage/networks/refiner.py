"""The network that takes a second look at a proposal: where its edges are, how surely, and what it holds.

It sees a grid over the box and its surroundings, of both maps and of the pixels themselves. Every cell votes
on each output and says how much its vote should count. Seeing every object at one size, and finding edges
rather than guessing distances, it needs far fewer examples than the dense network does. It gives:
  0-3  how far to move the left, top, right and bottom edges, as a share of the side
  4-7  the log of how far off each edge is then likely to be
  8-   a logit for each class, given that the box holds an object
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.backbone import CELL
from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import clipped_graph
from hdpm_core.ops.roi_align import cell_centres, fill_grids, roi_align_graph, with_context
from hdpm_core.two_stage.data.views import View
from hdpm_core.two_stage.networks.blocks import (
    Parameters,
    block,
    block_graph,
    new_block,
    random_weights,
    rows_of,
)
from hdpm_core.two_stage.projection import CHANNELS

EDGES, ERRORS, CLASSES = slice(0, 4), slice(4, 8), slice(8, None)
_GRID, _CONTEXT = 12, 0.25
_MIDDLE = slice(4, 8)  # the cells that are surely on the object
_CHANNELS = (128, CHANNELS[1])  # the strongest of the tokens', and the cells'
# The box is cut from the image at so many pixels to a cell, and a cell sees one more on every side.
_STRIDE, _PATCH = 3, 5
_CUT_SIDE = _GRID * _STRIDE + 2
_CUT_CONTEXT = 1 / (_GRID * _STRIDE)
_LEAST_CONTRAST = 6.0  # grey levels, so that a flat cut is not stretched into noise
_WIDTH, _BLOCKS = 64, ("first", "second")
_OFFSET_UNIT, _USUAL_LOG_ERROR, _USUAL_LOG_SIDE = 0.1, -3.0, 2.0
_BALLOTS = 5  # a set of weights for each edge, with its error, and one for the classes

_ALONG = (np.arange(_GRID) + 0.5) / _GRID
_X, _Y = np.meshgrid(*2 * [_ALONG * (1 + 2 * _CONTEXT) - _CONTEXT])
# (cells, 4): how far each edge would move to reach the cell, as a share of the side.
_SHIFTS = np.stack([_X, _Y, _X - 1, _Y - 1], axis=-1).reshape(-1, 4).astype(np.float32)


class Grids(NamedTuple):
    """(boxes, rows, columns, channels) each, but for the sizes."""

    tokens: np.ndarray
    cells: np.ndarray
    patches: np.ndarray  # of pixels
    inside: np.ndarray  # one channel: how much of the cell lies in the image
    sizes: np.ndarray  # (boxes, 2) the logs of their sides


class Refined(NamedTuple):
    boxes: Value  # (n, 4) in fine cells
    errors: Value  # (n,) the mean that is expected of the edges, as a share of the side
    logits: Value  # (n, classes)


def new_box_refiner(class_count: int, rng: np.random.Generator) -> Parameters:
    parameters = {
        "tokens": random_weights(rng, _CHANNELS[0], _WIDTH, 0.5),
        "cells": random_weights(rng, _CHANNELS[1], _WIDTH, 0.5),
        "filters": random_weights(rng, 3 * _PATCH**2, _WIDTH),
        "pixels": random_weights(rng, _WIDTH, _WIDTH, 0.5),
        "inside": np.zeros(_WIDTH, np.float32),
        "position": rng.standard_normal((_GRID, _GRID, _WIDTH), np.float32) * np.float32(0.1),
        "sizes": random_weights(rng, 2, _WIDTH, 0.1),
        "output": random_weights(rng, _WIDTH, _BALLOTS + CLASSES.start + class_count, 0.08),
        # An edge is likely near where it is.
        "prior": np.pad(-(_SHIFTS.T[None] ** 2) / np.float32(2 * 0.2**2), [(0, 0), (0, 1), (0, 0)]),
    }
    for name in _BLOCKS:
        parameters |= new_block(name, _WIDTH, rng)
    return parameters


def _ballot_terms(parameters: Parameters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each output: its ballot, and the gain and the offsets (outputs, cells) of its votes."""
    count = parameters["output"].shape[1] - _BALLOTS
    gains, offsets = np.ones((count, 1), np.float32), np.zeros((count, _GRID**2), np.float32)
    gains[EDGES], offsets[EDGES], offsets[ERRORS] = _OFFSET_UNIT, _SHIFTS.T, _USUAL_LOG_ERROR
    return np.where(np.arange(count) < CLASSES.start, np.arange(count) % 4, 4), gains, offsets


def forward(parameters: Parameters, grids: Grids) -> tuple[np.ndarray, Callable[[np.ndarray], Parameters]]:
    """The outputs (boxes, 8 + classes), and the function that backpropagates."""
    inputs = {"tokens": rows_of(grids.tokens), "cells": rows_of(grids.cells)}
    inputs["pixels"] = np.maximum(rows_of(grids.patches) @ parameters["filters"], 0)
    seen = np.reshape(
        sum(rows @ parameters[name] for name, rows in inputs.items()), (-1, _GRID, _GRID, _WIDTH)
    )
    # Gated by the middle's features, a cell can tell whether it shows the same thing.
    gate = 1 + 0.5 * seen[:, _MIDDLE, _MIDDLE].mean(axis=(1, 2), keepdims=True)
    x, backwards = seen * gate, []
    x += parameters["inside"]
    x *= grids.inside
    x += parameters["position"]
    x += (grids.sizes @ parameters["sizes"])[:, None, None]
    for name in _BLOCKS:
        x, back = block(parameters, name, x)
        backwards.append(back)
    outputs = parameters["output"].T @ x.reshape(len(x), -1, _WIDTH).mT  # the cells last, for long loops
    logits = outputs[:, :_BALLOTS] + parameters["prior"]
    weights = np.exp((logits - logits.max(axis=2, keepdims=True)).clip(min=-40))  # denormals are very slow
    ballots, gains, offsets = _ballot_terms(parameters)
    weights = (weights / weights.sum(axis=2, keepdims=True))[:, ballots]
    votes = gains * outputs[:, _BALLOTS:] + offsets
    results = np.vecdot(weights, votes)

    def backward(at_results: np.ndarray) -> Parameters:
        at_votes = at_results[..., None] * weights
        at_logits = np.eye(_BALLOTS, dtype=np.float32)[:, ballots] @ (at_votes * (votes - results[..., None]))
        at_outputs = rows_of(np.concatenate([at_logits, gains * at_votes], axis=1).mT)
        gradients = {"prior": at_logits.sum(axis=0, keepdims=True), "output": rows_of(x).T @ at_outputs}
        at_x = (at_outputs @ parameters["output"].T).reshape(x.shape)
        for back in reversed(backwards):
            at_x = back(at_x, gradients)
        gradients["position"], gradients["sizes"] = (
            at_x.sum(axis=0),
            grids.sizes.T @ np.einsum("nyxc->nc", at_x),
        )
        at_x *= grids.inside
        gradients["inside"] = rows_of(at_x).sum(axis=0)
        at_gate = np.einsum("nyxc,nyxc->nc", at_x, seen)[:, None, None]
        at_x *= gate
        at_x[:, _MIDDLE, _MIDDLE] += at_gate * (0.5 / (_MIDDLE.stop - _MIDDLE.start) ** 2)
        gradients |= {name: rows.T @ rows_of(at_x) for name, rows in inputs.items()}
        at_filtered = (rows_of(at_x) @ parameters["pixels"].T) * (inputs["pixels"] > 0)
        gradients["filters"] = rows_of(grids.patches).T @ at_filtered
        return gradients

    return results, backward


def refined_graph(
    parameters: Parameters, tokens: Value, cells: Value, pixels: Value, boxes: Value
) -> Refined:
    """`forward` for one image's boxes (n, 4), in fine cells. Here the maps are pooled last."""
    frames, sides = boxes @ with_context(_CONTEXT), boxes.part(2, 4) - boxes.part(0, 2)
    seen = roi_align_graph(tokens.part(0, _CHANNELS[0]) @ parameters["tokens"], frames / 2.0, _GRID)
    seen += roi_align_graph(cells @ parameters["cells"], frames, _GRID)
    seen += _filtered_graph(parameters["filters"], pixels, frames) @ parameters["pixels"]
    middle = seen.Slice([_MIDDLE.start] * 2, [_MIDDLE.stop] * 2, [1, 2])
    gate = 1.0 + 0.5 * middle.ReduceMean([1, 2])

    def inside(axis: int) -> Value:
        centres, step = cell_centres(frames, _GRID, axis)
        return (centres.Min(cells.length(1 - axis).cast(np.float32) - centres) / step + 0.5).Clip(0.0, 1.0)

    mask = inside(1).Unsqueeze([2, 3]) * inside(0).Unsqueeze([1, 3])
    sizes = (sides.Max(1.0).Log() - _USUAL_LOG_SIDE) @ parameters["sizes"]
    x = (seen * gate + parameters["inside"]) * mask + parameters["position"] + sizes.Unsqueeze([1, 2])
    for name in _BLOCKS:
        x = block_graph(parameters, name, x)
    outputs = (x @ parameters["output"]).Reshape([0, _GRID**2, -1]).Transpose(perm=[0, 2, 1])
    ballots, gains, offsets = _ballot_terms(parameters)
    weights = (
        (outputs.part(0, _BALLOTS, axis=1) + parameters["prior"]).Softmax(axis=2).Gather(ballots, axis=1)
    )
    results = (weights * (outputs.part(_BALLOTS, None, axis=1) * gains + offsets)).ReduceSum([2], keepdims=0)
    shifts, errors, logits = (results.part(each.start, each.stop) for each in (EDGES, ERRORS, CLASSES))
    extent = boxes.graph.shape(cells.length(1), cells.length(0))
    moved = clipped_graph(boxes + shifts * sides.Tile([1, 2]), extent)
    return Refined(moved, errors.Min(1.0).Exp().ReduceMean([1], keepdims=0), logits)


def _filtered_graph(filters: np.ndarray, pixels: Value, frames: Value) -> Value:
    """`_patches_of`, through the filters."""
    planes = pixels.Transpose(perm=[2, 0, 1]).Unsqueeze([0]).cast(np.float32)
    cuts = planes.RoiAlign(
        frames @ with_context(_CUT_CONTEXT),
        frames.graph.constant([0]).Expand(frames.Shape(end=1)),
        output_height=_CUT_SIDE,
        output_width=_CUT_SIDE,
        sampling_ratio=2,
        spatial_scale=float(CELL),
    )
    cuts -= cuts.ReduceMean([2, 3])
    cuts /= (cuts * cuts).ReduceMean([1, 2, 3]).Sqrt() + _LEAST_CONTRAST
    kernels = filters.reshape(_PATCH, _PATCH, 3, -1).transpose(3, 2, 0, 1)
    return cuts.Conv(kernels, strides=[_STRIDE] * 2).Relu().Transpose(perm=[0, 2, 3, 1])


def grids_of(views: Sequence[View], boxes: np.ndarray, gains: Sequence[np.ndarray]) -> Grids:
    """For one box (n, 4), in fine cells, in each of the views."""
    frames = boxes @ with_context(_CONTEXT)
    tokens, cells = (np.zeros((len(boxes), _GRID, _GRID, width), np.float32) for width in _CHANNELS)
    for index, view in enumerate(views):
        own = slice(index, index + 1)
        fill_grids(view.maps.tokens, frames[own] / 2, gains[0], tokens[own])
        fill_grids(view.maps.cells, frames[own], gains[1], cells[own])
    starts, sides = frames[:, :2, None], (frames[:, 2:] - frames[:, :2])[..., None]
    centres, extents = starts + sides * _ALONG, np.array([view.extent for view in views])[..., None]
    inside = (np.minimum(centres, extents - centres) * _GRID / sides + 0.5).clip(0, 1).astype(np.float32)
    mask = inside[:, 1, :, None, None] * inside[:, 0, None, :, None]
    sizes = np.log((boxes[:, 2:] - boxes[:, :2]).clip(min=1)) - _USUAL_LOG_SIDE
    return Grids(tokens, cells, _patches_of(views, frames), mask, sizes)


def _patches_of(views: Sequence[View], frames: np.ndarray) -> np.ndarray:
    """Each cut is sampled as ONNX's RoiAlign does it, and brought to one brightness and contrast."""
    import cv2

    cuts, side = np.empty((len(frames), _CUT_SIDE, _CUT_SIDE, 3), np.float32), 2 * _CUT_SIDE
    for cut, view, (x0, y0, x1, y1) in zip(
        cuts, views, CELL * frames @ with_context(_CUT_CONTEXT), strict=True
    ):
        across, down = (x1 - x0) / side, (y1 - y0) / side
        source = np.array([[across, 0, x0 + (across - 1) / 2], [0, down, y0 + (down - 1) / 2]])
        samples = cv2.warpAffine(
            view.maps.pixels, source, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        means, spreads = cv2.meanStdDev(
            small := cv2.resize(samples, cut.shape[:2], interpolation=cv2.INTER_AREA)
        )
        cut[:] = cv2.subtract(small, np.append(means, 0), dtype=cv2.CV_32F)
        cut *= 1 / (float(np.mean(spreads**2)) ** 0.5 + _LEAST_CONTRAST)
    lines = cuts.reshape(len(cuts), _CUT_SIDE, -1)
    windows = np.lib.stride_tricks.sliding_window_view(lines, (_PATCH, 3 * _PATCH), axis=(1, 2))
    return windows[:, ::_STRIDE, :: 3 * _STRIDE].reshape(len(cuts), _GRID, _GRID, -1)
