"""Emulating 16-bit inference on any processor, by rounding an ONNX graph's tensors.

Each operator's inputs and results are rounded, which is harsher than a runtime that fuses operators.
Sums within an operator stay in float32, as they do in most hardware.
"""

import onnx
from onnx import TensorProto, helper

_HEAVY = {"Conv", "Gemm", "MatMul", "Resize"}


def as_bfloat16(model: onnx.ModelProto) -> onnx.ModelProto:
    """As OpenVINO's CPU plugin does it: what reaches an output through no heavy operator stays in float32."""
    needed, tail = {output.name for output in model.graph.output}, set()
    for node in reversed(model.graph.node):
        if node.op_type not in _HEAVY and needed.intersection(node.output):
            tail.add(node.output[0])
            needed.update(node.input)
    return _rounded(model, TensorProto.BFLOAT16, tail)


def as_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """All of it, as runtimes for GPUs and Arm processors may."""
    return _rounded(model, TensorProto.FLOAT16, set())


def _rounded(model: onnx.ModelProto, precision: int, spared: set[str]) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model)
    graph, nodes, rounded = model.graph, [], set()
    values = (*graph.input, *graph.value_info, *graph.output)
    floats = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    floats |= {each.name for each in graph.initializer if each.data_type == TensorProto.FLOAT}

    def rounding(source: str, target: str) -> list[onnx.NodeProto]:
        rounded.add(target)
        return [
            helper.make_node("Cast", [source], [f"{target}/16"], to=precision),
            helper.make_node("Cast", [f"{target}/16"], [target], to=TensorProto.FLOAT),
        ]

    for node in graph.node:
        after = []
        if node.output[0] not in spared:
            for index, name in enumerate(node.input):
                if name in floats and name not in rounded:
                    node.input[index] = f"{name}/rounded"
                    if node.input[index] not in rounded:
                        nodes += rounding(name, node.input[index])
            for index, name in enumerate(node.output):
                if name in floats:
                    node.output[index] = f"{name}/exact"
                    after += rounding(node.output[index], name)
        nodes += [node, *after]
    rewritten = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(rewritten, opset_imports=model.opset_import, ir_version=model.ir_version)
