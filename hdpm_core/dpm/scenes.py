"""What a DPM trains on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hdpm_core.features.pyramid import Pyramid


@dataclass(frozen=True, eq=False)
class Scene:
    """An image. Its negatives are the windows that stay clear of `objects`."""

    pyramid: Callable[[], Pyramid]
    scale: float  # by which the image is resized for its pyramid
    objects: np.ndarray  # (n, 4): every box of the class, also difficult ones and those of other nodes


@dataclass(frozen=True, eq=False)
class Positive:
    sample: int  # its index in the tree's samples
    scene: Scene
    box: np.ndarray  # (4,)
