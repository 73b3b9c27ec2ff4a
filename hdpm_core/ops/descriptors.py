"""A box's descriptor: the mean of a feature map under a Gaussian, since its corners are mostly background."""

from collections.abc import Callable
from functools import cache

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.boxes import box_area, box_centres
from hdpm_core.ops.roi_align import cell_centres

# The Gaussian's deviation: as a share of the box's sides, and at least. Stored models depend on both.
_SPREAD, _LEAST_SPREAD = 0.15, 0.4
_BOXES_AT_ONCE = 256


def descriptors_graph(features: Value, boxes: Value, channels: int, spread: float = _SPREAD) -> Value:
    """Unit vectors from a map (rows, columns, channels) of floats, for boxes in units of its places."""
    graph, table = boxes.graph, features.Reshape([-1, channels])

    def weights(batch: Value, axis: int) -> Value:
        centres, sides = cell_centres(batch, 1, axis)
        places = graph.node("Range", 0.5, features.length(1 - axis).cast(np.float32), 1.0)
        # Clipped, since far smaller weights would be subnormal floats, which are slow.
        deviations = ((places - centres) / (sides * spread).Max(_LEAST_SPREAD)).Clip(-6.0, 6.0)
        return graph.precise((deviations * deviations * -0.5).Softmax(axis=1))

    def pool(batch: Value) -> list[Value]:
        return [(weights(batch, 1).Unsqueeze([2]) * weights(batch, 0).Unsqueeze([1])).Flatten(axis=1) @ table]

    pooled = graph.in_batches(boxes, _BOXES_AT_ONCE, pool)[0] / 128.0  # so that its squares' sum fits float16
    return pooled / ((pooled * pooled).ReduceSum([1]) + 1e-4).Sqrt()


def box_descriptors(features: np.ndarray, boxes: np.ndarray, spread: float = _SPREAD) -> np.ndarray:
    """`descriptors_graph` on arrays, for one box or more."""
    inputs = {"features": np.asarray(features, np.float32), "boxes": np.asarray(boxes, np.float32)}
    return _session(features.shape[2], spread)(**inputs)[0]


@cache
def _session(channels: int, spread: float) -> Session:
    graph = Graph()
    features = graph.input("features", np.float32, ["rows", "columns", channels])
    boxes = graph.input("boxes", np.float32, ["n", 4])
    return Session(graph, {"descriptors": descriptors_graph(features, boxes, channels, spread)})


def at_trained_scale(
    describe: Callable[[np.ndarray, np.ndarray], np.ndarray],
    image: np.ndarray,
    boxes: np.ndarray,
    trained_side: float,
    tokens_across: float,
) -> np.ndarray:
    """`describe(image, boxes)`, in tiles of a training image's size if a large picture would lose the boxes.

    `describe` resizes whatever it is given to so many `tokens_across`.
    """
    size, side = np.array(image.shape[1::-1]), round(trained_side)
    is_large = size.prod() > (1.5 * side) ** 2 and side > 0
    if not (is_large and len(boxes) and np.median(box_area(boxes)) * tokens_across**2 < size.prod()):
        return describe(image, boxes)
    step = 0.75 * side
    corners = ((box_centres(boxes) // step + 0.5) * step - side / 2).clip(0, (size - side).clip(min=0))
    corners, tiles = np.unique(corners.astype(int), axis=0, return_inverse=True)
    vectors = [
        describe(image[y : y + side, x : x + side], boxes[tiles == n] - (x, y, x, y))
        for n, (x, y) in enumerate(corners)
    ]
    return np.vstack(vectors)[tiles.argsort(kind="stable").argsort()]
