"""The fast backbone: MobileNetV3-Large, built from timm's safetensors file.

Strides 16 and 32 give the tokens, and strides 4 and 8 the cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.backbone import Backbone, imagenet_normalised
from hdpm_core.backbones.quantisation import Floats
from hdpm_core.backbones.weights import MOBILENET
from hdpm_core.base.onnx_graph import Value

# For each stage: its blocks, the stride of the first, and their activation.
_STAGES = (
    (1, 1, "Relu"),
    (2, 2, "Relu"),
    (3, 2, "Relu"),
    (4, 2, "HardSwish"),
    (2, 1, "HardSwish"),
    (3, 2, "HardSwish"),
)


class _Map(NamedTuple):
    planes: Value  # (1, channels, rows, columns)
    # Of each channel, as batch normalisation leads one to expect. They set the range of its bytes.
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class MobileNet(Backbone):
    name = "mobilenet"
    weights = (MOBILENET,)
    strides = (16, 8)

    bytes_per_spread: float = 20.0

    @property
    def channels(self) -> tuple[int, int]:
        return 80 + 112 + 160 + 960, 4 * 24 + 40

    def graph(self, pixels: Value, arithmetic: Floats) -> tuple[Value, Value]:
        """It is all in floats: depthwise convolutions lose too much in bytes."""
        image = imagenet_normalised(pixels)
        _, stride4, stride8, early16, late16, stride32, last = (
            (planes - mean[:, None, None]) * (self.bytes_per_spread / np.sqrt(variance + 1e-4))[:, None, None]
            for planes, mean, variance in stages(MOBILENET.tensors(), image)
        )
        coarse = stride32.Concat(last, axis=1).Resize(None, [1.0, 1.0, 2.0, 2.0], mode="linear")
        tokens = early16.Concat(late16, coarse.Slice([0, 0], late16.Shape(start=2), [2, 3]), axis=1)
        cells = stride4.SpaceToDepth(blocksize=2).Concat(stride8, axis=1)
        tokens, cells = (planes.Squeeze([0]).Transpose(perm=[1, 2, 0]) for planes in (tokens, cells))
        return tokens.QuantizeLinear(1.0, np.int8(0)), cells.QuantizeLinear(1.0, np.int8(0))


def stages(tensors: Mapping[str, np.ndarray], image: Value) -> list[_Map]:
    """What each stage makes of an ImageNet-normalised image (1, 3, height, width)."""

    def conv(x: Value, name: str, norm: str, activation: str | None = None, stride: int = 1) -> _Map:
        filters, scale, shift = (tensors[key] for key in (f"{name}.weight", f"{norm}.weight", f"{norm}.bias"))
        gain = scale / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        x = x.Conv(
            filters * gain[:, None, None, None],
            shift - gain * tensors[f"{norm}.running_mean"],
            group=len(filters) if filters.shape[1] == 1 else 1,
            strides=[stride] * 2,
            pads=[filters.shape[2] // 2] * 4,
        )
        return (
            _Map(x.graph.node(activation, x), shift.clip(min=0), scale**2)
            if activation
            else _Map(x, shift, scale**2)
        )

    def squeeze_and_excite(x: Value, name: str) -> Value:
        reduce, expand = (
            (tensors[f"{name}.conv_{step}.weight"], tensors[f"{name}.conv_{step}.bias"])
            for step in ("reduce", "expand")
        )
        return x * x.GlobalAveragePool().Conv(*reduce).Relu().Conv(*expand).HardSigmoid(alpha=1 / 6)

    def block(given: _Map, name: str, activation: str, stride: int) -> _Map:
        if f"{name}.conv_pwl.weight" in tensors:  # an inverted residual
            x = conv(given.planes, f"{name}.conv_pw", f"{name}.bn1", activation).planes
            x = conv(x, f"{name}.conv_dw", f"{name}.bn2", activation, stride).planes
            if f"{name}.se.conv_reduce.weight" in tensors:
                x = squeeze_and_excite(x, f"{name}.se")
            made = conv(x, f"{name}.conv_pwl", f"{name}.bn3")
        else:
            x = conv(given.planes, f"{name}.conv_dw", f"{name}.bn1", activation, stride).planes
            made = conv(x, f"{name}.conv_pw", f"{name}.bn2")
        if stride > 1 or len(made.mean) != len(given.mean):
            return made
        return _Map(made.planes + given.planes, made.mean + given.mean, made.variance + given.variance)

    current, results = conv(image, "conv_stem", "bn1", "HardSwish", 2), []
    for stage, (count, stride, activation) in enumerate(_STAGES):
        for number in range(count):
            current = block(current, f"blocks.{stage}.{number}", activation, 1 if number else stride)
        results.append(current)
    return [*results, conv(current.planes, "blocks.6.0.conv", "blocks.6.0.bn1", "HardSwish")]
