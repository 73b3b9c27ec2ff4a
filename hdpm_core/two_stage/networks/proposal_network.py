"""The dense network that says where objects are, for all classes at once.

Blocks on the tokens gather context, and one on the fine cells adds detail. Each fine cell then gives:
  0-3  log(1 + distance) to the left, top, right and bottom edges of its object, in cells
  4-7  the log of how far off each edge is likely to be, as a share of the box
  8-   a logit for each class, which is trained towards the IoU of the cell's box
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.base.fixed_graph import MOST_SORTED
from hdpm_core.base.onnx_graph import Value
from hdpm_core.ops.boxes import clipped_graph, iou_graph
from hdpm_core.ops.nms import nms_graph
from hdpm_core.ops.overlaps import fixed_nms_graph
from hdpm_core.two_stage.architecture import ProposalSpec
from hdpm_core.two_stage.networks.blocks import (
    Gradients,
    Parameters,
    block,
    block_graph,
    new_block,
    random_weights,
    rows_of,
)

BOX_OUTPUTS = 8
UNUSED = -60.0  # the logit of a row that only pads a fixed shape
_VOTES_AT_ONCE = 128  # proposals
_ERROR_SCALE = 16.0  # keeps a vote's weight within the range of float16


@dataclass(frozen=True, eq=False)
class ProposalNetwork:
    spec: ProposalSpec
    parameters: Parameters

    @staticmethod
    def new(
        spec: ProposalSpec, channels: Sequence[int], class_count: int, rng: np.random.Generator
    ) -> "ProposalNetwork":
        width, fine_width = spec.widths
        parameters = {
            "tokens": random_weights(rng, channels[0], width, 0.5),
            "cells": random_weights(rng, channels[1], fine_width, 0.5),
            "down": random_weights(rng, 4 * fine_width, width, 0.3),
            "up": random_weights(rng, width, 4 * fine_width, 0.7),
            "output": random_weights(rng, fine_width, BOX_OUTPUTS + class_count, 0.05),
            "output_coarse": random_weights(rng, width, BOX_OUTPUTS + class_count, 0.05),
            "output_bias": np.repeat([1.3, -2, -4.5], [4, 4, class_count]).astype(np.float32),
        }
        for dilation in spec.dilations:
            parameters |= new_block(f"coarse{dilation}", width, rng)
        return ProposalNetwork(spec, parameters | new_block("fine", fine_width, rng))

    def forward(
        self, tokens: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Gradients]]:
        """The outputs for batches of both maps, and a function from their gradient to the parameters'."""
        parameters, (count, rows, columns, _) = self.parameters, tokens.shape

        def to_tokens(fine: np.ndarray) -> np.ndarray:
            return (
                fine.reshape(count, rows, 2, columns, -1).swapaxes(2, 3).reshape(count * rows * columns, -1)
            )

        def to_cells(coarse: np.ndarray) -> np.ndarray:
            return coarse.reshape(count, rows, columns, 2, -1).swapaxes(2, 3).reshape(*cells.shape[:3], -1)

        detail = (rows_of(cells) @ parameters["cells"]).reshape(*cells.shape[:3], -1)
        gathered = to_tokens(detail)
        coarse = rows_of(tokens) @ parameters["tokens"] + gathered @ parameters["down"]
        coarse, backwards = coarse.reshape(count, rows, columns, -1), []
        for dilation in self.spec.dilations:
            coarse, back = block(parameters, f"coarse{dilation}", coarse, dilation)
            backwards.append(back)
        fine, fine_backward = block(parameters, "fine", to_cells(rows_of(coarse) @ parameters["up"]) + detail)
        # The tokens reach the outputs directly too, since the fine cells have few channels for many classes.
        direct = rows_of(coarse) @ parameters["output_coarse"] + parameters["output_bias"]
        outputs = rows_of(fine) @ parameters["output"] + rows_of(to_cells(np.tile(direct, 4)))

        def backward(at_outputs: np.ndarray) -> Gradients:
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
            return Gradients(
                gradients,
                lambda: (
                    (at_coarse @ parameters["tokens"].T).reshape(tokens.shape),
                    at_detail @ parameters["cells"].T,
                ),
            )

        return outputs.reshape(*cells.shape[:3], -1), backward

    def outputs_graph(self, tokens: Value, cells: Value) -> Value:
        """`forward` for one image's maps, which have no batch axis."""
        parameters, graph, rows, columns = self.parameters, tokens.graph, tokens.length(0), tokens.length(1)
        detail = cells @ parameters["cells"]
        gathered = detail.Reshape(graph.shape(rows, 2, columns, -1)).Transpose(perm=[0, 2, 1, 3])
        coarse = (
            tokens @ parameters["tokens"] + gathered.Reshape([0, 0, -1]) @ parameters["down"]
        ).Unsqueeze([0])
        for dilation in self.spec.dilations:
            coarse = block_graph(parameters, f"coarse{dilation}", coarse, dilation)

        def to_cells(quarters: Value) -> Value:
            spread = quarters.Reshape(graph.shape(rows, columns, 2, -1)).Transpose(perm=[0, 2, 1, 3])
            return spread.Reshape(graph.shape(2 * rows, 2 * columns, -1))

        fine = block_graph(parameters, "fine", (to_cells(coarse @ parameters["up"]) + detail).Unsqueeze([0]))
        direct = coarse @ np.tile(parameters["output_coarse"], 4) + np.tile(parameters["output_bias"], 4)
        return fine.Squeeze([0]) @ parameters["output"] + to_cells(direct)

    def proposals_graph(self, outputs: Value, quota: Value) -> tuple[Value, Value]:
        """Boxes (n, 4) in fine cells, at least one and usually `quota`, and their logits (n, classes).

        The best cells survive a class-agnostic NMS. Then all cells that saw the same object vote on each
        edge, by how sure they are of it: a cell near an edge knows it better than one in the middle.
        """
        spec, graph, rows, columns = self.spec, outputs.graph, outputs.length(0), outputs.length(1)
        best = outputs.part(BOX_OUTPUTS, None).ReduceMax([2], keepdims=0)
        cells = self._voters(best)
        outputs, best = outputs.Flatten(axis=2).Gather(cells, axis=0), best.Reshape([-1]).Gather(cells)
        cells = cells.Unsqueeze([1])
        x, y = cells.Mod(columns), cells / columns
        centres = x.Concat(y, x, y, axis=1).cast(np.float32) + 0.5
        distances = outputs.part(0, 4).Min(8.0).Exp() - 1.0
        boxes = clipped_graph(centres + distances * np.array([-1.0, -1, 1, 1]), graph.shape(columns, rows))
        errors = outputs.part(4, BOX_OUTPUTS).Min(3.0).Exp() + spec.least_error
        weights = (errors * _ERROR_SCALE).Pow(-3.0) * best.Sigmoid().Unsqueeze([1])

        def enough(logits: Value) -> Value:
            """Beyond the quota only if the image is more crowded than those in training."""
            likely = logits.Greater(spec.likely_logit).cast(np.float32).ReduceSum()
            return (2.0 * likely).Max(quota.cast(np.float32))

        logits = outputs.part(BOX_OUTPUTS, None)
        if graph.max_boxes is None:
            kept = nms_graph(boxes, best.Unsqueeze([0]), spec.nms_iou, enough(best).cast(np.int64))[0]
            kept = kept.Slice([0], enough(best.Gather(kept)).cast(np.int64))
            logits = logits.Gather(kept, axis=0)
        else:
            # The same, with masks in place of shorter lists.
            votes = best.ReduceMax().Min(spec.voting_logit).Greater(best).Not()
            weights *= votes.cast(np.float32).Unsqueeze([1])
            scores, kept = fixed_nms_graph(boxes, votes.Where(best, UNUSED), spec.nms_iou, UNUSED)
            used = enough(scores).Greater(np.arange(float(graph.max_boxes))).And(scores.Greater(UNUSED))
            logits = used.Unsqueeze([1]).Where(logits.Gather(kept, axis=0), UNUSED)

        def vote(proposals: Value) -> list[Value]:
            members = iou_graph(proposals, boxes).Greater(spec.nms_iou).cast(np.float32)
            return [graph.weighted_means(members, weights, boxes)]

        (voted,) = graph.in_batches(boxes.Gather(kept, axis=0), _VOTES_AT_ONCE, vote)
        return voted, logits

    def _voters(self, best: Value) -> Value:
        """From each cell's best logit (rows, columns) to the numbers of the cells that have a say."""
        votes, max_boxes = best.Greater(self.spec.voting_logit), best.graph.max_boxes
        if max_boxes is None:
            count = votes.cast(np.int64).ReduceSum().Max(1).Reshape([1])
            return best.Reshape([-1]).TopK(count, outputs=2)[1]
        # Local maxima come first, so that the many cells of a large object cannot crowd out a small one.
        around = best.Unsqueeze([0, 1]).MaxPool(kernel_shape=[3, 3], pads=[1] * 4).Squeeze([0, 1])
        peaks = votes.And(around.Greater(best).Not()).cast(np.float32)
        priority = (best.Sigmoid() + peaks).Reshape([-1])
        return priority.TopK(priority.Shape().Min(max(MOST_SORTED, max_boxes)), outputs=2)[1]
