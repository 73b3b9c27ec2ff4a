"""The pretrained backbone of a sliding-window model: whitened to suit its images."""

import math

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.features.pyramid import Backbone
from hdpm_core.features.scale import PRETRAINED_SCALE
from hdpm_core.features.store import Store
from hdpm_core.features.whitening import PcaWhitening
from hdpm_core.training.state import TrainingData

_SAMPLED_IMAGES = 128
_MIRRORED_IMAGES = 8
_SMALLEST_SIDE = 224  # pixels: a thumbnail alone has too few tokens


def fit_backbone(data: TrainingData, store: Store, monitor: Monitor) -> Backbone:
    """It depends on the images alone, so that other classes and other seeds find their pyramids cached."""
    from hdpm_core.features.dinov2 import Dinov2
    from hdpm_core.features.tokens import tokens_of

    drawn = sorted(data.records, key=lambda record: data.digests[record.name])[:_SAMPLED_IMAGES]

    def describe(numbered: tuple[int, ImageRecord]) -> list[np.ndarray]:
        number, record = numbered
        scale = max(
            PRETRAINED_SCALE.of(record.width, record.height),
            _SMALLEST_SIDE / math.sqrt(record.width * record.height),
        )
        try:
            image = record.read()
        except HdpmError:  # training names a damaged image when it comes to it
            return []
        sides = [image, image[:, ::-1]] if number < _MIRRORED_IMAGES else [image]
        return [tokens_of(side, scale, store) for side in sides]

    maps = [sides for sides in monitor.map(describe, list(enumerate(drawn)), "Studying the images") if sides]
    if not maps:
        raise HdpmError(f"None of the images can be read, such as {drawn[0].path}.")
    plain, twins = [sides[0] for sides in maps], [(sides[0], sides[1]) for sides in maps if len(sides) == 2]
    # On the pool, where BLAS keeps to one thread and so gives the same sums on any machine size.
    (whitening,) = parallel_map(lambda _: PcaWhitening.fit(plain, twins), [None])
    return Dinov2(whitening)
