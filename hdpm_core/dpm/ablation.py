"""Sample sharing and outlier ablation: which samples each component trains on, and the record of that."""

import math

import numpy as np

from hdpm_core.dpm.fates import FATE_RECORD, Fate, Stage

_FEWEST_KEPT = 12  # a share of a small group would be too few to learn from
_FEWEST_OWN = 4  # a component that fewer samples choose borrows some, or it would die out


def choose_shared(scores: np.ndarray, owners: np.ndarray, share: float) -> np.ndarray:
    """A mask like `scores` (samples, components): each keeps its best, whichever component they belong to."""
    chosen = np.zeros(scores.shape, bool)
    for component in range(scores.shape[1]):
        chosen[_best(scores[:, component], _quota(int((owners == component).sum()), share)), component] = True
    return chosen


def choose_own(scores: np.ndarray, owners: np.ndarray, share: float) -> np.ndarray:
    """A mask like `scores`: each component keeps the best of its own samples. An owner of -1 is nobody."""
    chosen = np.zeros(scores.shape, bool)
    for component in range(scores.shape[1]):
        own = owners == component
        chosen[
            _best(np.where(own, scores[:, component], -np.inf), _quota(int(own.sum()), share)), component
        ] = True
        if own.sum() < _FEWEST_OWN:
            chosen[_best(scores[:, component], _FEWEST_OWN), component] = True
    return chosen


def _quota(count: int, share: float) -> int:
    return max(math.ceil(share * count), min(count, _FEWEST_KEPT))


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    best = np.argsort(-scores, kind="stable")[:count]
    return best[np.isfinite(scores[best])]


class FateLog:
    def __init__(self, samples: list[int]) -> None:
        self._samples = np.array(samples)
        self._rounds: list[np.ndarray] = []

    def record(self, stage: Stage, scores: np.ndarray, owners: np.ndarray, chosen: np.ndarray) -> None:
        """Log one round: a row for each sample with its own component, and with each that borrowed it."""
        own = owners[:, None] == np.arange(scores.shape[1])
        samples, components = np.nonzero(own | chosen)
        rows = np.zeros(len(samples), FATE_RECORD)
        rows["round"], rows["stage"], rows["selective"] = len(self._rounds), stage, (own & ~chosen).any()
        rows["component"], rows["sample"], rows["score"] = (
            components,
            self._samples[samples],
            scores[samples, components],
        )
        rows["fate"] = np.where(chosen, np.where(own, Fate.KEPT, Fate.BORROWED), Fate.ABLATED)[
            samples, components
        ]
        self._rounds.append(rows)

    def rows(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, FATE_RECORD), *self._rounds])
