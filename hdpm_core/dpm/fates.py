"""The record of what sharing and ablation did with each sample."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np


class Stage(IntEnum):
    WARPED_ROOTS = 0
    ROOT_MIXTURE = 1
    PARTS = 2
    REFINER = 3


class Fate(IntEnum):
    KEPT = 0
    BORROWED = 1  # kept by a component or a node other than its own
    ABLATED = 2


# One row per round, component and sample. `selective` marks the rounds that ablated any sample.
FATE_RECORD = np.dtype(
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


def borrowing_all_but(fates: np.ndarray, members: Sequence[int]) -> np.ndarray:
    """The record for a node that has trained on other nodes' samples too, which it can only borrow."""
    own = np.isin(fates["sample"], members)
    rows = fates.copy()
    rows["fate"][~own] = Fate.BORROWED
    return rows[own | (fates["fate"] != Fate.ABLATED)]


def ablation_counts(fates: np.ndarray, sample_count: int) -> np.ndarray:
    """(2, samples): in how many selective rounds each was dropped by its own component, and took part."""
    own = fates[fates["selective"] & (fates["fate"] != Fate.BORROWED)]
    dropped = own[own["fate"] == Fate.ABLATED]
    return np.array([np.bincount(rows["sample"], minlength=sample_count) for rows in (dropped, own)])
