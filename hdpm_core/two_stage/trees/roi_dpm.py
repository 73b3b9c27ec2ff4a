"""A class's tree of DPMs that score a given box, rather than slide over a pyramid.

Each node has a root filter on the box's tokens. Four part filters on its fine cells start at the box's
quarters and may each move by a cell. The root node trains them, and every node weighs their score anew.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.base.vectors import LANES, load, splat, total
from hdpm_core.ops.roi_align import in_strips, roi_align, roi_align_graph, with_context
from hdpm_core.two_stage.architecture import DpmSpec

PARTS = 4
BYTE_SPREAD = 24  # each cell is scaled to this root mean square
_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [-1, -1], [1, -1], [-1, 1], [1, 1]])
_SQUARED_MOVES = (_MOVES**2).sum(axis=1).astype(np.float32)
ABSENT = -1e4  # the margin of a node that a class lacks


@dataclass(frozen=True, eq=False)
class RoiTree:
    """The nodes of one class that take part in detection, the root first. Filters apply to bytes."""

    node_ids: tuple[str, ...]
    roots: np.ndarray  # (nodes, root_length)
    part_gains: np.ndarray  # (nodes,)
    biases: np.ndarray  # (nodes,)
    parts: np.ndarray  # part_shape
    deformation: np.ndarray  # (parts,) the cost of a squared cell's move

    def first(self, count: int) -> "RoiTree":
        nodes = self.node_ids[:count], self.roots[:count], self.part_gains[:count], self.biases[:count]
        return RoiTree(*nodes, self.parts, self.deformation)


def root_length(spec: DpmSpec) -> int:
    return sum(side**2 * channels for side, channels, _ in spec.root_grids)


def part_shape(spec: DpmSpec) -> tuple[int, int, int, int]:
    return PARTS, spec.part_side, spec.part_side, spec.fine_channels


def _places(spec: DpmSpec) -> np.ndarray:
    """(parts, moves, 2): x and y in the fine grid. The anchors are a cell from its corners."""
    far = spec.fine_grid - spec.part_side - 1
    return np.array([[1, 1], [far, 1], [1, far], [far, far]])[:, None] + _MOVES


def describe(spec: DpmSpec, maps: FeatureMaps, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For boxes (n, 4) in fine cells: the bytes that roots see (n, root_length), and those that parts do."""

    def as_bytes(source: np.ndarray, frames: np.ndarray, side: int, channels: int) -> np.ndarray:
        grids = roi_align(source, frames, side, np.ones(channels, np.float32))
        grids *= BYTE_SPREAD / np.sqrt(np.einsum("...c,...c", grids, grids) / channels + 1e-3)[..., None]
        return np.rint(grids, out=grids).clip(-127, 127).astype(np.int8)

    roots = [
        as_bytes(maps.tokens, boxes @ with_context(context) / 2, side, channels).reshape(
            -1, side**2 * channels
        )
        for side, channels, context in spec.root_grids
    ]
    return np.hstack(roots), as_bytes(
        maps.cells, boxes @ with_context(spec.fine_context), spec.fine_grid, spec.fine_channels
    )


def place_parts(
    spec: DpmSpec, fine: np.ndarray, rows: np.ndarray, parts: np.ndarray, deformation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In these rows of the fine grids: each part's best move (n, parts), and the parts' summed score (n,)."""
    scores = _part_responses(fine, rows, parts, _places(spec)) - deformation[:, None] * _SQUARED_MOVES
    return scores.argmax(axis=2), scores.max(axis=2).sum(axis=1)


def placed_parts(
    spec: DpmSpec, fine: np.ndarray, rows: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bytes (n, -1) under the parts after these moves (n, parts), and the moves' squared lengths."""
    windows = np.lib.stride_tricks.sliding_window_view(fine, part_shape(spec)[1:], axis=(1, 2, 3))[:, :, :, 0]
    x, y = np.moveaxis(_places(spec)[np.arange(PARTS), moves], 2, 0)
    return windows[rows[:, None], y, x].reshape(len(rows), math.prod(part_shape(spec))), _SQUARED_MOVES[moves]


def part_boxes(spec: DpmSpec, boxes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """(n, parts, 4) in the units of the boxes (n, 4)."""
    frames, corners = (
        (boxes @ with_context(spec.fine_context))[:, None],
        _places(spec)[np.arange(PARTS), moves],
    )
    cells = np.concatenate([corners, corners + spec.part_side], axis=2)
    return (
        np.tile(frames[..., :2], 2) + cells * np.tile(frames[..., 2:] - frames[..., :2], 2) / spec.fine_grid
    )


def margins_graph(
    spec: DpmSpec, trees: Sequence[RoiTree], tokens: Value, cells: Value, boxes: Value
) -> tuple[Value, Value]:
    """Every node's margin (boxes, classes, most nodes), and each part's move (boxes, classes, parts).

    The maps are projected bytes, as floats.
    """
    coarse = [tokens.part(0, channels) for _, channels, _ in spec.root_grids]
    fine = cells.part(0, spec.fine_channels)
    margins, moves = in_strips(boxes, partial(_batch_graph, spec, trees, coarse, fine))
    return margins, moves.cast(np.int64)


def _batch_graph(
    spec: DpmSpec, trees: Sequence[RoiTree], tokens: Sequence[Value], cells: Value, boxes: Value
) -> tuple[Value, Value]:
    """The maps have only the channels that are read, and there are `tokens` for each of the root's grids."""

    def scaled(source: Value, frames: Value, side: int) -> Value:
        grids = roi_align_graph(source, frames, side)
        return (grids / ((grids * grids).ReduceMean([3]) + 1e-3).Sqrt() * float(BYTE_SPREAD)).Clip(
            -127.0, 127.0
        )

    def stacked(name: str, padding: float = 0) -> np.ndarray:
        arrays = [getattr(tree, name) for tree in trees]
        table = np.full((len(trees), max(map(len, arrays)), *arrays[0].shape[1:]), padding, np.float32)
        for row, array in zip(table, arrays, strict=True):
            row[: len(array)] = array
        return table

    grids = [
        scaled(source, boxes.mixed(with_context(context) / 2), side).Flatten(axis=1)
        for source, (side, _, context) in zip(tokens, spec.root_grids, strict=True)
    ]
    roots = boxes.graph.node("Concat", *grids, axis=1) @ stacked("roots").reshape(-1, root_length(spec)).T

    fine = scaled(cells, boxes.mixed(with_context(spec.fine_context)), spec.fine_grid)
    within = np.add.outer(spec.fine_grid * np.arange(spec.part_side), np.arange(spec.part_side)).ravel()
    windows = fine.Reshape([0, -1, spec.fine_channels]).Gather(
        (_places(spec) @ [1, spec.fine_grid])[..., None] + within, axis=1
    )
    by_part = windows.Transpose(perm=[1, 0, 2, 3, 4]).Reshape([PARTS, -1, math.prod(part_shape(spec)[1:])])
    responses = by_part @ stacked("parts").reshape(len(trees), PARTS, -1).transpose(1, 2, 0)
    scores = responses.Reshape([PARTS, -1, len(_MOVES), len(trees)]).Transpose(perm=[1, 3, 0, 2])
    scores -= stacked("deformation")[..., None] * _SQUARED_MOVES
    parts = scores.ReduceMax([3], keepdims=0).ReduceSum([2])
    margins = roots.Reshape([0, len(trees), -1]) + parts * stacked("part_gains") + stacked("biases", ABSENT)
    return margins, scores.ArgMax(axis=3, keepdims=0).cast(np.float32)


@kernel
def _part_responses(fine: np.ndarray, rows: np.ndarray, parts: np.ndarray, places: np.ndarray) -> np.ndarray:
    responses = np.empty((len(rows), PARTS, places.shape[1]), np.float32)
    (_, grid, _, channels), side = fine.shape, parts.shape[1]
    line = side * channels
    for index, row in enumerate(rows):
        for part in range(PARTS):
            for move in range(places.shape[1]):
                x, y = places[part, move]
                start, sums = ((row * grid + y) * grid + x) * channels, splat(0)
                for down in range(side):
                    seen, weights = (
                        start + down * grid * channels,
                        (part * side + down) * line,
                    )
                    for at in range(0, line, LANES):
                        sums = sums + load(fine, seen + at) * load(parts, weights + at)
                responses[index, part, move] = total(sums)
    return responses
