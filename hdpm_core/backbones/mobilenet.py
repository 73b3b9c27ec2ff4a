"""The fast backbone: MobileNetV4-Conv-Small, built from timm's safetensors file.

Strides 16 and 32 give the tokens, and strides 4 and 8 the cells. It has only convolutions and ReLU, so
`two_stage/tuning` can train it, and every runtime runs it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.backbone import Backbone, imagenet_normalised
from hdpm_core.backbones.quantisation import Floats
from hdpm_core.backbones.weights import MOBILENET
from hdpm_core.base.onnx_graph import Value


class Layer(NamedTuple):
    """A convolution, with its batch normalisation folded in."""

    name: str
    outputs: int | None  # channels, or None if it is depthwise
    size: int = 1
    stride: int = 1
    relu: bool = True
    # With a stride of 2, each output is centred on the first of its two inputs, or on the second. Taking
    # turns keeps every map centred on its pixels, which mirroring the maps relies on.
    phase: int = 0

    @property
    def pads(self) -> tuple[int, int]:
        """Before and after."""
        before = self.size // 2 - self.phase
        return before, self.size - 1 - before

    def shape(self, inputs: int) -> tuple[int, ...]:
        """Of its weights, for so many channels."""
        return (self.size**2 * inputs, self.outputs) if self.outputs else (self.size, self.size, inputs)


class Block(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    residual: bool = False


def _plain(name: str, outputs: int, size: int = 1, stride: int = 1, phase: int = 0) -> Block:
    return Block(name, (Layer(name, outputs, size, stride, phase=phase),))


def _bottleneck(
    name: str, widths: tuple[int, int], sizes: tuple[int, int], stride: int = 1, phase: int = 0
) -> Block:
    """A universal inverted bottleneck. Either of its depthwise convolutions may have size 0."""
    layers = (
        Layer(f"{name}.dw_start", None, sizes[0], relu=False),
        Layer(f"{name}.pw_exp", widths[0]),
        Layer(f"{name}.dw_mid", None, sizes[1], stride, phase=phase),
        Layer(f"{name}.pw_proj", widths[1], relu=False),
    )
    return Block(name, tuple(layer for layer in layers if layer.size), residual=stride == 1)


STEM = (_plain("stem", 32, 3, 2), _plain("0.0", 32, 3, 2), _plain("0.1", 32))  # down to stride 4
BODY = (
    _plain("1.0", 96, 3, 2, phase=1),
    _plain("1.1", 64),
    _bottleneck("2.0", (192, 96), (5, 5), 2),
    *(_bottleneck(f"2.{number}", (192, 96), (0, 3)) for number in range(1, 5)),
    _bottleneck("2.5", (384, 96), (3, 0)),
    _bottleneck("3.0", (576, 128), (3, 3), 2, phase=1),
    _bottleneck("3.1", (512, 128), (5, 5)),
    _bottleneck("3.2", (512, 128), (0, 5)),
    _bottleneck("3.3", (384, 128), (0, 5)),
    _bottleneck("3.4", (512, 128), (0, 3)),
    _bottleneck("3.5", (512, 128), (0, 3)),
)


class Tap(NamedTuple):
    """A block whose output is part of a map."""

    block: str
    channels: int  # in the map
    zoom: float = 1  # that brings it to the map's stride. At 0.5, four places stack their channels


TAPS = (Tap("2.4", 96), Tap("2.5", 96), Tap("3.5", 128, 2)), (Tap("0.1", 4 * 32, 0.5), Tap("1.1", 64))


@dataclass(frozen=True)
class MobileNet(Backbone):
    name = "mobilenet"
    weights = (MOBILENET,)
    strides = (16, 8)

    bytes_per_spread: float = 20.0

    @property
    def channels(self) -> tuple[int, int]:
        tokens, cells = (sum(tap.channels for tap in taps) for taps in TAPS)
        return tokens, cells

    def resize(self, image: np.ndarray, scale: float) -> np.ndarray:
        """Halving averages areas too, and OpenCV's INTER_AREA can take longer than this whole network."""
        import cv2

        size = self.strides[0] * np.array(self.token_grid(image.shape[1], image.shape[0], scale))
        while ((sides := np.array(image.shape[1::-1])) > 2 * size).any():
            image = cv2.resize(image, np.where(sides > 2 * size, (sides + 1) // 2, sides).tolist())
        return cv2.resize(image, size.tolist())

    def resized_graph(self, image: Value, size: Value, most_shrunk: float) -> Value:
        """The last step comes as early as it can, so that those left over only copy a small image."""
        planes = image.Transpose(perm=[2, 0, 1]).Unsqueeze([0]).cast(np.float32)
        wanted = size.cast(np.int64).Gather([1, 0])
        for halvings in reversed(range(max(math.ceil(math.log2(most_shrunk)), 1))):
            sides = planes.Shape(start=2)
            halved = sides.Greater(2 * wanted).Where((sides + 1) / 2, sides)
            sides = (sides - halved).ReduceMax().Greater(0).Where(halved, wanted) if halvings else wanted
            planes = planes.Resize(
                None, None, image.graph.node("Concat", [1, 3], sides, axis=0), mode="linear"
            )
        return planes.Squeeze([0]).Transpose(perm=[1, 2, 0])

    def graph(self, pixels: Value, arithmetic: Floats) -> tuple[Value, Value]:
        """It is all in floats: depthwise convolutions lose too much in bytes."""
        outputs = layers_graph(pretrained(), imagenet_normalised(pixels), STEM + BODY)
        maps = []
        for taps, (means, gains) in zip(TAPS, self.byte_scales(), strict=True):
            parts = [
                outputs[tap.block].SpaceToDepth(blocksize=2) if tap.zoom < 1 else outputs[tap.block]
                for tap in taps
            ]
            parts = [
                doubled(part, parts[0]) if tap.zoom > 1 else part
                for tap, part in zip(taps, parts, strict=True)
            ]
            joined = pixels.graph.node("Concat", *parts, axis=1).Squeeze([0]).Transpose(perm=[1, 2, 0])
            maps.append(((joined - means) * gains).QuantizeLinear(1.0, np.int8(0)))
        return maps[0], maps[1]

    def byte_scales(self) -> list[np.ndarray]:
        """For each map, (2, channels): a mean and a gain, as batch normalisation leads one to expect."""
        tensors, moments, moment = MOBILENET.tensors(), {}, np.zeros(0)
        for block in STEM + BODY:
            last = block.layers[-1]
            scale, shift = (tensors[f"{_keys(last)[1]}.{part}"] for part in ("weight", "bias"))
            own = np.array([shift.clip(min=0) if last.relu else shift, scale**2])
            moment = moments[block.name] = own + moment if block.residual else own
        scales = (
            np.hstack([np.tile(moments[tap.block], 4 if tap.zoom < 1 else 1) for tap in taps])
            for taps in TAPS
        )
        return [
            np.array([mean, self.bytes_per_spread / np.sqrt(variance + 1e-4)]) for mean, variance in scales
        ]


def pretrained(blocks: Sequence[Block] = STEM + BODY) -> dict[str, np.ndarray]:
    """`NAME.weights` and `NAME.bias` of each layer."""
    tensors, parameters = MOBILENET.tensors(), {}
    for layer in (layer for block in blocks for layer in block.layers):
        conv, norm = _keys(layer)
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        filters = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0) * gain
        filters[np.abs(filters) < 1e-10] = 0  # dead channels hold denormals, which are very slow
        shape = layer.shape(filters.shape[2] if layer.outputs else len(gain))
        parameters[f"{layer.name}.weights"] = np.ascontiguousarray(filters.reshape(shape))
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        parameters[f"{layer.name}.bias"] = np.where(np.abs(bias) < 1e-10, 0, bias)
    return parameters


def layers_graph(parameters: Mapping[str, np.ndarray], x: Value, blocks: Sequence[Block]) -> dict[str, Value]:
    """By name, what each block makes of planes (1, channels, rows, columns)."""
    outputs = {}
    for block in blocks:
        given = x
        for layer in block.layers:
            x = convolution_graph(parameters, x, layer)
        x = outputs[block.name] = x + given if block.residual else x
    return outputs


def convolution_graph(parameters: Mapping[str, np.ndarray], x: Value, layer: Layer) -> Value:
    weights = parameters[f"{layer.name}.weights"]
    x = x.Conv(
        weights.reshape(layer.size, layer.size, -1, weights.shape[-1]).transpose(3, 2, 0, 1),
        parameters[f"{layer.name}.bias"],
        group=1 if layer.outputs else weights.shape[2],
        strides=[layer.stride] * 2,
        pads=np.repeat(layer.pads, 2).tolist(),
    )
    return x.Relu() if layer.relu else x


def doubled(planes: Value, like: Value) -> Value:
    """Enlarged to the rows and columns of `like`, which may be odd."""
    return planes.Resize(None, [1.0, 1.0, 2.0, 2.0], mode="linear").Slice([0, 0], like.Shape(start=2), [2, 3])


def _keys(layer: Layer) -> tuple[str, str]:
    """Of its convolution and its normalisation, in timm's file."""
    if layer.name == "stem":
        return "conv_stem", "bn1"
    return f"blocks.{layer.name}.conv", f"blocks.{layer.name}.{'bn' if '_' in layer.name else 'bn1'}"
