"""Dealing images into the folds of a cross-validation."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hdpm_core.data.dataset import ImageRecord


def copy_groups(records: Sequence[ImageRecord], digests: Mapping[str, str]) -> list[str]:
    """A key for each image, which its copies and near-copies share."""
    return [record.group or digests[record.name] for record in records]


def deal_folds(groups: Sequence[str], strata: Sequence[Any], count: int, seed: int) -> np.ndarray:
    """Each image's fold. A group stays together, and is dealt at the earliest of its images' `strata`.

    So the images of each stratum are spread evenly. Within one the order is by a hash, which a group keeps
    whatever other images there are.
    """
    hashes = [hashlib.sha256(f"{seed} {group}".encode()).digest() for group in groups]
    ordered = dict.fromkeys(group for _, _, group in sorted(zip(strata, hashes, groups, strict=True)))
    folds = {group: number % count for number, group in enumerate(ordered)}
    return np.array([folds[group] for group in groups])
