import cv2
import numpy as np
import pytest

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.two_stage.architecture import Architecture


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def maps(rng):
    tokens, cells = Architecture().channels
    shapes = (5, 7, tokens), (10, 14, cells)
    pixels = cv2.resize(rng.integers(0, 256, (10, 14, 3), np.uint8), (98, 70))
    pixels[[0, -1]] = pixels[:, [0, -1]] = 0  # the two samplers differ within a pixel of the border
    return FeatureMaps(*(rng.normal(0, 20, shape).astype(np.int8) for shape in shapes), pixels)
