"""Sample sharing and outlier ablation: which samples each component trains on, and the log of that."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

_FEWEST_KEPT = 12  # a share of a small group would be too few to learn from
_FEWEST_ASSIGNED = 4  # a component that fewer samples choose borrows some, or it would die out
_BACKGROUND, _DOUBTFUL, _CLEARLY_FOUND = -0.9, -0.5, 0.0  # margins
# Of a sample's influence on its own score: what it would lose if held out. Others make up for the rest.
USUAL_MEMORISED_SHARE = 0.4


class Stage(IntEnum):
    WARPED_ROOTS = 0
    ROOT_MIXTURE = 1
    PARTS = 2
    BOX_HEAD = 3


class SampleStatus(IntEnum):
    KEPT = 0
    BORROWED = 1  # kept by a component or a node other than its own
    ABLATED = 2


# One row per round, component and sample. `selective` marks the rounds that ablated any sample.
SAMPLE_LOG_RECORD = np.dtype(
    [
        ("round", np.int16),
        ("stage", np.int8),
        ("selective", np.bool_),
        ("component", np.int8),
        ("sample", np.int32),
        ("score", np.float32),
        ("fate", np.int8),
    ]
)


def borrowing_all_but(sample_log: np.ndarray, members: Sequence[int]) -> np.ndarray:
    """The record for a node that has trained on other nodes' samples too, which it can only borrow."""
    is_member = np.isin(sample_log["sample"], members)
    rows = sample_log.copy()
    rows["fate"][~is_member] = SampleStatus.BORROWED
    return rows[is_member | (sample_log["fate"] != SampleStatus.ABLATED)]


def ablation_counts(sample_log: np.ndarray, sample_count: int) -> np.ndarray:
    """(2, samples): in how many selective rounds each was dropped by its own component, and took part."""
    assigned = sample_log[sample_log["selective"] & (sample_log["fate"] != SampleStatus.BORROWED)]
    dropped = assigned[assigned["fate"] == SampleStatus.ABLATED]
    return np.array([np.bincount(rows["sample"], minlength=sample_count) for rows in (dropped, assigned)])


def choose_shared(scores: np.ndarray, owners: np.ndarray, share: float) -> np.ndarray:
    """A mask like `scores` (samples, components): each keeps its best, whichever component they belong to."""
    chosen = np.zeros(scores.shape, bool)
    for component in range(scores.shape[1]):
        chosen[_best(scores[:, component], _quota(int((owners == component).sum()), share)), component] = True
    return chosen


def choose_assigned(scores: np.ndarray, owners: np.ndarray, share: float) -> np.ndarray:
    """A mask like `scores`: each component keeps the best of its own samples. An owner of -1 is nobody."""
    chosen = np.zeros(scores.shape, bool)
    for component in range(scores.shape[1]):
        assigned = owners == component
        chosen[
            _best(np.where(assigned, scores[:, component], -np.inf), _quota(int(assigned.sum()), share)),
            component,
        ] = True
        if assigned.sum() < _FEWEST_ASSIGNED:
            chosen[_best(scores[:, component], _FEWEST_ASSIGNED), component] = True
    return chosen


def outliers(margins: np.ndarray) -> np.ndarray:
    """A mask of the samples whose loss exceeds λ, from their margins as if each had been held out.

    Such a sample scores like background, in a class of which three quarters are clearly found. In a harder
    class, right boxes score as low, and ablating even the lowest few has cost accuracy. So has cutting off
    the end of a tail: the outliers must stand apart, and outnumber the doubtful samples just above them.
    """
    known = np.isfinite(margins)
    is_easy = known.sum() >= _FEWEST_KEPT and np.percentile(margins[known], 25) > _CLEARLY_FOUND
    lost = known & (margins < _BACKGROUND)
    return lost & is_easy & (lost.sum() > (known & ~lost & (margins < _DOUBTFUL)).sum())


def _quota(count: int, share: float) -> int:
    return max(math.ceil(share * count), min(count, _FEWEST_KEPT))


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    best = np.argsort(-scores, kind="stable")[:count]
    return best[np.isfinite(scores[best])]


class SampleLog:
    def __init__(self, samples: list[int]) -> None:
        self._samples = np.array(samples)
        self._rounds: list[np.ndarray] = []

    def record(self, stage: Stage, scores: np.ndarray, owners: np.ndarray, chosen: np.ndarray) -> None:
        """Log one round: a row for each sample with its own component, and with each that borrowed it."""
        assigned = owners[:, None] == np.arange(scores.shape[1])
        samples, components = np.nonzero(assigned | chosen)
        rows = np.zeros(len(samples), SAMPLE_LOG_RECORD)
        rows["round"], rows["stage"], rows["selective"] = len(self._rounds), stage, (assigned & ~chosen).any()
        rows["component"] = components
        rows["sample"] = self._samples[samples]
        rows["score"] = scores[samples, components]
        rows["fate"] = np.where(
            chosen, np.where(assigned, SampleStatus.KEPT, SampleStatus.BORROWED), SampleStatus.ABLATED
        )[samples, components]
        self._rounds.append(rows)

    def rows(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, SAMPLE_LOG_RECORD), *self._rounds])
