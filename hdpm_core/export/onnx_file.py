"""A model as one ONNX file: pixels in, boxes out, with standard operators alone."""

import json
import math
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hdpm_core.base.errors import require
from hdpm_core.base.files import atomic_write
from hdpm_core.base.fixed_graph import MOST_SORTED, FixedGraph, folded
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.onnx_graph import Graph
from hdpm_core.model.model import Model

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

SIDES = range(32, 8192 + 1)  # of a fixed input, in pixels
_OUTPUTS = ("boxes", "scores", "labels")


def export_onnx(
    model: Model,
    path: Path | str,
    monitor: Monitor | None = None,
    *,
    size: tuple[int, int] | None = None,
    max_objects: int | None = None,
) -> dict[str, Any]:
    """Write a model and its pretrained networks as one ONNX file, in place of any that is there.

    With no `size`, the file is for ONNX Runtime. It takes `image` (rows, columns, 3) of RGB bytes, and gives
    `boxes` (n, 4) as pixel edges from 0, `scores` (n,) and `labels` (n,), best first.

    With a `size` of (width, height), it is for other runtimes too, and every shape is fixed. It takes `image`
    (1, 3, height, width) of RGB from 0 to 1. Its outputs gain a first axis of 1, and unused rows score 0.
    It finds up to `max_objects` in an image: by default at least 100, and more if training was on crowds.
    By default too, a tuned MobileNet refines only twice as many as a crowded training image holds.

    Returns the file's metadata. Its `tile` and `tile_step` say how to cut up a large picture.
    """
    import onnx

    require(
        model.exportable,
        "This model scans with sliding windows, and cannot be written as ONNX. "
        "Train a new run with the default features (--features dinov2), and export that.",
    )
    _check(size, max_objects)
    model.prepare(monitor)
    metadata: dict[str, Any] = {"names": model.class_names, "thresholds": list(model.thresholds.values())}
    if size is None:
        content = _of_any_size(model)
    else:
        size = int(size[0]), int(size[1])
        graph = model.fixed_graph(size, max_objects)
        metadata |= {"size": size, "max_objects": int(graph.max_boxes), "refined_objects": int(graph.refined)}
        content = _of_fixed_size(model, size, graph)
        metadata["rows"] = content.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    metadata |= _tiling(model, size or (1, 1))
    content.producer_name = "HDPM"
    onnx.helper.set_model_props(content, {key: json.dumps(value) for key, value in metadata.items()})
    with atomic_write(Path(path)) as stream:
        stream.write(content.SerializeToString())
    return metadata


def limit_of(metadata: dict[str, Any]) -> str:
    """A sentence for whoever exports a file, or nothing if it has no limit."""
    if not (most := metadata.get("max_objects")):
        return ""
    refined = metadata["refined_objects"]
    rough = f", all but the likeliest {refined} a little less exactly" if refined < most else ""
    return "It takes {}×{} pixels, and finds up to {} objects{}.".format(*metadata["size"], most, rough)


def _check(size: tuple[int, int] | None, max_objects: int | None) -> None:
    require(
        size is None
        or (np.shape(size) == (2,) and all(isinstance(n, Integral) and n in SIDES for n in size)),
        f"The size must be a width and a height of {SIDES[0]} to {SIDES[-1]} whole pixels, not {size!r}.",
    )
    if max_objects is not None:
        require(size is not None, "Only a file of a fixed size has a limit on objects. Give a size too.")
        require(
            isinstance(max_objects, Integral) and 0 < max_objects <= MOST_SORTED,
            f"The most objects must be from 1 to {MOST_SORTED}, not {max_objects!r}.",
        )


def _tiling(model: Model, shape: tuple[int, int]) -> dict[str, Any]:
    """Tiles of a training image's area, in which objects keep the size that they had in training."""
    tile = [max(round(model.trained_side * length / math.sqrt(math.prod(shape))), 2) for length in shape]
    return {"tile": tile, "tile_step": [length // 2 for length in tile]}


def _of_any_size(model: Model) -> "ModelProto":
    from onnx import TensorProto, helper, load_from_string

    graph = Graph()
    outputs = model.graph(graph.input("image", np.uint8, ["rows", "columns", 3]))
    content = load_from_string(graph.serialize(dict(zip(_OUTPUTS, outputs, strict=True))))
    del content.graph.output[:]
    content.graph.output.extend(
        [
            helper.make_tensor_value_info("boxes", TensorProto.FLOAT, ["detections", 4]),
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["detections"]),
            helper.make_tensor_value_info("labels", TensorProto.INT64, ["detections"]),
        ]
    )
    return content


def _of_fixed_size(model: Model, size: tuple[int, int], graph: FixedGraph) -> "ModelProto":
    import onnx

    image = graph.input("image", np.float32, [1, 3, size[1], size[0]])
    # OpenCV does not check an input's size, and would crop it. It does check a Concat's, here of one line.
    # `precise` gives each a path to the outputs, so that no runtime drops it.
    for axis, line in ((2, (1, size[0])), (3, (size[1], 1))):
        graph.precise(image.part(0, 1, axis).Concat(np.zeros((1, 1, *line)), axis=1))
    boxes, scores, labels = model.graph((image.Squeeze([0]) * 255.0).Transpose(perm=[1, 2, 0]), size)
    outputs = (output.Unsqueeze([0]) for output in (graph.tied_to_precise(boxes), scores, labels))
    content = onnx.load_from_string(folded(graph.serialize(dict(zip(_OUTPUTS, outputs, strict=True)))))
    del content.opset_import[1:]  # ONNX Runtime lists its own domains, used or not
    _halve_weights(content.graph)
    return content


def _halve_weights(graph: "GraphProto") -> None:
    """They are stored as float16, which halves the file, and cast back as it loads."""
    from onnx import TensorProto, helper, numpy_helper

    factors = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    for tensor in graph.initializer:
        if (name := tensor.name) in factors:
            weights = numpy_helper.to_array(tensor)
            if 1e-3 < np.abs(weights).max() < 1e4:  # well within its range
                tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"{name}.half"))
                graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
