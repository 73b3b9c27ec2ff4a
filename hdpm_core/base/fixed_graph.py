"""A graph for runtimes other than our own: floats alone, and no shape that depends on the pixels.

The code that builds the product's graphs builds this one too. Here is what it then gets instead.
"""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hdpm_core.base.onnx_graph import Graph, Value, runtime

MOST_SORTED = 3839  # TensorRT's limit on the results of a TopK


class FixedGraph(Graph):
    """It has `max_boxes` candidates, best first. Only so many `refined` go through the second stage."""

    max_boxes: int

    def __init__(self, max_boxes: int, refined: int) -> None:
        super().__init__()
        self.max_boxes, self.refined = max_boxes, refined
        self._shared: dict[tuple, Value] = {}
        self._precise: list[Value] = []

    def constant(self, values: Any) -> Value:
        """Each is stored once, however many batches use it."""
        array = np.asarray(values, order="C")
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._shared:
            self._shared[key] = super().constant(array)
        return self._shared[key]

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """A byte becomes a float that counts steps from the zero point. It is clipped, but not rounded."""
        if operator == "QuantizeLinear":
            x, step, zero = inputs
            limits = np.iinfo(zero.dtype)
            return x.Clip(*(float(limit - int(zero)) * step for limit in (limits.min, limits.max))) / step
        if operator == "DequantizeLinear":
            x, step = inputs[:2]
            if x.name in self.constants:  # weights, with a step for each output
                return self.constant((self.constants[x.name].T * step).T)
            return x * step
        if operator == "HardSigmoid":  # OpenCV 5.1 mistakes `x * HardSigmoid(y)` for `HardSwish(y)`
            return (inputs[0] * attributes.get("alpha", 0.2) + attributes.get("beta", 0.5)).Clip(0.0, 1.0)
        return super().node(operator, *inputs, outputs=outputs, **attributes)

    def in_batches(self, rows: Value, size: int, function: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """There are always `max_boxes` rows, so the loop is unrolled."""
        return self._unrolled(rows, self.max_boxes, size, function)

    def on_refined(self, rows: Value, size: int, function: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """`in_batches` on the refined rows alone. The others get filler, for `if_refined` to replace."""
        filled = np.arange(self.max_boxes).clip(max=self.refined - 1)
        return [each.Gather(filled, axis=0) for each in self._unrolled(rows, self.refined, size, function)]

    def if_refined(self, second_stage: Value, first_stage: Value) -> Value:
        return self.node(
            "Where", np.arange(self.max_boxes)[:, None] < self.refined, second_stage, first_stage
        )

    def _unrolled(
        self, rows: Value, count: int, size: int, function: Callable[[Value], Sequence[Value]]
    ) -> list[Value]:
        batches = [function(rows.part(at, min(at + size, count), axis=0)) for at in range(0, count, size)]
        return [self.node("Concat", *parts, axis=0) for parts in zip(*batches, strict=True)]

    # With bfloat16, whose 8 bits would put an edge at pixel 600 up to 2 pixels off, OpenVINO keeps in float32
    # just what reaches an output by a path with no matrix product or convolution on it. So coordinates pass
    # through neither, and where they lead only to one, they are given such a path.

    def mix(self, boxes: Value, matrix: np.ndarray) -> Value:
        return (boxes.Unsqueeze([1]) * matrix.T).ReduceSum([2], keepdims=0)

    def weighted_means(self, members: Value, weights: Value, values: Value) -> Value:
        # No weight may vanish, nor any sum overflow, in float16.
        shares = members.Unsqueeze([1]) * weights.Max(1e-7).Transpose()
        shares /= shares.ReduceSum([2])
        return (shares * values.Transpose()).ReduceSum([2], keepdims=0)

    def precise(self, value: Value) -> Value:
        self._precise.append(value.Reshape([-1]).part(0, 1))
        return value

    def tied_to_precise(self, output: Value) -> Value:
        """The same numbers, with a path to them from every `precise` value."""
        return output + self.node("Concat", *self._precise, axis=0).Abs().ReduceMin().Min(0.0)


def folded(model: bytes) -> bytes:
    """With all that does not depend on the input's values, such as shapes, worked out as constants."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard ONNX
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    with TemporaryDirectory(prefix="hdpm-") as folder:
        options.optimized_model_filepath = str(path := Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return path.read_bytes()
