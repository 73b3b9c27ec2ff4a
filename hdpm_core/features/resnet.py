"""The first two stages of ResNet-18, as part of an ONNX graph. They supply edges and textures."""

from collections.abc import Mapping

import numpy as np

from hdpm_core.base.onnx_graph import Value

STRIDE = 8  # pixels across a cell
CELL_WIDTH = 4 * 64 + 128


def resnet_cells(tensors: Mapping[str, np.ndarray], image: Value) -> Value:
    """From an ImageNet-normalised image (1, 3, height, width) to cells (1, CELL_WIDTH, rows, columns).

    A cell holds the second stage's channels, and the first stage's at each of its four quarters.
    """

    def conv(x: Value, name: str, norm: str, stride: int = 1) -> Value:
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        weights = tensors[f"{name}.weight"] * gain[:, None, None, None]
        return x.Conv(weights, bias, strides=[stride] * 2, pads=[weights.shape[-1] // 2] * 4)

    def block(x: Value, name: str, stride: int = 1) -> Value:
        shortcut = x if stride == 1 else conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        hidden = conv(x, f"{name}.conv1", f"{name}.bn1", stride).Relu()
        return (conv(hidden, f"{name}.conv2", f"{name}.bn2") + shortcut).Relu()

    stem = conv(image, "conv1", "bn1", 2).Relu().MaxPool(kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    first = block(block(stem, "layer1.0"), "layer1.1")
    second = block(block(first, "layer2.0", 2), "layer2.1")
    return first.SpaceToDepth(blocksize=2).Concat(second, axis=1)
