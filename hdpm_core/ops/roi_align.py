"""RoIAlign on one feature map: a kernel for training, and the same sums as part of an ONNX graph.

Each cell of a grid is the mean of the map under it. One that is narrower than the map's cells interpolates,
and one beyond the map repeats its edge. Boxes are in the map's cells.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hdpm_core.base.fixed_graph import FixedGraph
from hdpm_core.base.kernels import kernel
from hdpm_core.base.onnx_graph import Value
from hdpm_core.base.vectors import LANES, load, splat, store

_STRIP, _FIXED_BATCH = 16, 64  # boxes at once. A graph of fixed shapes repeats its nodes for each batch


def with_context(margin: float) -> np.ndarray:
    """`boxes @ this` are larger by that share of their sides, on every side."""
    same, far = 1 + margin, -margin
    return np.array([[same, 0, far, 0], [0, same, 0, far], [far, 0, same, 0], [0, far, 0, same]], np.float32)


@kernel
def fill_grids(source: np.ndarray, boxes: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    """From a map of int8 or floats to `out` (boxes, rows, columns, channels): its first ones, by `gains`."""
    height, width, depth = source.shape
    _, rows, columns, channels = out.shape
    for index in range(len(boxes)):
        x0, y0, x1, y1 = boxes[index]
        reach_x, reach_y = max((x1 - x0) / columns, 1) / 2, max((y1 - y0) / rows, 1) / 2
        for row in range(rows):
            y = min(max(y0 + (row + 0.5) * (y1 - y0) / rows, 0.5), height - 0.5)
            top, bottom = max(y - reach_y, 0), min(y + reach_y, height)
            for column in range(columns):
                x = min(max(x0 + (column + 0.5) * (x1 - x0) / columns, 0.5), width - 0.5)
                left, right = max(x - reach_x, 0), min(x + reach_x, width)
                target = ((index * rows + row) * columns + column) * channels
                area, earlier = (bottom - top) * (right - left), splat(0)
                for v in range(int(top), int(np.ceil(bottom))):
                    for u in range(int(left), int(np.ceil(right))):
                        overlap = (min(v + 1, bottom) - max(v, top)) * (min(u + 1, right) - max(u, left))
                        share, start = splat(overlap / area), (v * width + u) * depth
                        for at in range(0, channels, LANES):
                            added = load(source, start + at) * load(gains, at) * share
                            store(out, target + at, load(out, target + at) * earlier + added)
                        earlier = splat(1)


def roi_align(source: np.ndarray, boxes: np.ndarray, size: int, gains: np.ndarray) -> np.ndarray:
    """Grids (boxes, size, size, len(gains)) of float32. The channels are a multiple of 16."""
    out = np.zeros((len(boxes), size, size, len(gains)), np.float32)
    fill_grids(source, np.ascontiguousarray(boxes, np.float32), gains, out)
    return out


def roi_align_backward(at_grids: np.ndarray, boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """From the gradient at the grids (boxes, size, size, channels) to that at the map."""
    count, size, _, channels = at_grids.shape
    across, down = (_shares(boxes[:, axis::2], size, length) for axis, length in enumerate((columns, rows)))
    strips = (across.mT[:, None] @ at_grids).reshape(count * size, -1)
    return (down.reshape(count * size, rows).T @ strips).reshape(rows, columns, channels)


def _shares(spans: np.ndarray, size: int, length: int) -> np.ndarray:
    """`resampling_weights` (boxes, size, length) from starts and stops (boxes, 2): it aligns an identity."""
    width = -(-length // LANES) * LANES
    out = np.zeros((len(spans), 1, size, width), np.float32)
    boxes = np.insert(spans, [1, 2], [0, 1], axis=1).astype(np.float32)
    fill_grids(np.eye(length, width, dtype=np.float32)[None], boxes, np.ones(width, np.float32), out)
    return out[:, 0, :, :length]


def cell_centres(boxes: Value, size: int, axis: int) -> tuple[Value, Value]:
    """Along x (axis 0) or y (1): the centres (boxes, size) of a grid's cells, and their width (boxes, 1)."""
    start = boxes.part(axis, axis + 1)
    step = (boxes.part(axis + 2, axis + 3) - start) / float(size)
    return start + step * (np.arange(size) + 0.5), step


def resampling_weights(centres: Value, step: Value, length: Value, starts: Value | None = None) -> Value:
    """Along one axis: how much each of `length` map cells counts (..., length) in grid cells at `centres`.

    With `starts` (..., taps), only those map cells are weighed.
    """
    length = length.cast(np.float32)
    middle, reach = centres.Max(0.5).Min(length - 0.5).Unsqueeze([-1]), (step.Max(1.0) / 2.0).Unsqueeze([-1])
    starts = centres.graph.node("Range", 0.0, length, 1.0) if starts is None else starts
    overlaps = ((middle + reach).Min(starts + 1.0) - (middle - reach).Max(starts)).Relu()
    return overlaps / overlaps.ReduceSum([-1])


def resized_graph(image: Value, size: Value) -> Value:
    """An image (rows, columns, 3) at this width and height: by area to shrink it, and else linearly."""
    planes = image.Transpose(perm=[2, 0, 1]).cast(np.float32)
    for axis in (1, 0):  # rows, and then columns
        count, length = size.Gather(axis), planes.length(1).cast(np.float32)
        step = length / count
        centres = (image.graph.node("Range", 0.0, count, 1.0) + 0.5) * step
        # Only the few lines under each new one: a matrix of all against all takes gigabytes for a long strip.
        taps = (step.Ceil() + 1.0).Min(length)
        first = (centres - step.Max(1.0) / 2.0).Floor().Max(0.0).Min(length - taps)
        sources = first.Unsqueeze([1]) + image.graph.node("Range", 0.0, taps, 1.0)
        weights = resampling_weights(centres, step, length, sources)
        lines = weights.Unsqueeze([1]) @ planes.Gather(sources.cast(np.int64), axis=1)
        planes = lines.Squeeze([2]).Transpose(perm=[0, 2, 1])
    return planes.Transpose(perm=[1, 2, 0])


def in_strips(boxes: Value, function: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """`in_batches` from left to right, so that `roi_align_graph` reads only a strip of its map at a time.

    A `FixedGraph` works out only its refined rows, so whatever uses the results must end in `if_refined`.
    """
    if isinstance(boxes.graph, FixedGraph):
        return boxes.graph.on_refined(boxes, _FIXED_BATCH, function)
    count = boxes.Shape(end=1)
    order = boxes.Gather(0, axis=1).TopK(count, outputs=2)[1]
    ranks = order.TopK(count, largest=0, outputs=2)[1]
    results = boxes.graph.in_batches(boxes.Gather(order, axis=0), _STRIP, function)
    return [result.Gather(ranks, axis=0) for result in results]


def roi_align_graph(source: Value, boxes: Value, size: int) -> Value:
    """As two matrix products, which for large boxes is far quicker than the RoiAlign operator."""
    across, down = (
        boxes.graph.precise(resampling_weights(*cell_centres(boxes, size, axis), source.length(1 - axis)))
        for axis in (0, 1)
    )
    if boxes.graph.max_boxes is None:  # only the columns under these boxes
        columns = across.ReduceSum([0, 1], keepdims=0).NonZero().Squeeze([0])
        across, source = across.Gather(columns, axis=2), source.Gather(columns, axis=1)
    strips = (down @ source.Flatten(axis=1)).Reshape(
        source.graph.shape(-1, size, source.length(1), source.length(2))
    )
    return across.Unsqueeze([1]) @ strips
