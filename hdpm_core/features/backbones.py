"""What each kind of features needs before it can be computed, by the name that settings and models use."""

from hdpm_core.base.monitor import Monitor
from hdpm_core.features.weights import DINOV2, Weights, missing

_WEIGHTS: dict[str, tuple[Weights, ...]] = {"hog": (), "dinov2": (DINOV2,)}


def weights_of(features: str) -> tuple[Weights, ...]:
    return _WEIGHTS[features]


def is_pretrained(features: str) -> bool:
    """Such features need a network's weights, and are costly enough to cache even in detection."""
    return bool(weights_of(features))


def features_ready(features: str) -> bool:
    """Whether they can be computed with no download."""
    return not missing(weights_of(features))


def prepare_features(features: str, monitor: Monitor | None, *, verify: bool = False) -> None:
    """Download what is missing. Training should `verify` it, or take bad weights for bad images."""
    for weights in weights_of(features):
        weights.fetch(monitor)
        if verify:
            weights.read()
