"""A MobileNet that has learnt from one dataset, with the box head that reads its maps.

A neck of linear layers gives the maps, in the units of a `Projection`'s bytes. It starts as the frozen
MobileNet's projections, so tuning goes on from the box head that was trained on those. Beside another
backbone it starts at zero, and its maps are added to that one's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hdpm_core.backbones.backbone import imagenet_normalised, pixels_input
from hdpm_core.backbones.mobilenet import (
    BODY,
    STEM,
    TAPS,
    Layer,
    MobileNet,
    Tap,
    convolution_graph,
    doubled,
    layers_graph,
    pretrained,
)
from hdpm_core.base.onnx_graph import Graph, Session, Value
from hdpm_core.ops.roi_align import roi_align, roi_align_backward
from hdpm_core.two_stage.networks.blocks import Backward, Parameters, rows_of
from hdpm_core.two_stage.networks.box_head import BoxHead
from hdpm_core.two_stage.networks.depthwise import convolve, convolve_backward, rectify, rectify_backward
from hdpm_core.two_stage.projection import Projection

LAST = TAPS[0][-1]
# Is told each layer's input, and its output before any ReLU.
Observer = Callable[[Layer, np.ndarray, np.ndarray], None]


@dataclass(frozen=True, eq=False)
class TunedNetwork:
    parameters: Parameters  # `NAME.weights` and `NAME.bias` of each layer of the BODY and the neck
    head: BoxHead

    @staticmethod
    def new(projections: Sequence[Projection], head: BoxHead) -> "TunedNetwork":
        """It gives the maps that the `projections` give of the head's frozen backbone."""
        parameters, backbone = pretrained(BODY), head.architecture.backbone
        for index, (taps, projection) in enumerate(zip(TAPS, projections, strict=True)):
            ends = np.cumsum([tap.channels for tap in taps])
            weights, bias = np.zeros((ends[-1], len(projection.steps))), np.zeros(len(projection.steps))
            if isinstance(backbone, MobileNet):
                means, gains = backbone.byte_scales()[index]
                weights = gains[:, None] * projection.basis
                bias = projection.offset - means @ weights
            for tap, rows in zip(taps, np.split(weights, ends[:-1]), strict=True):
                parameters[f"{_neck(tap)}.weights"] = rows.astype(np.float32)
                parameters[f"{_neck(tap)}.bias"] = (bias / len(taps)).astype(np.float32)
        return TunedNetwork(parameters, head)

    @property
    def stands_alone(self) -> bool:
        """Whether it takes the frozen backbone's place."""
        return isinstance(self.head.architecture.backbone, MobileNet)

    def draw_towards(self, start: "TunedNetwork", share: float) -> None:
        """The head and the neck, in place. Against a neck of zeros, that scales down what the body adds."""
        self.head.draw_towards(start.head, share)
        for name, array in self.parameters.items():
            if name.startswith("neck."):
                array += share * (start.parameters[name] - array)

    def graph(self, pixels: Value, frozen: Sequence[Value]) -> tuple[Value, Value, Value]:
        """Tokens, cells and the LAST map, as floats. `frozen` are the projected maps, or none."""
        planes, stride = imagenet_normalised(pixels), self.head.architecture.backbone.strides[0]
        if stride != MobileNet.strides[0]:
            sides = (pixels.length(axis) / stride * MobileNet.strides[0] for axis in (0, 1))
            planes = planes.Resize(None, None, pixels.graph.shape(1, 3, *sides), mode="linear")
        outputs = layers_graph(pretrained(STEM) | self.parameters, planes, STEM + BODY)
        maps = []
        for taps in TAPS:
            total, *parts = (
                convolution_graph(self.parameters, outputs[t.block], self._neck_layer(t)) for t in taps
            )
            for tap, part in zip(taps[1:], parts, strict=True):
                total += doubled(part, total) if tap.zoom > 1 else part
            maps.append(total)
        tokens, cells, last = (e.Squeeze([0]).Transpose(perm=[1, 2, 0]) for e in (*maps, outputs[LAST.block]))
        return (tokens + frozen[0], cells + frozen[1], last) if frozen else (tokens, cells, last)

    def forward(
        self, pixels: np.ndarray, observer: Observer | None = None
    ) -> tuple[list[np.ndarray], Callable[[Sequence[np.ndarray]], Parameters]]:
        """Both maps of a square canvas, as batches of one, and a function from their gradients to its own."""
        (x,) = _stem()(pixels=pixels)
        outputs, backwards = {STEM[-1].name: x}, {}
        for block in BODY:
            given = x
            for layer in block.layers:
                x, backwards[layer.name] = _convolution(self.parameters, layer, x, observer)
            x = outputs[block.name] = x + given if block.residual else x
        maps, side = [], x.shape[1]
        whole = np.array([[0, 0, side, side]], np.float32)
        for taps in TAPS:
            parts = []
            for tap in taps:
                layer = self._neck_layer(tap)
                x, backwards[layer.name] = _convolution(self.parameters, layer, outputs[tap.block], observer)
                ones = np.ones(x.shape[-1], np.float32)
                parts.append(roi_align(x[0], whole, 2 * side, ones) if tap.zoom > 1 else x)
            maps.append(sum(parts[1:], parts[0]))

        def backward(at_maps: Sequence[np.ndarray]) -> Parameters:
            gradients: Parameters = {}
            at_taps = {
                tap.block: backwards[_neck(tap)](
                    roi_align_backward(at_map, whole, side, side)[None] if tap.zoom > 1 else at_map, gradients
                )
                for taps, at_map in zip(TAPS, at_maps, strict=True)
                for tap in taps
            }
            at_x = np.zeros(1, np.float32)
            for block in reversed(BODY):
                at_out = at_x = at_x + at_taps[block.name] if block.name in at_taps else at_x
                for layer in reversed(block.layers):
                    at_x = backwards[layer.name](at_x, gradients)
                if block.residual:
                    at_x += at_out
            return gradients

        return maps, backward

    def _neck_layer(self, tap: Tap) -> Layer:
        side, outputs = 2 if tap.zoom < 1 else 1, len(self.parameters[f"{_neck(tap)}.bias"])
        return Layer(_neck(tap), outputs, side, side, relu=False, phase=side - 1)


def parameter_shapes(channels: Sequence[int]) -> dict[str, tuple[int, ...]]:
    """For maps of so many channels."""
    weights: dict[str, tuple[int, ...]] = {
        _neck(tap): (tap.channels, width) for taps, width in zip(TAPS, channels, strict=True) for tap in taps
    }
    inputs = STEM[-1].layers[-1].outputs or 0
    for layer in (layer for block in BODY for layer in block.layers):
        weights[layer.name] = layer.shape(inputs)
        inputs = weights[layer.name][-1]
    biases = {f"{name}.bias": shape[-1:] for name, shape in weights.items()}
    return {f"{name}.weights": shape for name, shape in weights.items()} | biases


def _neck(tap: Tap) -> str:
    return f"neck.{tap.block}"


@cache
def _stem() -> Session:
    """It stays frozen: its edges and colours suit any dataset, and its large maps would cost the most."""
    graph = Graph()
    planes = layers_graph(pretrained(STEM), imagenet_normalised(pixels_input(graph)), STEM)[STEM[-1].name]
    return Session(graph, {"stem": planes.Transpose(perm=[0, 2, 3, 1])})


def _convolution(
    parameters: Parameters, layer: Layer, x: np.ndarray, observer: Observer | None
) -> tuple[np.ndarray, Backward]:
    """Its backward pass may overwrite the gradient that it is given."""
    weights, bias = parameters[f"{layer.name}.weights"], parameters[f"{layer.name}.bias"]
    geometry = 1, layer.stride, layer.pads[0]
    if layer.outputs is None:
        out = convolve(x, weights, *geometry)
    else:
        x = _patches(x, layer) if layer.size > 1 else x
        out = (rows_of(x) @ weights).reshape(*x.shape[:3], -1)
    if observer:
        observer(layer, x, out)
    if layer.relu:
        rectify(rows_of(out), bias)
    else:
        out += bias

    def backward(at_out: np.ndarray, gradients: Parameters) -> np.ndarray:
        at_rows = rows_of(at_out)
        at_bias = rectify_backward(rows_of(out), at_rows) if layer.relu else at_rows.sum(axis=0)
        if layer.outputs is None:
            at_x, at_weights = convolve_backward(x, weights, at_out, *geometry)
        else:
            at_weights = rows_of(x).T @ at_rows
            # Only the stem is read in patches, and it takes no gradient.
            at_x = (at_rows @ weights.T).reshape(x.shape) if layer.size == 1 else np.zeros(0, np.float32)
        gradients[f"{layer.name}.weights"], gradients[f"{layer.name}.bias"] = at_weights, at_bias
        return at_x

    return out, backward


def _patches(x: np.ndarray, layer: Layer) -> np.ndarray:
    """Each place's window of inputs as its channels, in the order of a `Layer`'s weights."""
    padded = np.pad(x, [(0, 0), layer.pads, layer.pads, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (layer.size, layer.size), axis=(1, 2))
    strided = np.moveaxis(windows[:, :: layer.stride, :: layer.stride], 3, 5)
    return strided.reshape(*strided.shape[:3], -1)
