"""Giving each object one id from frame to frame.

The method is ByteTrack's (Zhang et al., 2022): tracks move at constant velocity and are matched to detections
by linear assignment, and a weak detection may continue a track but not begin one. It differs in four ways:

- Pairs are scored by distance, shape and class. IoU is zero for small objects when frames are skipped.
- The shift that most objects share is found first and given to all, so that a hidden object stops and
  reverses with its belt, or with the camera.
- A track keeps its whole box while its object passes behind something, and a detection may be any part of it.
- A track's class, and whether it is an object at all, are decided by all of its detections.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdpm_core.ops.boxes import NMS_THRESHOLD, box_centres, box_iou
from hdpm_core.ops.detections import Detections

_WEAK = 0.6  # of its threshold, by which a detection may fall short of it
_MEMORY = 2.0  # seconds for which a moving track is sought. One at rest is sought ten times as long
_SLOW = 1.0  # sizes a second: a speed, or a difference of speeds, that the jitter of boxes can give
# The spread of a prediction, in sizes: always, for each second unseen, and for each before it has a velocity.
_SPREAD, _SPREAD_GROWTH, _UNKNOWN_SPEED = 0.25, 0.3, 4.0
_KEPT = 0.8  # of its sides, which a box keeps for a second however little of it is seen
_YOUTH = 2.5  # seconds in which a track may turn out to be a second one on the same object
# Costs are negative log likelihoods, and a pair that costs more than the gate is no match.
_GATE, _SHAPE_COST, _CLASS_COST, _WEAK_COST = 6.0, 1.5, 1.5, 1.0
_VOTERS, _VOTES, _AGREEMENT = 12, 6, 0.15  # tracks, the shifts that each proposes, and within how many sizes
# A track is an object if it reaches its threshold in so many frames, or for so long, and has the evidence.
_SURE_FRAMES, _SURE_SECONDS = 3, 0.25
# Evidence is the seconds in which it reached the threshold, less those in which it was weak and a share of
# those in which it was missed. It must end above zero, or at some time reach the proof.
_PROOF, _MISSED = 0.4, 0.4


class Identity(NamedTuple):
    class_id: int
    node: str  # of its best detection
    confidence: float  # the best


class Tracker:
    def __init__(self, thresholds: Mapping[str, float]) -> None:
        """`thresholds` has every class of the model, in order."""
        self.class_names, self._thresholds = tuple(thresholds), np.array(list(thresholds.values()))
        self._tracks = np.zeros(
            0,
            [
                ("id", int),
                ("box", float, 4),  # where it is thought to be now, with its hidden part
                ("born", float),
                ("size", float, 2),  # the largest of late, since a box shrinks as its object is covered
                ("velocity", float, 2),
                ("unseen", float),  # seconds
                ("age", float),  # the same, but slower at rest
                ("hits", int),
                ("sure", int),  # hits that reached the threshold
                ("evidence", float),
                ("proven", bool),
                ("votes", float, (len(thresholds),)),
                ("confidence", float),
                ("node", object),
            ],
        )
        self._time = self._step = 0.0
        self._frames = self._last_id = 0
        self._latest = Detections.empty(self.class_names), np.zeros((0, 2)), 0.0
        self.ended: dict[int, Identity | None] = {}  # in the last update, with None for what was no object

    def update(self, found: Detections, time: float) -> Detections:
        """Takes a frame's detections, weak ones too. Gives those that have a `track`, in its class so far."""
        step = self._step = max(time - self._time, 1e-3) if self._frames else 1e-3
        self._time, self._frames = time, self._frames + 1
        found, sure = self._candidates(found)
        tracks = self._tracks
        tracks["box"] += np.tile(tracks["velocity"] * step, 2)
        rows, columns = self._match(found, sure, step)
        tracks["unseen"] += step
        self._correct_velocities(rows, found.xyxy[columns])
        settled = rows[tracks["hits"][rows] > 1]
        usual = np.median(tracks["velocity"][settled], axis=0) if len(settled) else np.zeros(2)
        in_step = _is_slow(tracks["velocity"] - usual, tracks["size"])
        in_step[rows] = False
        tracks["velocity"][in_step] = usual  # or a hidden object would drift along its belt
        at_rest = _is_slow(tracks["velocity"], tracks["size"] / 2)
        ageing = np.minimum(np.where(at_rest, step / 10, step), _MEMORY / 3)
        ageing[rows] = 0
        tracks["age"] += ageing

        unmatched = sure.copy()
        unmatched[columns] = False
        born = np.zeros(unmatched.sum(), tracks.dtype)
        born["id"], born["confidence"] = self._last_id + 1 + np.arange(len(born)), -np.inf
        born["velocity"], born["born"] = usual, time
        self._last_id += len(born)
        rows = np.concatenate([rows, len(tracks) + np.arange(len(born))])
        columns = np.concatenate([columns, np.flatnonzero(unmatched)])
        rows, columns = rows[np.argsort(columns)], np.sort(columns)  # the best first, as they came
        tracks = self._tracks = np.concatenate([tracks, born]) if len(born) else tracks
        self._record(rows, seen := found[columns], sure[columns])
        self._merge_twins(rows)

        seen = replace(seen, class_id=tracks["votes"][rows].argmax(axis=1), track=tracks["id"][rows])
        self._latest, self.ended = (seen, tracks["velocity"][rows], time), {}
        if (over := tracks["age"] > _MEMORY).any():
            self.ended, self._tracks = self._identities(tracks[over]), tracks[~over]
        return seen

    def between(self, time: float) -> Detections:
        """The last update's result, moved on to a frame that was not searched. Any thread may ask."""
        seen, velocities, then = self._latest
        return replace(seen, xyxy=seen.xyxy + np.tile(velocities * (time - then), 2))

    def living(self) -> dict[int, Identity | None]:
        """As `ended`, for the tracks that have not."""
        return self._identities(self._tracks)

    def _identities(self, tracks: np.ndarray) -> dict[int, Identity | None]:
        least = min(_SURE_FRAMES, self._frames, math.ceil(_SURE_SECONDS / max(self._step, 1e-3)))
        real = (tracks["sure"] >= least) & (tracks["proven"] | (tracks["evidence"] >= 0))
        facts = zip(
            tracks["votes"].argmax(axis=1).tolist(),
            tracks["node"],
            tracks["confidence"].tolist(),
            strict=True,
        )
        return {
            track: Identity(*fact) if is_real else None
            for track, is_real, fact in zip(tracks["id"].tolist(), real, facts, strict=True)
        }

    def _candidates(self, found: Detections) -> tuple[Detections, np.ndarray]:
        """With a mask of the sure ones. A weak box on a sure one is the same object under another name."""
        thresholds = self._thresholds[found.class_id]
        sure, kept = found.confidence >= thresholds, found.confidence >= thresholds - _WEAK * abs(thresholds)
        weak = np.flatnonzero(kept & ~sure)
        kept[weak] = (box_iou(found.xyxy[weak], found.xyxy[sure]) <= NMS_THRESHOLD).all(axis=1)
        return found[kept], sure[kept]

    def _match(self, found: Detections, sure: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows of tracks and of their detections. It moves all tracks by their common shift."""
        from scipy.optimize import linear_sum_assignment

        tracks = self._tracks
        if not (len(tracks) and len(found)):
            return np.zeros(0, int), np.zeros(0, int)
        # Pairs are (2, tracks, detections), x before y, which is much quicker than the other way about.
        sizes, shares = tracks["size"], _shares(tracks["votes"])
        offsets = _differences(box_centres(tracks["box"]), box_centres(found.xyxy))
        unlike = _SHAPE_COST * np.abs(_differences(np.log(sizes), np.log(_sizes(found.xyxy)))).sum(axis=0)
        unlike += _CLASS_COST * (1 - shares[:, found.class_id]) + _WEAK_COST * ~sure

        shift = _common_shift(offsets, unlike, sizes, np.flatnonzero(tracks["unseen"] == 0))
        tracks["box"] += np.tile(shift, 2)
        tracks["velocity"] += shift / step
        # A box that is partly hidden lies anywhere inside the whole one.
        slack = np.abs(_differences(_sides(tracks["box"]), _sides(found.xyxy))) / 2
        offsets = np.maximum(np.abs(offsets - shift[:, None, None]) - slack, 0)

        unseen, speeds = np.minimum(tracks["unseen"], _MEMORY)[:, None], np.abs(tracks["velocity"])
        doubt = _SPREAD_GROWTH * unseen + (tracks["hits"] == 1)[:, None] * min(_UNKNOWN_SPEED * step, 1)
        spreads = (_SPREAD + doubt) * sizes + (step + _SPREAD_GROWTH * unseen) * speeds / 2
        costs = ((offsets / spreads.T[..., None]) ** 2).sum(axis=0) / 2 + unlike
        costs += np.log(spreads / (_SPREAD * sizes)).sum(axis=1, keepdims=True)
        rows, columns = linear_sum_assignment(np.minimum(costs, _GATE))
        matched = costs[rows, columns] < _GATE
        return rows[matched], columns[matched]

    def _correct_velocities(self, rows: np.ndarray, boxes: np.ndarray) -> None:
        """By the edge that strayed less, since the other may have stopped at whatever covers the object."""
        tracks = self._tracks
        errors, first = boxes - tracks["box"][rows], tracks["hits"][rows, None] == 1
        low, high = errors[:, :2], errors[:, 2:]
        error = np.where(first, (low + high) / 2, np.where(abs(low) < abs(high), low, high) / 2)
        tracks["velocity"][rows] += error / tracks["unseen"][rows, None]

    def _record(self, rows: np.ndarray, seen: Detections, sure: np.ndarray) -> None:
        tracks = self._tracks
        hidden = np.maximum(_KEPT**self._step * _sides(tracks["box"][rows]) - _sides(seen.xyxy), 0)
        errors = np.abs(seen.xyxy - tracks["box"][rows])
        low = errors[:, :2] > errors[:, 2:]  # the edge that strayed more is the covered one
        tracks["box"][rows] = seen.xyxy + np.hstack([-hidden * low, hidden * ~low])
        tracks["size"][rows] = np.maximum(_sizes(seen.xyxy), 0.95 * tracks["size"][rows])
        tracks["evidence"][rows] += np.where(sure, self._step, -self._step) - _MISSED * tracks["age"][rows]
        tracks["proven"][rows] |= tracks["evidence"][rows] >= _PROOF
        tracks["unseen"][rows] = tracks["age"][rows] = 0
        tracks["hits"][rows] += 1
        tracks["sure"][rows] += sure
        tracks["votes"][rows, seen.class_id] += np.maximum(seen.confidence, 0.01)  # a margin may be negative
        better = seen.confidence > tracks["confidence"][rows]
        tracks["confidence"][rows[better]] = seen.confidence[better]
        tracks["node"][rows[better]] = seen.node[better]

    def _merge_twins(self, rows: np.ndarray) -> None:
        """Part of a covered object may begin a second track. The first then takes its place in `rows`."""
        tracks = self._tracks
        lost = np.flatnonzero(tracks["unseen"] > 0)
        for place, other in np.argwhere(box_iou(tracks["box"][rows], tracks["box"][lost]) > NMS_THRESHOLD):
            older, younger = sorted((rows[place], lost[other]))
            old, young = tracks[older], tracks[younger]
            if (
                self._time - young["born"] < _YOUTH
                and tracks["unseen"][lost[other]] > 0  # or it has just been merged
                and _shares(tracks["votes"][[older, younger]]).min(axis=0).sum() > 0.5
                and _is_slow(old["velocity"][None] - young["velocity"], 2 * old["size"])[0]
            ):
                old["box"], rows[place] = tracks["box"][rows[place]], older
                old["sure"] += young["sure"]
                old["unseen"] = old["age"] = young["unseen"] = young["sure"] = 0
                young["age"] = np.inf


def _shares(votes: np.ndarray) -> np.ndarray:
    return votes / votes.sum(axis=1, keepdims=True)


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _sizes(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights (n, 2), but never those of a sliver that has just come into view."""
    sides = np.maximum(_sides(boxes), 1)
    return np.maximum(sides, sides[:, ::-1] / 3)


def _is_slow(velocities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (np.abs(velocities) < _SLOW * sizes).all(axis=1)


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, n, m): each of the second pairs (m, 2) less each of the first (n, 2)."""
    return np.ascontiguousarray(second.T)[:, None, :] - np.ascontiguousarray(first.T)[:, :, None]


def _common_shift(offsets: np.ndarray, unlike: np.ndarray, sizes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The offset (2,) at which at least half of the tracks just `seen` find their like, or else zero."""
    voters = seen[:: len(seen) // _VOTERS + 1]
    if len(voters) < 2:
        return np.zeros(2)
    size = float(np.sqrt(sizes[voters].prod(axis=1)).mean())
    distances = np.hypot(*offsets[:, voters]) / size
    pairs = voters[:, None], np.argsort(distances + unlike[voters], axis=1)[:, :_VOTES]
    shifts, weights = offsets[:, *pairs].reshape(2, -1), np.exp(-unlike[pairs] / 2)
    gaps = np.hypot(*_differences(shifts.T, shifts.T)).reshape(-1, *weights.shape) / (_AGREEMENT * size)
    support = (weights * np.exp(-(gaps**2) / 2)).max(axis=2).sum(axis=1)
    # Evenly spaced objects agree on several shifts, of which the smallest is the likeliest.
    best = np.argmax(support / (1 + 0.2 * np.hypot(*shifts) / size))
    agreeing = gaps[best] < 2
    if agreeing.any(axis=1).sum() < max(2, len(voters) / 2):
        return np.zeros(2)
    return np.median(shifts[:, agreeing.ravel()], axis=1)
