"""The first two stages of ResNet-18, as part of an ONNX graph. They supply edges and textures.

Every map is rounded to bytes, so that ONNX Runtime convolves in integers on a CPU.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hdpm_core.backbones.quantisation import quantised_columns
from hdpm_core.base.onnx_graph import Value

STRIDE = 8  # pixels across a cell
CELL_WIDTH = 4 * 64 + 128
_SPREADS = 10  # above its mean, by batch normalisation's figures, at which a hidden channel is clipped


class _Range(NamedTuple):
    step: float
    zero: int = 0  # at 0, rounding is also the ReLU

    def rounded(self, x: Value) -> Value:
        zero = np.uint8(self.zero)
        return x.QuantizeLinear(self.step, zero).DequantizeLinear(self.step, zero)


_IMAGE, _STREAM, _BRANCH, _HIDDEN = _Range(1 / 50, 116), _Range(1 / 12), _Range(1 / 8, 128), _Range(1 / 255)


def resnet_cells(tensors: Mapping[str, np.ndarray], image: Value) -> Value:
    """From an ImageNet-normalised image (1, 3, height, width) to cells (1, CELL_WIDTH, rows, columns).

    A cell holds the second stage's channels, and the first stage's at each of its four quarters.
    """

    def folded(name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        """The weights with their outputs last, and the bias."""
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        return tensors[f"{name}.weight"].T * gain, bias

    def conv(x: Value, given: _Range, weights: np.ndarray, bias: np.ndarray, stride: int = 1) -> Value:
        filters, steps = quantised_columns(weights)
        sums = np.rint(bias / (given.step * steps)).astype(np.int32)
        return x.Conv(
            x.graph.constant(filters.T).DequantizeLinear(steps, np.zeros(len(bias), np.int8), axis=0),
            x.graph.constant(sums).DequantizeLinear(given.step * steps, axis=0),
            strides=[stride] * 2,
            pads=[len(weights) // 2] * 4,
        )

    def block(x: Value, name: str, stride: int = 1) -> Value:
        (first, bias), (second, last_bias) = (folded(f"{name}.conv{n}", f"{name}.bn{n}") for n in (1, 2))
        peaks = (
            tensors[f"{name}.bn1.bias"].clip(min=0) + _SPREADS * np.abs(tensors[f"{name}.bn1.weight"]) + 0.01
        )
        hidden = _HIDDEN.rounded(conv(x, _STREAM, first / peaks, bias / peaks, stride))
        branch = _BRANCH.rounded(conv(hidden, _HIDDEN, second * peaks[:, None], last_bias))
        if stride > 1:
            x = _BRANCH.rounded(
                conv(x, _STREAM, *folded(f"{name}.downsample.0", f"{name}.downsample.1"), stride)
            )
        return _STREAM.rounded(x + branch)

    stem = _STREAM.rounded(conv(_IMAGE.rounded(image), _IMAGE, *folded("conv1", "bn1"), 2))
    pooled = _STREAM.rounded(stem.MaxPool(kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    first = block(block(pooled, "layer1.0"), "layer1.1")
    second = block(block(first, "layer2.0", 2), "layer2.1")
    return first.SpaceToDepth(blocksize=2).Concat(second, axis=1)
