"""A model as one ONNX file: pixels in, boxes out, with standard operators alone."""

import json
from pathlib import Path

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write
from hdpm_core.base.monitor import Monitor
from hdpm_core.model.model import Model


def export_onnx(model: Model, path: Path | str, monitor: Monitor | None = None) -> None:
    """Write the default detector as one ONNX file of about 30 MB, in place of any that is there.

    It takes `image` (rows, columns, 3) of RGB bytes. It gives `boxes` (n, 4) as pixel edges from 0,
    `scores` (n,) and `labels` (n,), best first. The file holds the pretrained networks too.
    """
    import onnx

    from hdpm_core.base.onnx_graph import Graph

    if not model.exportable:
        raise HdpmError(
            "This model scans with sliding windows, and cannot be written as ONNX. "
            "Train a new run with the default features (--features dinov2), and export that."
        )
    model.prepare(monitor)
    graph = Graph()
    boxes, scores, labels = model.graph(graph.input("image", np.uint8, ["rows", "columns", 3]))
    content = onnx.load_from_string(graph.serialize({"boxes": boxes, "scores": scores, "labels": labels}))
    del content.graph.output[:]
    content.graph.output.extend(
        [
            onnx.helper.make_tensor_value_info("boxes", onnx.TensorProto.FLOAT, ["detections", 4]),
            onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["detections"]),
            onnx.helper.make_tensor_value_info("labels", onnx.TensorProto.INT64, ["detections"]),
        ]
    )
    content.producer_name = "HDPM"
    lists = {"names": model.class_names, "thresholds": list(model.thresholds.values())}
    onnx.helper.set_model_props(content, {key: json.dumps(value) for key, value in lists.items()})
    with atomic_write(Path(path)) as stream:
        stream.write(content.SerializeToString())
