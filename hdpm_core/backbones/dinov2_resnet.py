"""The default backbone: DINOv2-small gives the tokens, and the first two stages of ResNet-18 the cells."""

from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones import resnet, vit
from hdpm_core.backbones.backbone import Backbone, imagenet_normalised
from hdpm_core.backbones.quantisation import Floats
from hdpm_core.backbones.weights import DINOV2, RESNET18
from hdpm_core.base.onnx_graph import Value


@dataclass(frozen=True)
class Dinov2Resnet(Backbone):
    name = "dinov2"
    weights = (DINOV2, RESNET18)
    strides = (vit.PATCH, vit.PATCH // 2)
    semantic_channels = vit.TOKEN_WIDTH

    layers: tuple[int, ...] = (5, 8, 10, 12)  # the last alone has lost what tells look-alike classes apart
    windows: vit.Windows = vit.Windows(beyond=1300)
    byte_steps: tuple[float, float] = (1 / 16, 1 / 8)  # of both maps; they clip about one value in 10,000

    @property
    def channels(self) -> tuple[int, int]:
        return len(self.layers) * vit.TOKEN_WIDTH, resnet.CELL_WIDTH

    def graph(self, pixels: Value, arithmetic: Floats) -> tuple[Value, Value]:
        planes = imagenet_normalised(pixels)
        normalised = planes.Squeeze([0]).Transpose(perm=[1, 2, 0])
        tokens = vit.vit_tokens(DINOV2.tensors(), normalised, self.layers, arithmetic, self.windows)
        # Enlarged a little, so that exactly two of ResNet's cells span a token.
        sides = (pixels.length(axis) / self.strides[1] * resnet.STRIDE for axis in (0, 1))
        enlarged = planes.Resize(None, None, pixels.graph.shape(1, 3, *sides), mode="linear")
        cells = resnet.resnet_cells(RESNET18.tensors(), enlarged).Squeeze([0]).Transpose(perm=[1, 2, 0])
        token_step, cell_step = self.byte_steps
        return tokens.QuantizeLinear(token_step, np.int8(0)), cells.QuantizeLinear(cell_step, np.int8(0))
