"""What each kind of features needs before it can be computed, by the name that settings and models use."""

from hdpm_core.base.monitor import Monitor
from hdpm_core.features.weights import fetch_weights, read_weights, weights_ready


def is_pretrained(features: str) -> bool:
    """Such features need a network's weights, and are costly enough to cache even in detection."""
    return features != "hog"


def features_ready(features: str) -> bool:
    """Whether they can be computed with no download."""
    return not is_pretrained(features) or weights_ready()


def prepare_features(features: str, monitor: Monitor | None, *, verify: bool = False) -> None:
    """Download what is missing. Training should `verify` it, or take bad weights for bad images."""
    if is_pretrained(features):
        fetch_weights(monitor)
        if verify:
            read_weights()
