"""Which pretrained networks each kind of detector runs on."""

from collections.abc import Iterable

from hdpm_core.backbones.weights import DINOV2, RESNET18, Weights
from hdpm_core.base.monitor import Monitor
from hdpm_core.model.settings import Settings

TWO_STAGE_WEIGHTS = (DINOV2, RESNET18)
WINDOW_WEIGHTS: dict[str, tuple[Weights, ...]] = {"hog": (), "dinov2": (DINOV2,)}  # by the features' name


def weights_of(settings: Settings) -> tuple[Weights, ...]:
    """What a run of these settings needs. A model has its own `weights`."""
    return TWO_STAGE_WEIGHTS if settings.strategy == "two_stage" else WINDOW_WEIGHTS[settings.features]


def prepare_weights(wanted: Iterable[Weights], monitor: Monitor | None, *, verify: bool = False) -> None:
    """Download what is missing. Training should `verify` them, or take bad weights for bad images."""
    for weights in wanted:
        weights.fetch(monitor)
        if verify:
            weights.read()
