"""What a box looks like to DINOv2's last layer, which tells kinds of object apart without any training."""

import math
from dataclasses import dataclass

import numpy as np

from hdpm_core.backbones.dinov2_resnet import Dinov2Resnet
from hdpm_core.backbones.store import Store
from hdpm_core.model.model import Model
from hdpm_core.ops.descriptors import at_trained_scale, box_descriptors

BACKBONE, _MOST_ENLARGED = Dinov2Resnet(), 4
_OBJECT_PIXELS, _SIDES = 32, (336, 900)  # without a model's scale: an object's side, and the image's


@dataclass(frozen=True)
class Looks:
    store: Store
    side: float  # to which an image is resized
    trained_side: float

    @staticmethod
    def at_scale_of(model: Model | None, share: float, store: Store) -> "Looks":
        """A model on DINOv2 has cached these very features. Without a scale, objects span that `share`."""
        side = (model and model.input_side) or float(np.clip(_OBJECT_PIXELS / share, *_SIDES))
        return Looks(store, side, model.trained_side if model else 0)

    def tokens(self, pixels: np.ndarray) -> np.ndarray:
        scale = min(self.side / math.sqrt(math.prod(pixels.shape[:2])), _MOST_ENLARGED)
        tokens = BACKBONE.feature_maps(BACKBONE.resize(pixels, scale), self.store).tokens
        return tokens[..., -BACKBONE.semantic_channels :].astype(np.float32)

    def of(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Unit vectors for boxes (n, 4) in pixels."""

        def describe(pixels: np.ndarray, own: np.ndarray) -> np.ndarray:
            tokens = self.tokens(pixels)
            return box_descriptors(
                tokens, own * np.tile(np.divide(tokens.shape[1::-1], pixels.shape[1::-1]), 2)
            )

        if not len(boxes):
            return np.zeros((0, BACKBONE.semantic_channels), np.float32)
        return at_trained_scale(describe, image, boxes, self.trained_side, self.side / BACKBONE.strides[0])
