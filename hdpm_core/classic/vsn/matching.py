"""Matching one crop's features to other crops' under the best translation, rotation and scale."""

import math
from collections.abc import Sequence

import numpy as np

from hdpm_core.base.kernels import kernel
from hdpm_core.classic.vsn.descriptors import Features

CANDIDATES = 5  # K: the nearest descriptors that a feature may be matched to
TOLERANCE = 12.0  # τ, in pixels of the scaled crop
FIRST_STEPS = (16.0, 16.0, 0.2, 0.16)  # x, y, radians, logarithm of the scale
STEP_HALVINGS = 2

# A candidate is one int32, its similarity above its index, so that branch-free min and max keep the best.
_INDEX_BITS = 10
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_SIMILARITY_LEVELS = 1 << 19
_NO_CANDIDATE = -(1 << 31)
_FAR_AWAY = 1e6
_PARTNERS_AT_ONCE = 4  # their similarity table stays in the processor's cache


def match_features(features: Features, mirrored: Features, partners: Sequence[Features]) -> np.ndarray:
    """Which features (partners, features) find a match in each partner, facing the way that matches more."""
    matched = np.zeros((len(partners), 2, len(features)), dtype=np.bool_)
    descriptors = np.concatenate([features.descriptors, mirrored.descriptors]).T.copy()
    points = np.stack([features.points.T, mirrored.points.T]).copy()
    for start in range(0, len(partners), _PARTNERS_AT_ONCE):
        block = partners[start : start + _PARTNERS_AT_ONCE]
        _match_block(
            np.concatenate([partner.descriptors for partner in block]) @ descriptors,
            points,
            np.concatenate([partner.points for partner in block]),
            np.cumsum([0, *map(len, block)]),
            matched[start : start + len(block)],
        )
    return matched[np.arange(len(partners)), matched.sum(axis=2).argmax(axis=1)]


@kernel
def _match_block(
    similarity: np.ndarray,
    points: np.ndarray,
    partner_points: np.ndarray,
    bounds: np.ndarray,
    matched: np.ndarray,
) -> None:
    """Fill `matched` (partners, 2, n) from cosines (m, 2n) and `points` (2 facings, 2 axes, n).

    Partner p owns rows `bounds[p]:bounds[p + 1]` of `similarity` and `partner_points` (m, 2).
    """
    count = points.shape[2]
    nearest = np.empty((CANDIDATES, 2 * count), np.int32)
    indices = np.empty((CANDIDATES, count), np.int32)
    places = np.empty((2 * CANDIDATES, count), np.float32)
    for partner in range(len(bounds) - 1):
        start = bounds[partner]
        _nearest_candidates(similarity[start : bounds[partner + 1]], nearest)
        for facing in range(2):
            for rank in range(CANDIDATES):
                for feature in range(count):
                    packed = nearest[rank, facing * count + feature]
                    index = packed & _INDEX_MASK
                    indices[rank, feature] = index
                    for axis in range(2):
                        places[2 * rank + axis, feature] = (
                            _FAR_AWAY if packed == _NO_CANDIDATE else partner_points[start + index, axis]
                        )
            _search(points[facing], places, indices, matched[partner, facing])


@kernel
def _nearest_candidates(similarity: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `nearest` (K, n) with the packed best rows of each column of `similarity` (m, n), best first."""
    count = similarity.shape[1]
    for rank in range(CANDIDATES):
        for feature in range(count):
            nearest[rank, feature] = _NO_CANDIDATE
    for row in range(similarity.shape[0]):
        for feature in range(count):
            level = np.int32(similarity[row, feature] * np.float32(_SIMILARITY_LEVELS))
            packed = np.int32(level << _INDEX_BITS | row)
            for rank in range(CANDIDATES):
                held = nearest[rank, feature]
                nearest[rank, feature] = max(held, packed)
                packed = min(held, packed)


@kernel
def _search(points: np.ndarray, places: np.ndarray, indices: np.ndarray, matched: np.ndarray) -> None:
    """Coordinate search from the identity for the transform that matches most. Fills `matched` (n,)."""
    count = points.shape[1]
    in_reach = np.empty((1, count), np.int32)[0]
    taken = np.empty((1, _INDEX_MASK + 1), np.int32)[0]
    pose = (0.0, 0.0, 0.0, 0.0)
    _mark_reach(points, places, pose, in_reach)
    best = _assign(in_reach, indices, taken, matched)
    for halving in range(STEP_HALVINGS + 1):
        move, failures = 0, 0
        while failures < 2 * len(FIRST_STEPS):
            axis = move // 2 % len(FIRST_STEPS)
            step = (1 - 2 * (move % 2)) * FIRST_STEPS[axis] / (1 << halving)
            trial = (
                pose[0] + step * (axis == 0),
                pose[1] + step * (axis == 1),
                pose[2] + step * (axis == 2),
                pose[3] + step * (axis == 3),
            )
            # The number in reach bounds the number matched, and is far cheaper to count.
            score = _mark_reach(points, places, trial, in_reach)
            if score > best:
                score = _assign(in_reach, indices, taken, matched)
            if score > best:
                pose, best, failures = trial, score, 0
            else:
                move, failures = move + 1, failures + 1
    _mark_reach(points, places, pose, in_reach)
    _assign(in_reach, indices, taken, matched)


@kernel
def _mark_reach(
    points: np.ndarray, places: np.ndarray, pose: tuple[float, float, float, float], in_reach: np.ndarray
) -> int:
    """Set bit k of `in_reach` (n,) where a moved point is near its candidate k. Counts those near any."""
    scale = math.exp(pose[3])
    cosine, sine = np.float32(scale * math.cos(pose[2])), np.float32(scale * math.sin(pose[2]))
    shift_x, shift_y = np.float32(pose[0]), np.float32(pose[1])
    reached = 0
    for feature in range(points.shape[1]):
        x = cosine * points[0, feature] - sine * points[1, feature] + shift_x
        y = sine * points[0, feature] + cosine * points[1, feature] + shift_y
        bits = 0
        for rank in range(CANDIDATES):
            dx, dy = places[2 * rank, feature] - x, places[2 * rank + 1, feature] - y
            bits |= (dx * dx + dy * dy <= np.float32(TOLERANCE * TOLERANCE)) << rank
        in_reach[feature] = bits
        reached += bits != 0
    return reached


@kernel
def _assign(in_reach: np.ndarray, indices: np.ndarray, taken: np.ndarray, matched: np.ndarray) -> int:
    """Give each feature in turn its best candidate that is in reach and still free. Counts the matched."""
    for index in range(len(taken)):
        taken[index] = 0
    total = 0
    for feature in range(len(in_reach)):
        found = 0
        for rank in range(CANDIDATES):
            index = indices[rank, feature] & _INDEX_MASK
            takes = (in_reach[feature] >> rank) & ~taken[index] & ~found & 1
            taken[index] |= takes
            found |= takes
        matched[feature] = found
        total += found
    return total
