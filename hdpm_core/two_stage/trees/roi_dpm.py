"""A class's tree of DPMs that score a given box, rather than slide over a pyramid.

Each node has a root filter on the box's tokens. Four part filters on its fine cells start at the box's
quarters and may each move by a cell. The root node trains them, and every node weighs their score anew.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.base.vectors import LANES, load, splat, total
from hdpm_core.ops.roi_align import roi_align, roi_align_graph, with_context
from hdpm_core.two_stage.projection import CHANNELS

# Of tokens: the cells along a side, their channels, and the context. The second is the box's middle.
_ROOT_GRIDS = ((3, 192, 0.1), (1, CHANNELS[0], -0.1))
_FINE_GRID, _FINE_CHANNELS, _FINE_CONTEXT = 8, 48, 1 / 6
PARTS, _PART_SIDE = 4, 3
PART_SHAPE = (PARTS, _PART_SIDE, _PART_SIDE, _FINE_CHANNELS)
ROOT_LENGTH = sum(side**2 * channels for side, channels, _ in _ROOT_GRIDS)
BYTE_SPREAD = 24  # each cell is scaled to this root mean square
_ANCHORS = np.array([[1, 1], [4, 1], [1, 4], [4, 4]])  # x, y in the fine grid
_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [-1, -1], [1, -1], [-1, 1], [1, 1]])
_PLACES = _ANCHORS[:, None] + _MOVES  # (parts, moves, 2)
_SQUARED_MOVES = (_MOVES**2).sum(axis=1).astype(np.float32)
ABSENT = -1e4  # the margin of a node that a class lacks


@dataclass(frozen=True, eq=False)
class RoiTree:
    """The nodes of one class that take part in detection, the root first. Filters apply to bytes."""

    node_ids: tuple[str, ...]
    roots: np.ndarray  # (nodes, ROOT_LENGTH)
    part_gains: np.ndarray  # (nodes,)
    biases: np.ndarray  # (nodes,)
    parts: np.ndarray  # PART_SHAPE
    deformation: np.ndarray  # (parts,) the cost of a squared cell's move

    def first(self, count: int) -> "RoiTree":
        own = slice(count)
        nodes = self.node_ids[own], self.roots[own], self.part_gains[own], self.biases[own]
        return RoiTree(*nodes, self.parts, self.deformation)


def describe(maps: FeatureMaps, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For boxes (n, 4) in fine cells: the bytes that roots see (n, ROOT_LENGTH), and those that parts do."""

    def as_bytes(source: np.ndarray, frames: np.ndarray, side: int, channels: int) -> np.ndarray:
        grids = roi_align(source, frames, side, np.ones(channels, np.float32))
        grids *= BYTE_SPREAD / np.sqrt(np.einsum("...c,...c", grids, grids) / channels + 1e-3)[..., None]
        return np.rint(grids, out=grids).clip(-127, 127).astype(np.int8)

    roots = [
        as_bytes(maps.tokens, boxes @ with_context(context) / 2, side, channels).reshape(
            -1, side**2 * channels
        )
        for side, channels, context in _ROOT_GRIDS
    ]
    return np.hstack(roots), as_bytes(
        maps.cells, boxes @ with_context(_FINE_CONTEXT), _FINE_GRID, _FINE_CHANNELS
    )


def place_parts(
    fine: np.ndarray, rows: np.ndarray, parts: np.ndarray, deformation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In these rows of the fine grids: each part's best move (n, parts), and the parts' summed score (n,)."""
    scores = _part_responses(fine, rows, parts, _PLACES) - deformation[:, None] * _SQUARED_MOVES
    return scores.argmax(axis=2), scores.max(axis=2).sum(axis=1)


def placed_parts(fine: np.ndarray, rows: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes (n, -1) under the parts after these moves (n, parts), and the moves' squared lengths."""
    windows = np.lib.stride_tricks.sliding_window_view(fine, PART_SHAPE[1:], axis=(1, 2, 3))[:, :, :, 0]
    x, y = np.moveaxis(_PLACES[np.arange(PARTS), moves], 2, 0)
    return windows[rows[:, None], y, x].reshape(len(rows), math.prod(PART_SHAPE)), _SQUARED_MOVES[moves]


def part_boxes(boxes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """(n, parts, 4) in the units of the boxes (n, 4)."""
    frames, corners = (boxes @ with_context(_FINE_CONTEXT))[:, None], _PLACES[np.arange(PARTS), moves]
    cells = np.concatenate([corners, corners + _PART_SIDE], axis=2)
    return np.tile(frames[..., :2], 2) + cells * np.tile(frames[..., 2:] - frames[..., :2], 2) / _FINE_GRID


def margins_graph(trees: Sequence[RoiTree], tokens: Value, cells: Value, boxes: Value) -> tuple[Value, Value]:
    """Every node's margin (boxes, classes, most nodes), and each part's move (boxes, classes, parts).

    The maps are projected bytes, as floats.
    """

    def scaled(source: Value, frames: Value, side: int, channels: int) -> Value:
        grids = roi_align_graph(source.part(0, channels), frames, side)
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
        scaled(tokens, boxes @ (with_context(context) / 2), side, channels).Flatten(axis=1)
        for side, channels, context in _ROOT_GRIDS
    ]
    roots = boxes.graph.node("Concat", *grids, axis=1) @ stacked("roots").reshape(-1, ROOT_LENGTH).T

    fine = scaled(cells, boxes @ with_context(_FINE_CONTEXT), _FINE_GRID, _FINE_CHANNELS)
    within = np.add.outer(_FINE_GRID * np.arange(_PART_SIDE), np.arange(_PART_SIDE)).ravel()
    windows = fine.Reshape([0, -1, _FINE_CHANNELS]).Gather(
        (_PLACES @ [1, _FINE_GRID])[..., None] + within, axis=1
    )
    by_part = windows.Transpose(perm=[1, 0, 2, 3, 4]).Reshape([PARTS, -1, math.prod(PART_SHAPE[1:])])
    responses = by_part @ stacked("parts").reshape(len(trees), PARTS, -1).transpose(1, 2, 0)
    scores = responses.Reshape([PARTS, -1, len(_MOVES), len(trees)]).Transpose(perm=[1, 3, 0, 2])
    scores -= stacked("deformation")[..., None] * _SQUARED_MOVES
    parts = scores.ReduceMax([3], keepdims=0).ReduceSum([2])
    margins = roots.Reshape([0, len(trees), -1]) + parts * stacked("part_gains") + stacked("biases", ABSENT)
    return margins, scores.ArgMax(axis=3, keepdims=0)


@kernel
def _part_responses(fine: np.ndarray, rows: np.ndarray, parts: np.ndarray, places: np.ndarray) -> np.ndarray:
    responses = np.empty((len(rows), PARTS, places.shape[1]), np.float32)
    line = _PART_SIDE * _FINE_CHANNELS
    for index, row in enumerate(rows):
        for part in range(PARTS):
            for move in range(places.shape[1]):
                x, y = places[part, move]
                start, sums = ((row * _FINE_GRID + y) * _FINE_GRID + x) * _FINE_CHANNELS, splat(0)
                for down in range(_PART_SIDE):
                    seen, weights = (
                        start + down * _FINE_GRID * _FINE_CHANNELS,
                        (part * _PART_SIDE + down) * line,
                    )
                    for at in range(0, line, LANES):
                        sums = sums + load(fine, seen + at) * load(parts, weights + at)
                responses[index, part, move] = total(sums)
    return responses
