"""Whether one detector is really better than another: a paired bootstrap over images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hdpm_core.metrics.average_precision import Matches

RESAMPLES = 1000
CONFIDENCE = 0.95
_VALUES_AT_ONCE = 2**18
_FEWEST_IMAGES = 5  # resampling fewer gives an interval that is far too narrow


@dataclass(frozen=True)
class Gain:
    """A difference in all-point AP or in recall, in points, with its interval."""

    points: float
    low: float = -100  # all is possible, where there are too few images to resample
    high: float = 100

    @property
    def has_interval(self) -> bool:
        return (self.low, self.high) != (Gain.low, Gain.high)

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0

    @property
    def interval(self) -> str:
        return f"{self.low:+.1f} to {self.high:+.1f}".replace("-", "−") if self.has_interval else "unknown"

    @property
    def verdict(self) -> str:
        """The gain in a few words."""
        judgement = f"a clear {'gain' if self.low > 0 else 'loss'}" if self.is_clear else "maybe chance"
        return f"{self} AP, {judgement} (95% interval {self.interval})"

    def __str__(self) -> str:
        return f"{self.points:+.1f}".replace("-", "−")


def paired_gain(
    pairs: Sequence[tuple[Matches, Matches]], *, resamples: int = RESAMPLES, seed: int = 0
) -> Gain:
    """The mean gain over classes, from one (baseline, candidate) for each. All are on the same images.

    The interval covers the luck of the choice of images, not that of training.
    """
    positives = np.array([baseline.positives for baseline, _ in pairs])
    if not np.array_equal(positives, [candidate.positives for _, candidate in pairs]):
        raise ValueError("paired detectors must be measured on the same images and boxes")
    if not positives.any(axis=1).all():
        raise ValueError("every class needs a box to find")
    points = float(np.mean([new.curve.ap - old.curve.ap for old, new in pairs]))
    if np.count_nonzero(positives.any(axis=0)) < _FEWEST_IMAGES:
        return Gain(points)
    draws = _draws(positives.shape[1], resamples, seed)
    aps = np.array([[resampled_aps(o.images, o.hits, o.positives, draws) for o in pair] for pair in pairs])
    gains = aps[:, 1] - aps[:, 0]
    # A draw without a class's objects says nothing about that class.
    classes_shown = (positives @ draws.T > 0).sum(axis=0)
    means = gains.sum(axis=0)[classes_shown > 0] / classes_shown[classes_shown > 0]
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Gain(points, float(low), float(high))


def paired_recall_gain(baseline: np.ndarray, candidate: np.ndarray, boxes: np.ndarray) -> Gain:
    """From the number that each finds of each image's `boxes`."""
    points = float(100 * (candidate - baseline).sum() / boxes.sum())
    if np.count_nonzero(boxes) < _FEWEST_IMAGES:
        return Gain(points)
    draws = _draws(len(boxes), RESAMPLES, 0)
    draws = draws[draws @ boxes > 0]
    gains = 100 * (draws @ (candidate - baseline)) / (draws @ boxes)
    return Gain(points, *np.quantile(gains, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist())


def ap_margin(matches: Matches) -> float:
    """Half the width of the 95% interval of one detector's AP, in points."""
    draws = _draws(len(matches.positives), RESAMPLES, 0)
    aps = resampled_aps(matches.images, matches.hits, matches.positives, draws[draws @ matches.positives > 0])
    low, high = np.quantile(aps, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(high - low) / 2


@lru_cache(maxsize=1)  # each class and node asks for the same
def _draws(images: int, resamples: int, seed: int) -> np.ndarray:
    """How many times (resamples, images) each image is drawn."""
    random = np.random.default_rng(seed)
    return np.array(
        [np.bincount(random.integers(images, size=images), minlength=images) for _ in range(resamples)]
    )


def resampled_aps(
    images: np.ndarray, hits: np.ndarray, positives: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """All-point AP (r,) when each image counts as many times as a row of `draws` (r, images) says.

    `images` and `hits` (m,) are of the detections, best first. `positives` counts each image's boxes.
    """
    ranks = np.flatnonzero(hits)
    images = images[: ranks.max(initial=-1) + 1]  # what follows the last hit cannot change AP
    areas = []
    for counts in np.array_split(draws, 1 + len(draws) * len(images) // _VALUES_AT_ONCE):
        weights = counts[:, images]
        found = weights[:, ranks]
        precision = found.cumsum(axis=1) / weights.cumsum(axis=1)[:, ranks].clip(min=1)
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        areas.append((best_from_here * found).sum(axis=1, dtype=float))
    return 100 * np.concatenate(areas) / (draws @ positives).clip(min=1)
