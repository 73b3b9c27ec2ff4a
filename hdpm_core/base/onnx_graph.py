"""Writing ONNX graphs as ordinary expressions, and running them on ONNX Runtime."""

import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import numpy as np

_OPSET, _IR_VERSION = 20, 9
_LARGE_CONSTANT = 4096  # bytes
# Each comes only with a build of ONNX Runtime that the user has chosen in place of the plain one.
_GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "WebGpuExecutionProvider")


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Any ONNX operator is a method: `x.Softmax(axis=-1)`, `x.Reshape([-1, 4])`."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that `array + value` comes to `__radd__`

    def __getattr__(self, operator: str) -> Any:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *inputs, **attributes: self.graph.node(operator, self, *inputs, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.Add(other)

    def __sub__(self, other: Any) -> "Value":
        return self.Sub(other)

    def __rsub__(self, other: Any) -> "Value":
        return self.graph.node("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.Mul(other)

    def __truediv__(self, other: Any) -> "Value":
        return self.Div(other)

    def __matmul__(self, other: Any) -> "Value":
        return self.MatMul(other)

    __radd__, __rmul__ = __add__, __mul__

    def mixed(self, matrix: np.ndarray) -> "Value":
        """`self @ matrix` for coordinates (n, k), which need all their digits."""
        return self.graph.mix(self, matrix)

    def cast(self, dtype: Any) -> "Value":
        return self.Cast(to=_element_type(dtype))

    def part(self, start: int, stop: int | None, axis: int = -1) -> "Value":
        """`x[start:stop]` along an axis."""
        return self.Slice([start], [np.iinfo(np.int64).max if stop is None else stop], [axis])

    def length(self, axis: int) -> "Value":
        """The size along an axis, as an int64 scalar."""
        return self.Shape().Gather(axis)


class Graph:
    """Uses standard operators alone, with shapes that follow the input. `FixedGraph` is its other form."""

    max_boxes: int | None = None  # the rows of every list of boxes, if shapes are fixed

    def __init__(self) -> None:
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._numbers = count()
        self.constants: dict[str, np.ndarray] = {}

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Value:
        from onnx import helper

        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Value(self, name)

    def constant(self, values: Any) -> Value:
        """Python's integers become int64, and all floats float32."""
        array, name = np.asarray(values), f"constant{next(self._numbers)}"
        self.constants[name] = np.array(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        return Value(self, name)

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """The operator's result, or a list of its `outputs`. None leaves out an optional input."""
        from onnx import helper

        given = [
            "" if each is None else (each if isinstance(each, Value) else self.constant(each)).name
            for each in inputs
        ]
        number = next(self._numbers)
        names = [f"{operator}{number}.{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(operator, given, names, **attributes))
        return Value(self, names[0]) if outputs == 1 else [Value(self, name) for name in names]

    def shape(self, *sizes: Value | int) -> Value:
        """A vector of int64 scalars, for Reshape and its like."""
        parts = (size.Unsqueeze([0]) if isinstance(size, Value) else [size] for size in sizes)
        return self.node("Concat", *parts, axis=0)

    def in_batches(self, rows: Value, size: int, function: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """`function(rows)` for floats (n, k), run on `size` rows at a time so that its memory is bounded.

        Its results are floats too, and are joined along their first axis. It may use any other value.
        """
        from onnx import TensorProto, helper, numpy_helper

        outer, self._nodes, self.constants = (self._nodes, self.constants), [], {}
        batch = Value(self, f"batch{next(self._numbers)}")
        results = [result.Identity() for result in function(batch)]
        given, *made = (
            helper.make_tensor_value_info(value.name, TensorProto.FLOAT, None) for value in (batch, *results)
        )
        # ONNX Runtime lays out for its quick convolutions only those weights that are the body's own.
        constants = [numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        body = helper.make_graph(self._nodes, batch.name, [given], made, constants)
        self._nodes, self.constants = outer
        mapped = rows.SplitToSequence(size).SequenceMap(body=body, outputs=len(results))
        return [each.ConcatFromSequence(axis=0) for each in (mapped if len(results) > 1 else [mapped])]

    def if_refined(self, second_stage: Value, first_stage: Value) -> Value:
        """Of two estimates for each candidate (n, k). Here every candidate goes through both stages."""
        return second_stage

    def mix(self, boxes: Value, matrix: np.ndarray) -> Value:
        return boxes @ matrix

    def weighted_means(self, members: Value, weights: Value, values: Value) -> Value:
        """Of coordinates (m, k) with weights (m, k), in each group of `members` (groups, m) of 0 or 1."""
        return members @ (weights * values) / (members @ weights)

    def precise(self, value: Value) -> Value:
        """Marks what is worked out from coordinates, and so must not be worked out in 16 bits."""
        return value

    def serialize(self, outputs: Mapping[str, Value], apart: Collection[str] = ()) -> bytes:
        """The constants named in `apart` are declared, but their values are left out."""
        from onnx import StringStringEntryProto, TensorProto, helper, numpy_helper

        constants = [
            TensorProto(
                name=name,
                dims=array.shape,
                data_type=_element_type(array.dtype),
                data_location=TensorProto.EXTERNAL,
                external_data=[StringStringEntryProto(key="location", value=name)],
            )
            if name in apart
            else numpy_helper.from_array(array, name)
            for name, array in self.constants.items()
        ]
        nodes = [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes + nodes, "hdpm", self._inputs, declared, constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()


class Session:
    """A graph that is ready to run, from any number of threads at once. Each call uses one core."""

    def __init__(self, graph: Graph, outputs: Mapping[str, Value], gpu: str | None = None) -> None:
        """`gpu` is what `gpu_provider` gave."""
        onnxruntime = runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # `base/workers.py` owns the parallelism
        options.log_severity_level = 3
        # The arena stays on: faulting fresh memory in for each operator can triple a large image's time.
        options.enable_mem_pattern = False  # it is planned anew for every size of image
        self._shrinking = onnxruntime.RunOptions()
        self._shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        # Serialising weights would hold the GIL, and so the window, for most of a second.
        large = {name: array for name, array in graph.constants.items() if array.nbytes > _LARGE_CONSTANT}
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in large.values()]
        options.add_external_initializers(list(large), values)
        # The session copies them. But if its GPU fails, it is built again for the CPU from this same memory.
        self._weights = values if gpu else []
        providers = [gpu, "CPUExecutionProvider"] if gpu else ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(graph.serialize(outputs, large), options, providers)
        self._turn = threading.Lock() if gpu else nullcontext()  # not every provider allows two calls at once

    def __call__(self, large: bool = False, /, **inputs: np.ndarray) -> list[np.ndarray]:
        """After a `large` call, the memory that it took is given back."""
        with self._turn:
            return self._session.run(None, inputs, self._shrinking if large else None)


@cache
def gpu_provider() -> str | None:
    """One that is installed and starts. Otherwise the CPU would be left with a graph not made for it."""
    onnxruntime, graph = runtime(), Graph()
    trial = graph.serialize({"y": graph.input("x", np.float32, [1]).Relu()})
    for name in filter(onnxruntime.get_available_providers().__contains__, _GPU_PROVIDERS):
        if name == "CUDAExecutionProvider":
            with redirect_stdout(sys.stderr):  # it prints what it cannot load
                onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are on no search path
        with suppress(RuntimeError):
            if (
                name
                in onnxruntime.InferenceSession(trial, providers=[name], enable_fallback=0).get_providers()
            ):
                return name
    return None


def runtime() -> Any:
    """The module `onnxruntime`."""
    import onnxruntime

    # For what the switch in `hdpm_core/__init__.py` misses: Windows's tracing, and an import before ours.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _element_type(dtype: Any) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
