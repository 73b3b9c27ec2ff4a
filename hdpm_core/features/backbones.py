"""The kinds of feature, by the names that settings and model files use."""

from functools import lru_cache

from hdpm_core.features.pyramid import Backbone
from hdpm_core.features.whitening import PcaWhitening

_HOG_CHANNELS = 32


def channel_count(projection: PcaWhitening | None) -> int:
    """Known without loading an extractor, so that files can be checked quickly."""
    return projection.channels if projection else _HOG_CHANNELS


@lru_cache(maxsize=4)
def backbone_for(projection: PcaWhitening | None) -> Backbone:
    """Pretrained features come with a projection, and HOG has none. Both load Numba, which is slow."""
    if projection is None:
        from hdpm_core.features.hog import Hog

        return Hog()
    from hdpm_core.features.dinov2 import Dinov2

    return Dinov2(projection)
