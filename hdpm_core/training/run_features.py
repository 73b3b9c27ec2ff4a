"""The features of a run. Pretrained ones are projected to suit its images, alike for all its classes."""

import math
from collections.abc import Sequence

import numpy as np

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import Settings
from hdpm_core.base.workers import parallel_map
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.scale import PRETRAINED_SCALE
from hdpm_core.features.store import Store
from hdpm_core.features.weights import fetch_weights, read_weights
from hdpm_core.features.whitening import PcaWhitening
from hdpm_core.io.run_folder import is_run, read_projection
from hdpm_core.training.checkpoints import Recorder

_SAMPLED_IMAGES = 128
_MIRRORED_IMAGES = 8
_SMALLEST_SIDE = 224  # pixels: a thumbnail alone has too few tokens


def require_weights(monitor: Monitor) -> None:
    """Fetch and check them before any image is read, or bad weights would be taken for bad images."""
    fetch_weights(monitor)
    read_weights()


def settle_projection(
    records: Sequence[ImageRecord],
    contents: dict[str, str],
    settings: Settings,
    recorder: Recorder,
    monitor: Monitor,
) -> None:
    """Give the run its projection, if it needs one. Filters mean nothing under another, so a run keeps its
    own when it resumes, and takes its parent's."""
    if settings.features == "hog":
        return
    require_weights(monitor)
    if recorder.projection is None:
        parent = recorder.header.parent
        inherited = read_projection(parent) if parent and is_run(parent) else None
        recorder.keep_projection(inherited or fit_projection(records, contents, monitor))


def fit_projection(
    records: Sequence[ImageRecord], contents: dict[str, str], monitor: Monitor
) -> PcaWhitening:
    """It depends on the images alone, so that other classes and other seeds find their pyramids cached."""
    from hdpm_core.features.tokens import tokens_of

    store = Store(cache_limit())
    drawn = sorted(records, key=lambda record: contents[record.name])[:_SAMPLED_IMAGES]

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
    (projection,) = parallel_map(lambda _: PcaWhitening.fit(plain, twins), [None])
    return projection
