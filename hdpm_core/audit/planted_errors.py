"""Copies of labels that are corrupted on purpose, which show what each kind of mistake looks like."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.audit.evidence import ImageLabels, boxes_to_check, checked_boxes
from hdpm_core.audit.mistakes import Mistake
from hdpm_core.ops.boxes import box_ioa, box_iou

_MOST_OF_A_KIND = 400
_TRIES = 8
_SHIFTED_IOUS = (0.25, 0.55)  # with the label
_STRAY_IOU = 0.3  # at most, with any label
_STRAY_COVERED = 0.5  # at most, by any label: one that lies on an object is a misplaced box of it
_SLIP_SIDES = (0.04, 0.3)  # shares of the image's


def plant_errors(images: Sequence[ImageLabels], rng: np.random.Generator) -> list[np.ndarray]:
    """CHECKED_BOX rows for each image."""
    labels = [boxes_to_check(image) for image in images]
    all_labels = np.concatenate(labels)
    extents = np.repeat([image.size for image in images], list(map(len, labels)), axis=0)
    sizes = (all_labels["box"][:, 2:] - all_labels["box"][:, :2]) / extents
    count = min(len(all_labels), _MOST_OF_A_KIND)
    # A stray box is as likely in an empty image as in a crowded one.
    originals, homes = rng.permutation(len(all_labels))[:count], rng.integers(len(images), size=count)
    planted = []
    for number, (image, own) in enumerate(zip(images, labels, strict=True)):
        drawn, strays = own[rng.random(len(own)) < count / len(all_labels)], originals[homes == number]
        kinds = (
            _shifted(image, drawn, rng),
            _stray(image, sizes[strays], all_labels["class"][strays], rng),
            _misnamed(image, drawn, rng),
        )
        planted.append(np.concatenate(kinds))
    return planted


def _shifted(image: ImageLabels, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moved and resized."""
    boxes, extent, shape = labels["box"], image.size, (_TRIES, len(labels), 2)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    centres = centres + sides * rng.uniform(-0.5, 0.5, shape)
    sides = sides * np.exp(rng.uniform(-0.4, 0.4, shape))
    starts = (centres - sides / 2).clip(0, extent - 0.25)
    tries = np.concatenate([starts, (centres + sides / 2).clip(starts + 0.25, extent)], axis=2)
    ious = np.array([box_iou(attempt, boxes).diagonal() for attempt in tries])
    best = np.abs(ious - rng.uniform(*_SHIFTED_IOUS, len(labels))).argmin(axis=0), np.arange(len(labels))
    planted = checked_boxes(tries[best], labels["class"], Mistake.SHIFTED, labels["label"])
    return planted[ious[best] <= _SHIFTED_IOUS[1]]


def _stray(
    image: ImageLabels, sizes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`sizes` are shares of the image's sides, and a large box may find no room.

    A slip of the hand has no object's size, and often lies at the edge, so half of them are made like that.
    """
    low, high = np.log(_SLIP_SIDES)
    slips = np.exp(rng.uniform(low, high, (len(sizes), 1)) + rng.normal(0, 0.2, sizes.shape))
    sizes = np.where(rng.random((len(sizes), 1)) < 0.5, slips, sizes)
    starts = rng.uniform(-0.2, 1.2, (_TRIES, len(sizes), 2)).clip(0, 1) * (1 - sizes)
    tries = np.concatenate([starts, starts + sizes], axis=2) * np.tile(image.size, 2)
    clear = np.array(
        [
            (box_iou(attempt, image.boxes).max(axis=1, initial=0) <= _STRAY_IOU)
            & (box_ioa(attempt, image.boxes).max(axis=1, initial=0) <= _STRAY_COVERED)
            for attempt in tries
        ]
    )
    planted = checked_boxes(tries[clear.argmax(axis=0), np.arange(len(sizes))], classes, Mistake.STRAY, -1)
    return planted[clear.any(axis=0)]


def _misnamed(image: ImageLabels, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    others = image.other_classes(labels)
    classes = (rng.random(others.shape) * others).argmax(axis=1)
    return checked_boxes(labels["box"], classes, Mistake.MISNAMED, labels["label"])[others.any(axis=1)]
