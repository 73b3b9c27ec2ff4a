"""The network that refines a proposal: where its edges are, how surely, and what it holds.

It sees a grid over the box and its surroundings, of both maps and of the pixels themselves. Every cell votes
on each output and says how much its vote should count. Seeing every object at one size, and finding edges
rather than guessing distances, it needs far fewer examples than the dense network does. It gives:
  0-3  how far to move the left, top, right and bottom edges, as a share of the side
  4-7  the log of how far off each edge is then likely to be
  8-   a logit for each class, given that the box holds an object
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import clipped_graph
from hdpm_core.ops.roi_align import cell_centres, in_strips, roi_align_graph, with_context
from hdpm_core.two_stage.architecture import RefinerSpec
from hdpm_core.two_stage.networks.blocks import (
    Gradients,
    Parameters,
    block,
    block_graph,
    new_block,
    random_weights,
    rows_of,
)
from hdpm_core.two_stage.networks.refiner_inputs import Grids, cut_geometry

EDGES, ERRORS, CLASSES = slice(0, 4), slice(4, 8), slice(8, None)
_ATTENTION_MAPS = 5  # one for each edge, with its error, and one for the classes


class Refined(NamedTuple):
    boxes: Value  # (n, 4) in fine cells
    errors: Value  # (n,) the mean that is expected of the edges, as a share of the side
    logits: Value  # (n, classes)


@dataclass(frozen=True, eq=False)
class Refiner:
    spec: RefinerSpec
    parameters: Parameters

    @staticmethod
    def new(
        spec: RefinerSpec, channels: Sequence[int], class_count: int, rng: np.random.Generator
    ) -> "Refiner":
        patch = cut_geometry(spec)[0]
        parameters = {
            "tokens": random_weights(rng, spec.token_channels, spec.width, 0.5),
            "cells": random_weights(rng, channels[1], spec.width, 0.5),
            "filters": random_weights(rng, 3 * patch**2, spec.width),
            "pixels": random_weights(rng, spec.width, spec.width, 0.5),
            "inside": np.zeros(spec.width, np.float32),
            "position": rng.standard_normal((spec.grid, spec.grid, spec.width), np.float32) * np.float32(0.1),
            "sizes": random_weights(rng, 2, spec.width, 0.1),
            "output": random_weights(rng, spec.width, _ATTENTION_MAPS + CLASSES.start + class_count, 0.08),
            # An edge is likely near where it is.
            "prior": np.pad(-(_shifts(spec).T[None] ** 2) / np.float32(2 * 0.2**2), [(0, 0), (0, 1), (0, 0)]),
        }
        for name in spec.blocks:
            parameters |= new_block(name, spec.width, rng)
        return Refiner(spec, parameters)

    @property
    def _middle(self) -> slice:
        """The cells that are surely on the object."""
        return slice(self.spec.grid // 3, self.spec.grid - self.spec.grid // 3)

    @cached_property
    def _votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each output: its attention map, and the gain and the offsets (outputs, cells) of its votes."""
        spec, count = self.spec, self.parameters["output"].shape[1] - _ATTENTION_MAPS
        gains, offsets = np.ones((count, 1), np.float32), np.zeros((count, spec.grid**2), np.float32)
        gains[EDGES], offsets[EDGES], offsets[ERRORS] = (
            spec.offset_unit,
            _shifts(spec).T,
            spec.usual_log_error,
        )
        return np.where(np.arange(count) < CLASSES.start, np.arange(count) % 4, 4), gains, offsets

    def forward(self, grids: Grids) -> tuple[np.ndarray, Callable[[np.ndarray], Gradients]]:
        """The outputs (boxes, 8 + classes), and the function that backpropagates."""
        spec, parameters, middle = self.spec, self.parameters, self._middle
        inputs = {"tokens": rows_of(grids.tokens), "cells": rows_of(grids.cells)}
        inputs["pixels"] = np.maximum(rows_of(grids.patches) @ parameters["filters"], 0)
        seen = np.reshape(
            sum(rows @ parameters[name] for name, rows in inputs.items()),
            (-1, spec.grid, spec.grid, spec.width),
        )
        # Gated by the middle's features, a cell can tell whether it shows the same thing.
        gate = 1 + 0.5 * seen[:, middle, middle].mean(axis=(1, 2), keepdims=True)
        x, backwards = seen * gate, []
        x += parameters["inside"]
        x *= grids.inside
        x += parameters["position"]
        x += (grids.sizes @ parameters["sizes"])[:, None, None]
        for name in spec.blocks:
            x, back = block(parameters, name, x)
            backwards.append(back)
        outputs = (
            parameters["output"].T @ x.reshape(len(x), -1, spec.width).mT
        )  # the cells last, for long loops
        logits = outputs[:, :_ATTENTION_MAPS] + parameters["prior"]
        weights = np.exp(
            (logits - logits.max(axis=2, keepdims=True)).clip(min=-40)
        )  # denormals are very slow
        maps_used, gains, offsets = self._votes
        weights = (weights / weights.sum(axis=2, keepdims=True))[:, maps_used]
        votes = gains * outputs[:, _ATTENTION_MAPS:] + offsets
        results = np.vecdot(weights, votes)

        def backward(at_results: np.ndarray) -> Gradients:
            at_votes = at_results[..., None] * weights
            at_logits = np.eye(_ATTENTION_MAPS, dtype=np.float32)[:, maps_used] @ (
                at_votes * (votes - results[..., None])
            )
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
            at_x[:, middle, middle] += at_gate * (0.5 / (middle.stop - middle.start) ** 2)
            gradients |= {name: rows.T @ rows_of(at_x) for name, rows in inputs.items()}
            at_filtered = (rows_of(at_x) @ parameters["pixels"].T) * (inputs["pixels"] > 0)
            gradients["filters"] = rows_of(grids.patches).T @ at_filtered
            return Gradients(gradients, lambda: (at_x @ parameters["tokens"].T, at_x @ parameters["cells"].T))

        return results, backward

    def graph(self, tokens: Value, cells: Value, pixels: Value, stride: int, boxes: Value) -> Refined:
        """`forward` for one image's boxes (n, 4). `stride` is the pixels across a cell."""
        tokens = tokens.part(0, self.spec.token_channels) @ self.parameters["tokens"]
        planes = pixels.Transpose(perm=[2, 0, 1]).Unsqueeze([0]).cast(np.float32)
        refine = partial(self._batch_graph, tokens, cells @ self.parameters["cells"], planes, stride)
        return Refined(*in_strips(boxes, refine))

    def _batch_graph(self, tokens: Value, cells: Value, planes: Value, stride: int, boxes: Value) -> Refined:
        spec, parameters = self.spec, self.parameters
        frames, sides = boxes.mixed(with_context(spec.context)), boxes.part(2, 4) - boxes.part(0, 2)
        seen = roi_align_graph(tokens, frames / 2.0, spec.grid)
        seen += roi_align_graph(cells, frames, spec.grid)
        seen += self._filtered_graph(planes, stride, frames) @ parameters["pixels"]
        middle = seen.Slice([self._middle.start] * 2, [self._middle.stop] * 2, [1, 2])
        gate = 1.0 + 0.5 * middle.ReduceMean([1, 2])

        def inside(axis: int) -> Value:
            centres, step = cell_centres(frames, spec.grid, axis)
            return (centres.Min(cells.length(1 - axis).cast(np.float32) - centres) / step + 0.5).Clip(
                0.0, 1.0
            )

        mask = boxes.graph.precise(inside(1).Unsqueeze([2, 3]) * inside(0).Unsqueeze([1, 3]))
        sizes = (sides.Max(1.0).Log() - spec.usual_log_side) @ parameters["sizes"]
        x = (seen * gate + parameters["inside"]) * mask + parameters["position"] + sizes.Unsqueeze([1, 2])
        for name in spec.blocks:
            x = block_graph(parameters, name, x)
        outputs = (x @ parameters["output"]).Reshape([0, spec.grid**2, -1]).Transpose(perm=[0, 2, 1])
        maps_used, gains, offsets = self._votes
        weights = (
            (outputs.part(0, _ATTENTION_MAPS, axis=1) + parameters["prior"])
            .Softmax(axis=2)
            .Gather(maps_used, axis=1)
        )
        results = (weights * (outputs.part(_ATTENTION_MAPS, None, axis=1) * gains + offsets)).ReduceSum(
            [2], keepdims=0
        )
        shifts, errors, logits = (results.part(part.start, part.stop) for part in (EDGES, ERRORS, CLASSES))
        extent = boxes.graph.shape(cells.length(1), cells.length(0))
        moved = clipped_graph(boxes + shifts * sides.Tile([1, 2]), extent)
        return Refined(moved, errors.Min(1.0).Exp().ReduceMean([1], keepdims=0), logits)

    def _filtered_graph(self, planes: Value, stride: int, frames: Value) -> Value:
        """The pixels' patches, through the filters."""
        spec, (patch, cut_side, cut_context) = self.spec, cut_geometry(self.spec)
        cuts = planes.RoiAlign(
            frames.mixed(with_context(cut_context)),
            frames.graph.constant([0]).Expand(frames.Shape(end=1)),
            output_height=cut_side,
            output_width=cut_side,
            sampling_ratio=2,
            spatial_scale=float(stride),
        )
        cuts = cuts.graph.precise(cuts) - cuts.ReduceMean([2, 3])
        cuts /= (cuts * cuts).ReduceMean([1, 2, 3]).Sqrt() + spec.least_contrast
        kernels = self.parameters["filters"].reshape(patch, patch, 3, -1).transpose(3, 2, 0, 1)
        return cuts.Conv(kernels, strides=[spec.pixel_stride] * 2).Relu().Transpose(perm=[0, 2, 3, 1])


def _shifts(spec: RefinerSpec) -> np.ndarray:
    """(cells, 4): how far each edge would move to reach the cell, as a share of the side."""
    along = (np.arange(spec.grid) + 0.5) / spec.grid * (1 + 2 * spec.context) - spec.context
    x, y = np.meshgrid(along, along)
    return np.stack([x, y, x - 1, y - 1], axis=-1).reshape(-1, 4).astype(np.float32)
