"""The dense network that says where objects are, for all classes at once.

Blocks on the tokens gather context, and one on the fine cells adds detail. Each fine cell then gives:
  0-3  log(1 + distance) to the left, top, right and bottom edges of its object, in cells
  4-7  the log of how far off each edge is likely to be, as a share of the box
  8-   a logit for each class, which is trained towards the IoU of the cell's box
"""

from collections.abc import Callable

import numpy as np

from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import clipped_graph, iou_graph
from hdpm_core.ops.nms import nms_graph
from hdpm_core.two_stage.networks.blocks import (
    Parameters,
    block,
    block_graph,
    new_block,
    random_weights,
    rows_of,
)
from hdpm_core.two_stage.projection import CHANNELS

BOX_OUTPUTS = 8
LEAST_ERROR = 0.01  # added to the expected error, so that no cell outvotes all others
_WIDTH, _FINE_WIDTH = 128, 64
_DILATIONS = (1, 2, 3)
_MOST_VOTERS, _MOST_PROPOSALS = 12_000, 600
_VOTING_LOGIT, _LIKELY_LOGIT = -4.6, -1.0
_SAME_OBJECT = 0.6  # IoU


def new_proposal_network(class_count: int, rng: np.random.Generator) -> Parameters:
    parameters = {
        "tokens": random_weights(rng, CHANNELS[0], _WIDTH, 0.5),
        "cells": random_weights(rng, CHANNELS[1], _FINE_WIDTH, 0.5),
        "down": random_weights(rng, 4 * _FINE_WIDTH, _WIDTH, 0.3),
        "up": random_weights(rng, _WIDTH, 4 * _FINE_WIDTH, 0.7),
        "output": random_weights(rng, _FINE_WIDTH, BOX_OUTPUTS + class_count, 0.05),
        "output_coarse": random_weights(rng, _WIDTH, BOX_OUTPUTS + class_count, 0.05),
        "output_bias": np.repeat([1.3, -2, -4.5], [4, 4, class_count]).astype(np.float32),
    }
    for dilation in _DILATIONS:
        parameters |= new_block(f"coarse{dilation}", _WIDTH, rng)
    return parameters | new_block("fine", _FINE_WIDTH, rng)


def forward(
    parameters: Parameters, tokens: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], Parameters]]:
    """The outputs for batches of both maps, and a function from their gradient to the parameters'."""
    count, rows, columns, _ = tokens.shape

    def to_tokens(fine: np.ndarray) -> np.ndarray:
        return fine.reshape(count, rows, 2, columns, -1).swapaxes(2, 3).reshape(count * rows * columns, -1)

    def to_cells(coarse: np.ndarray) -> np.ndarray:
        return coarse.reshape(count, rows, columns, 2, -1).swapaxes(2, 3).reshape(*cells.shape[:3], -1)

    detail = (rows_of(cells) @ parameters["cells"]).reshape(*cells.shape[:3], -1)
    gathered = to_tokens(detail)
    coarse = rows_of(tokens) @ parameters["tokens"] + gathered @ parameters["down"]
    coarse, backwards = coarse.reshape(count, rows, columns, -1), []
    for dilation in _DILATIONS:
        coarse, back = block(parameters, f"coarse{dilation}", coarse, dilation)
        backwards.append(back)
    fine, fine_backward = block(parameters, "fine", to_cells(rows_of(coarse) @ parameters["up"]) + detail)
    # The tokens reach the outputs directly too, since the fine cells have few channels for many classes.
    direct = rows_of(coarse) @ parameters["output_coarse"] + parameters["output_bias"]
    outputs = rows_of(fine) @ parameters["output"] + rows_of(to_cells(np.tile(direct, 4)))

    def backward(at_outputs: np.ndarray) -> Parameters:
        at_direct = np.einsum("nqc->nc", to_tokens(at_outputs).reshape(len(direct), 4, -1))
        at_outputs = rows_of(at_outputs)
        gradients = {"output": rows_of(fine).T @ at_outputs, "output_bias": at_direct.sum(axis=0)}
        gradients["output_coarse"] = rows_of(coarse).T @ at_direct
        at_detail = fine_backward((at_outputs @ parameters["output"].T).reshape(fine.shape), gradients)
        at_up = to_tokens(at_detail)
        gradients["up"] = rows_of(coarse).T @ at_up
        at_coarse = (at_up @ parameters["up"].T + at_direct @ parameters["output_coarse"].T).reshape(
            coarse.shape
        )
        for back in reversed(backwards):
            at_coarse = back(at_coarse, gradients)
        at_coarse = rows_of(at_coarse)
        gradients["tokens"], gradients["down"] = rows_of(tokens).T @ at_coarse, gathered.T @ at_coarse
        at_detail += to_cells(at_coarse @ parameters["down"].T)
        gradients["cells"] = rows_of(cells).T @ rows_of(at_detail)
        return gradients

    return outputs.reshape(*cells.shape[:3], -1), backward


def outputs_graph(parameters: Parameters, tokens: Value, cells: Value) -> Value:
    """`forward` for one image's maps, which have no batch axis."""
    graph, rows, columns = tokens.graph, tokens.length(0), tokens.length(1)
    detail = cells @ parameters["cells"]
    gathered = detail.Reshape(graph.shape(rows, 2, columns, -1)).Transpose(perm=[0, 2, 1, 3])
    coarse = (tokens @ parameters["tokens"] + gathered.Reshape([0, 0, -1]) @ parameters["down"]).Unsqueeze(
        [0]
    )
    for dilation in _DILATIONS:
        coarse = block_graph(parameters, f"coarse{dilation}", coarse, dilation)

    def to_cells(quarters: Value) -> Value:
        spread = quarters.Reshape(graph.shape(rows, columns, 2, -1)).Transpose(perm=[0, 2, 1, 3])
        return spread.Reshape(graph.shape(2 * rows, 2 * columns, -1))

    fine = block_graph(parameters, "fine", (to_cells(coarse @ parameters["up"]) + detail).Unsqueeze([0]))
    direct = coarse @ np.tile(parameters["output_coarse"], 4) + np.tile(parameters["output_bias"], 4)
    return fine.Squeeze([0]) @ parameters["output"] + to_cells(direct)


def proposals_graph(outputs: Value, quota: Value) -> tuple[Value, Value]:
    """Boxes (n, 4) in fine cells, at least one and usually `quota`, with their class logits (n, classes).

    The best cells survive a class-agnostic NMS. Then all cells that saw the same object vote on each edge,
    by how sure they are of it: a cell near an edge knows it better than one in the middle.
    """
    graph, rows, columns = outputs.graph, outputs.length(0), outputs.length(1)
    outputs = outputs.Flatten(axis=2)
    best = outputs.part(BOX_OUTPUTS, None).ReduceMax([1], keepdims=0)
    voters = best.Greater(_VOTING_LOGIT).cast(np.int64).ReduceSum().Max(1).Min(_MOST_VOTERS)
    best, cells = best.TopK(voters, outputs=2)
    outputs, cells = outputs.Gather(cells, axis=0), cells.Unsqueeze([1])
    x, y = cells.Mod(columns), cells / columns
    centres = x.Concat(y, x, y, axis=1).cast(np.float32) + 0.5
    distances = outputs.part(0, 4).Min(8.0).Exp() - 1.0
    boxes = clipped_graph(centres + distances * np.array([-1.0, -1, 1, 1]), graph.shape(columns, rows))

    kept = nms_graph(boxes, best.Unsqueeze([0]), _SAME_OBJECT, _MOST_PROPOSALS)[0]
    # Beyond the quota only if the image is more crowded than the network has been led to expect.
    likely = best.Gather(kept).Greater(_LIKELY_LOGIT).cast(np.int64).ReduceSum()
    kept = kept.Slice([0], (2 * likely).Max(quota))
    votes = iou_graph(boxes.Gather(kept, axis=0), boxes).Greater(_SAME_OBJECT).cast(np.float32)
    errors = outputs.part(4, BOX_OUTPUTS).Min(3.0).Exp() + LEAST_ERROR
    weights = errors.Pow(-3.0) * best.Sigmoid().Unsqueeze([1])
    return votes @ (weights * boxes) / (votes @ weights), outputs.part(BOX_OUTPUTS, None).Gather(kept, axis=0)
