"""The network that moves a proposal's edges onto its object, whatever the class.

It looks at a grid over the box and its surroundings. Every cell says where each edge is, and how much its
vote should count; the edge is their weighted mean. Seeing every object at one size, and finding edges rather
than guessing distances, it needs far fewer examples than the dense network does.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hdpm_core.base.onnx_graph import Value
from hdpm_core.features.projection import CHANNELS
from hdpm_core.head.blocks import Parameters, block, block_graph, new_block, random_weights, rows_of
from hdpm_core.head.optimiser import Optimiser
from hdpm_core.head.views import LabelledViews, ObjectSampler, View, with_dropout
from hdpm_core.ops.boxes import clipped_graph
from hdpm_core.ops.roi_align import cell_centres, fill_grids, roi_align_graph, with_context

_GRID, _CONTEXT = 10, 0.25
_MIDDLE = slice(3, 7)  # the cells that are surely on the object
_CHANNELS = (256, CHANNELS[1])  # the strongest of the tokens', and the cells'
_WIDTH, _BLOCKS = 64, ("first", "second")
_OFFSET_UNIT = 0.1
_OBJECTS, _BOXES_PER_OBJECT = 32, 2  # of a step
_JITTER = 0.12  # of an edge, as a share of the side: about as far as proposals are off
_DROPPED = 0.3
_CLOSE = 0.02  # the loss is quadratic within this, and linear beyond

_ALONG = (np.arange(_GRID) + 0.5) / _GRID
_X, _Y = np.meshgrid(*2 * [_ALONG * (1 + 2 * _CONTEXT) - _CONTEXT])
# (cells, 4): how far each edge would move to reach the cell, as a share of the side.
_SHIFTS = np.stack([_X, _Y, _X - 1, _Y - 1], axis=-1).reshape(-1, 4).astype(np.float32)


class Grids(NamedTuple):
    """(boxes, rows, columns, channels) each."""

    tokens: np.ndarray
    cells: np.ndarray
    inside: np.ndarray  # one channel: how much of the cell lies in the image


def new_box_refiner(rng: np.random.Generator) -> Parameters:
    parameters = {
        "tokens": random_weights(rng, _CHANNELS[0], _WIDTH, 0.5),
        "cells": random_weights(rng, _CHANNELS[1], _WIDTH, 0.5),
        "inside": np.zeros(_WIDTH, np.float32),
        "position": rng.standard_normal((_GRID, _GRID, _WIDTH), np.float32) * np.float32(0.1),
        "output": random_weights(rng, _WIDTH, 8, 0.08),
        "prior": -(_SHIFTS[None] ** 2) / np.float32(2 * 0.2**2),  # an edge is likely near where it is
    }
    for name in _BLOCKS:
        parameters |= new_block(name, _WIDTH, rng)
    return parameters


def forward(parameters: Parameters, grids: Grids) -> tuple[np.ndarray, Callable[[np.ndarray], Parameters]]:
    """The edges' shifts (boxes, 4) as shares of the sides, and the function that backpropagates."""
    seen = rows_of(grids.tokens) @ parameters["tokens"] + rows_of(grids.cells) @ parameters["cells"]
    seen = seen.reshape(-1, _GRID, _GRID, _WIDTH)
    # Gated by the middle's features, a cell can tell whether it shows the same thing.
    gate = 1 + 0.5 * seen[:, _MIDDLE, _MIDDLE].mean(axis=(1, 2), keepdims=True)
    x, backwards = (seen * gate + parameters["inside"]) * grids.inside + parameters["position"], []
    for name in _BLOCKS:
        x, back = block(parameters, name, x)
        backwards.append(back)
    outputs = (rows_of(x) @ parameters["output"]).reshape(len(x), -1, 8)
    logits = outputs[..., :4] + parameters["prior"]
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    votes = _SHIFTS + _OFFSET_UNIT * outputs[..., 4:]
    shifts = (weights * votes).sum(axis=1)

    def backward(at_shifts: np.ndarray) -> Parameters:
        at_votes = at_shifts[:, None] * weights
        at_logits = at_votes * (votes - shifts[:, None])
        at_outputs = rows_of(np.concatenate([at_logits, _OFFSET_UNIT * at_votes], axis=2))
        gradients = {"prior": at_logits.sum(axis=0, keepdims=True), "output": rows_of(x).T @ at_outputs}
        at_x = (at_outputs @ parameters["output"].T).reshape(x.shape)
        for back in reversed(backwards):
            at_x = back(at_x, gradients)
        gradients["position"] = at_x.sum(axis=0)
        at_x *= grids.inside
        gradients["inside"] = rows_of(at_x).sum(axis=0)
        at_gate = (at_x * seen).sum(axis=(1, 2), keepdims=True)
        at_x *= gate
        at_x[:, _MIDDLE, _MIDDLE] += at_gate * (0.5 / (_MIDDLE.stop - _MIDDLE.start) ** 2)
        gradients["tokens"] = rows_of(grids.tokens).T @ rows_of(at_x)
        gradients["cells"] = rows_of(grids.cells).T @ rows_of(at_x)
        return gradients

    return shifts, backward


def refined_graph(parameters: Parameters, tokens: Value, cells: Value, boxes: Value) -> Value:
    """The boxes (n, 4), in fine cells, moved as `forward` says. Here the maps are pooled last."""
    frames = boxes @ with_context(_CONTEXT)
    seen = roi_align_graph(tokens.part(0, _CHANNELS[0]) @ parameters["tokens"], frames / 2.0, _GRID)
    seen += roi_align_graph(cells @ parameters["cells"], frames, _GRID)
    middle = seen.Slice([_MIDDLE.start] * 2, [_MIDDLE.stop] * 2, [1, 2])
    gate = 1.0 + 0.5 * middle.ReduceMean([1, 2])

    def inside(axis: int) -> Value:
        centres, step = cell_centres(frames, _GRID, axis)
        return (centres.Min(cells.length(1 - axis).cast(np.float32) - centres) / step + 0.5).Clip(0.0, 1.0)

    mask = inside(1).Unsqueeze([2, 3]) * inside(0).Unsqueeze([1, 3])
    x = (seen * gate + parameters["inside"]) * mask + parameters["position"]
    for name in _BLOCKS:
        x = block_graph(parameters, name, x)
    outputs = (x @ parameters["output"]).Reshape([0, -1, 8])
    weights = (outputs.part(0, 4) + parameters["prior"]).Softmax(axis=1)
    shifts = (weights * (_SHIFTS + _OFFSET_UNIT * outputs.part(4, 8))).ReduceSum([1], keepdims=0)
    sides = (boxes.part(2, 4) - boxes.part(0, 2)).Tile([1, 2])
    return clipped_graph(boxes + shifts * sides, boxes.graph.shape(cells.length(1), cells.length(0)))


def grids_of(views: Sequence[View], boxes: np.ndarray, gains: Sequence[np.ndarray]) -> Grids:
    """For boxes (views, n, 4) in fine cells."""
    frames = boxes @ with_context(_CONTEXT)
    grids = [np.zeros((*boxes.shape[:2], _GRID, _GRID, width), np.float32) for width in _CHANNELS]
    for index, view in enumerate(views):
        fill_grids(view.maps.tokens, frames[index] / 2, gains[0], grids[0][index])
        fill_grids(view.maps.cells, frames[index], gains[1], grids[1][index])
    starts, sides = frames[..., :2, None], (frames[..., 2:] - frames[..., :2])[..., None]
    centres, extents = starts + sides * _ALONG, np.array([view.extent for view in views])[:, None, :, None]
    inside = (np.minimum(centres, extents - centres) * _GRID / sides + 0.5).clip(0, 1).astype(np.float32)
    mask = inside[:, :, 1, :, None, None] * inside[:, :, 0, None, :, None]
    return Grids(*(each.reshape(-1, *each.shape[2:]) for each in (*grids, mask)))


def jittered(
    boxes: np.ndarray, spread: np.ndarray | float, extents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each edge moved by a normal share of its side, within images of these widths and heights."""
    sides = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    moved = (boxes + sides * (rng.standard_normal(boxes.shape) * spread).clip(-0.35, 0.35)).clip(
        0, np.tile(extents, 2)
    )
    moved[..., 2:] = np.maximum(moved[..., 2:], moved[..., :2] + 0.25)
    return moved.astype(np.float32)


class RefinerTrainer:
    """It learns from the true boxes alone, moved at random, and so need not wait for the proposal network."""

    def __init__(
        self, images: Sequence[LabelledViews], gains: Sequence[np.ndarray], steps: int, seed: Sequence[int]
    ) -> None:
        self._rng, self._gains = np.random.default_rng(seed), gains
        self._sampler = ObjectSampler(images, self._rng)
        self.optimiser = Optimiser(new_box_refiner(self._rng), steps)

    def step(self) -> None:
        rng = self._rng
        _, views, objects = zip(*(self._sampler.any_object() for _ in range(_OBJECTS)), strict=True)
        truth = np.repeat(np.array(objects)[:, None], _BOXES_PER_OBJECT, axis=1)
        spreads = _JITTER * rng.uniform(0.4, 1.5, (*truth.shape[:2], 1))
        boxes = jittered(truth, spreads, np.array([view.extent for view in views])[:, None], rng)
        gains = [with_dropout(each, _DROPPED, rng) for each in self._gains]
        shifts, backward = forward(self.optimiser.parameters, grids_of(views, boxes, gains))
        wanted = rows_of((truth - boxes) / np.tile(boxes[..., 2:] - boxes[..., :2], 2))
        self.optimiser.step(backward(((shifts - wanted) / _CLOSE).clip(-1, 1)))
