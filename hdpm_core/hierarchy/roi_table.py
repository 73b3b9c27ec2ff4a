"""The boxes that a two-stage model's trees learn from and are judged on, described once for all classes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from hdpm_core.dpm.roi_model import describe
from hdpm_core.dpm.training.roi_svm import Described
from hdpm_core.head.blocks import Parameters
from hdpm_core.head.box_head import Candidates
from hdpm_core.head.box_refiner import forward, grids_of
from hdpm_core.head.views import IGNORE, LabelledViews
from hdpm_core.ops.boxes import box_ioa, box_iou

POSITIVE_IOU, NEGATIVE_IOU = 0.65, 0.45
LOWEST_LOGIT = -6.0  # below this the head all but rules a class out
_DECOY_TRIES = 8
_BOXES_AT_ONCE = 128


class Kind(IntEnum):
    CANDIDATE = 0  # found by a box head that did not see the image
    TRUTH = 1
    MIRRORED = 2  # a true box in another view
    # Decoys show what a wrong label looks like. Nothing learns from them.
    SHIFTED = 3
    STRAY = 4


@dataclass(frozen=True, eq=False)
class RoiTable:
    """A row for each box, by image. An image's candidates come first, in their order."""

    roots: np.ndarray  # with `fine`, as `Described`
    fine: np.ndarray
    kinds: np.ndarray
    images: np.ndarray
    objects: np.ndarray  # the nearest labelled box, numbered through all images; for a decoy, its original
    ious: np.ndarray  # with that box
    background: np.ndarray  # (n, classes) bool: it is surely no object of the class
    logits: np.ndarray  # (n, classes) the head's, or for other rows the best of the candidates on them
    steadiness: np.ndarray
    coverage: np.ndarray  # the best IoU with any candidate, times that one's confidence

    @property
    def described(self) -> Described:
        return Described(self.roots, self.fine)

    @staticmethod
    def join(tables: Sequence["RoiTable"]) -> "RoiTable":
        return RoiTable(
            *(np.concatenate([getattr(t, each.name) for t in tables]) for each in fields(RoiTable))
        )

    @staticmethod
    def of(
        image: LabelledViews,
        number: int,
        first_object: int,
        found: Candidates,
        refiner: Parameters,
        gains: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> "RoiTable":
        """The rows of one image. Neither `found` nor `refiner` may have been trained on it."""
        view, labelled = image.views[0], np.flatnonzero(image.classes != IGNORE)
        truth, mirrored = view.boxes[labelled], image.views[1:2]
        judged = np.vstack([truth, *_decoys(truth, view.boxes, view.extent, rng)]).astype(np.float32)
        boxes = np.vstack([found.boxes, judged])
        described = [describe(view.maps, boxes), *(describe(v.maps, v.boxes[labelled]) for v in mirrored)]
        kinds = np.repeat(
            [Kind.CANDIDATE, Kind.TRUTH, Kind.SHIFTED, Kind.STRAY, Kind.MIRRORED],
            [len(found.boxes), *3 * [len(truth)], len(truth) * len(mirrored)],
        )

        ious = box_iou(boxes, truth)
        objects = np.append(labelled, -1 - first_object)[
            np.column_stack([ious, np.full(len(boxes), 1e-9)]).argmax(axis=1)
        ]
        objects[len(found.boxes) :] = np.tile(labelled, 3)
        nearest = ious.max(axis=1, initial=0)
        by_class = [
            ious[:, image.classes[labelled] == c].max(axis=1, initial=0) for c in range(len(image.complete))
        ]
        known = image.complete | (nearest > POSITIVE_IOU)[:, None]
        ignored = box_ioa(boxes, view.boxes[image.classes == IGNORE]).max(axis=1, initial=0) > 0.5
        background = (np.transpose(by_class) < NEGATIVE_IOU) & known & ~ignored[:, None]

        on_found = box_iou(judged, found.boxes)
        logits = [found.logits[near].max(axis=0, initial=LOWEST_LOGIT) for near in on_found > 0.5]
        confidence = 1 / (1 + np.exp(-found.logits.max(axis=1)))
        columns = (
            objects + first_object,
            nearest,
            background,
            np.vstack([found.logits, *logits]),
            np.append(found.steadiness, _steadiness(image, judged, refiner, gains)),
            np.append(confidence, (on_found**2 * np.sqrt(confidence)).max(axis=1)),
        )
        # A mirrored row repeats all but the description of its true box.
        rows = np.append(
            np.arange(len(boxes)), np.tile(np.arange(len(truth)), len(mirrored)) + len(found.boxes)
        )
        roots, fine = map(np.concatenate, zip(*described, strict=True))
        return RoiTable(roots, fine, kinds, np.full(len(rows), number), *(column[rows] for column in columns))


def _decoys(
    truth: np.ndarray, all_boxes: np.ndarray, extent: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each true box, a badly placed copy and one on the background: the best of a few tries each."""
    shape = len(truth), _DECOY_TRIES, 2
    centres, sides = (truth[:, None, :2] + truth[:, None, 2:]) / 2, truth[:, None, 2:] - truth[:, None, :2]

    def best(centres: np.ndarray, sides: np.ndarray, wanted_iou: float) -> np.ndarray:
        starts = (centres - sides / 2).clip(0, extent - 0.25)
        tries = np.concatenate([starts, (centres + sides / 2).clip(starts + 0.25, extent)], axis=2)
        ious = np.transpose([box_iou(own, all_boxes).max(axis=1, initial=0) for own in tries.swapaxes(0, 1)])
        return tries[np.arange(len(truth)), np.abs(ious - wanted_iou).argmin(axis=1)]

    shifted = best(
        centres + sides * rng.uniform(-0.5, 0.5, shape), sides * np.exp(rng.uniform(-0.3, 0.3, shape)), 0.42
    )
    return shifted, best(sides / 2 + rng.random(shape) * (extent - sides), np.broadcast_to(sides, shape), 0)


def _steadiness(
    image: LabelledViews, boxes: np.ndarray, refiner: Parameters, gains: Sequence[np.ndarray]
) -> np.ndarray:
    ious = [np.zeros(0)]
    for start in range(0, len(boxes), _BOXES_AT_ONCE):
        own = boxes[start : start + _BOXES_AT_ONCE]
        shifts = forward(refiner, grids_of(image.views[:1], own[None], gains))[0]
        ious.append(box_iou(own, own + shifts * np.tile(own[:, 2:] - own[:, :2], 2)).diagonal())
    return np.concatenate(ious)
