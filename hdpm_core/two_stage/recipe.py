"""How much work each kind of fit does: at what input size, on how many views, and for how many steps."""

import math
from dataclasses import dataclass

from hdpm_core.model.settings import Settings


@dataclass(frozen=True)
class Plan:
    # An image is resized until its smaller objects span so many pixels, but to no more than that side. The
    # later pairs give more of the network's time only to objects that need it more.
    pixels_and_sides: tuple[tuple[int, int], ...] = ((38, 476), (32, 1066), (14, 1792))
    # Up to so many tokens in all, the backbone sees each image at so many scales.
    scales: tuple[tuple[int, int], ...] = ((15_000, 4), (40_000, 3), (160_000, 2))
    effort: float = 1.0  # the share of the steps that the data call for
    steps: tuple[int, int] | None = None  # of the proposal network and the refiner, whatever the data
    searched_tokens: float = math.inf  # in which the trees look for their negatives


_STANDARD = Plan()
_QUICK = Plan(scales=(), effort=0.4)
# Someone waits for each update. Three times the steps, or a larger input, saved them next to no actions.
_LIVE = Plan(((38, 476), (20, 672), (9, 1792)), scales=(), steps=(60, 70), searched_tokens=12_000)


def plan_of(settings: Settings) -> Plan:
    return _LIVE if settings.live else _QUICK if settings.preset == "quick" else _STANDARD
