"""What became of every labelled object and every false positive, at any threshold.

The causes of false positives follow Bolya et al., "TIDE: A General Toolbox for Identifying Object
Detection Errors". Matches are by COCO's rule at IoU 0.5.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hdpm_core.data.dataset import ImageRecord
from hdpm_core.evaluation.scoring import SplitTruth
from hdpm_core.metrics.average_precision import Matches
from hdpm_core.metrics.matching import MIN_IOU
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.nesting import nested_classes

_TOUCHING = 0.1  # the IoU from which a detection is taken to mean an object
_NESTING_SAMPLE = 2000  # images, which bounds the work after each correction


class Cause(IntEnum):
    WRONG_CLASS = 0
    LOOSE_BOX = 1
    DUPLICATE = 2
    BACKGROUND = 3
    MISSED = 4  # of objects alone

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


_PLACED = [("class_id", np.int32), ("image", np.int32), ("box", np.float64, 4), ("score", np.float64)]
# `score` is that of the detection that hit it, or -inf. `outranked` counts the class's false positives above.
OBJECT = np.dtype([*_PLACED, ("outranked", np.int64)])
# `label` is the place in the image's labels of the one that it lies on, and `object` its row; or they are -1.
FALSE_POSITIVE = np.dtype([*_PLACED, ("cause", np.int8), ("label", np.int32), ("object", np.int32)])


@dataclass(frozen=True, eq=False)
class Outcomes:
    class_names: tuple[str, ...]
    images: tuple[ImageRecord, ...]
    objects: np.ndarray  # OBJECT rows: the boxes to find
    false_positives: np.ndarray  # FALSE_POSITIVE rows, best first

    @staticmethod
    def of(truth: SplitTruth, matches: Mapping[str, Matches], images: Sequence[ImageRecord]) -> "Outcomes":
        """The `images` of all splits say which classes nest, since a small split may not show it."""
        objects = np.concatenate(
            [_objects(class_id, truth, name, c) for class_id, (name, c) in enumerate(matches.items())]
        )
        wrong = np.concatenate([_unmatched(class_id, c) for class_id, c in enumerate(matches.values())])
        wrong = wrong[np.argsort(-wrong["score"], kind="stable")]
        spellings = [truth.labelled_as[name] for name in matches]
        nested = _nested(spellings, images)
        places = zip(*(objects[column].tolist() for column in ("image", "class_id", "box")), strict=True)
        rows = {(image, spellings[c], tuple(box)): row for row, (image, c, box) in enumerate(places)}
        order = np.argsort(wrong["image"], kind="stable")
        by_image = np.split(order, np.searchsorted(wrong["image"][order], np.arange(1, len(truth.images))))
        for number, (image, members) in enumerate(zip(truth.images, by_image, strict=True)):
            if len(members) and image.labels:
                causes, labels = _causes(wrong[members], image, spellings, nested)
                label_rows = [rows.get((number, label.class_name, label.box), -1) for label in image.labels]
                wrong["cause"][members], wrong["label"][members] = causes, labels
                wrong["object"][members] = np.array([*label_rows, -1])[labels]
        return Outcomes(tuple(matches), truth.images, objects, wrong)


def _objects(class_id: int, truth: SplitTruth, name: str, matches: Matches) -> np.ndarray:
    truths = truth.boxes[name]
    counts = np.array([len(image_truth.boxes) for image_truth in truths])
    rows = np.zeros(counts.sum(), OBJECT)
    rows["class_id"], rows["image"] = class_id, np.repeat(np.arange(len(truths)), counts)
    rows["box"], rows["score"] = np.concatenate([image_truth.boxes for image_truth in truths]), -np.inf
    ranks = np.flatnonzero(matches.hits)
    hit = (counts.cumsum() - counts)[matches.images[ranks]] + matches.targets[ranks]
    rows["score"][hit], rows["outranked"][hit] = matches.scores[ranks], ranks - np.arange(len(ranks))
    return rows[~np.concatenate([image_truth.ignored for image_truth in truths])]


def _unmatched(class_id: int, matches: Matches) -> np.ndarray:
    wrong = ~matches.hits
    rows = np.zeros(wrong.sum(), FALSE_POSITIVE)
    rows["class_id"], rows["image"] = class_id, matches.images[wrong]
    rows["box"], rows["score"] = matches.boxes[wrong], matches.scores[wrong]
    rows["cause"], rows["label"], rows["object"] = Cause.BACKGROUND, -1, -1
    return rows


def _nested(spellings: list[str], images: Sequence[ImageRecord]) -> dict[str, np.ndarray]:
    """For the class of any label, a mask of the `spellings` that may lie on it by right."""
    ids = {name: number for number, name in enumerate(spellings)}
    labelled = [image for image in images if image.labels]
    by_image = []
    for image in labelled[:: len(labelled) // _NESTING_SAMPLE + 1]:
        labels = [label for label in image.labels if label.usable and not label.ignored]
        classes = np.array([ids.setdefault(label.class_name, len(ids)) for label in labels], int)
        by_image.append((classes, np.array([label.box for label in labels], float).reshape(-1, 4)))
    return dict(zip(ids, nested_classes(by_image, len(ids))[:, : len(spellings)], strict=True))


def _causes(
    wrong: np.ndarray, image: ImageRecord, spellings: list[str], nested: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For an image's false positives: the cause of each, and the label that it lies on or -1."""
    labels = image.labels
    iou = box_iou(wrong["box"], np.array([label.box for label in labels], float))
    iou *= [label.usable and not label.crowd for label in labels]
    label_ids = [
        spellings.index(label.class_name) if label.class_name in spellings else -1 for label in labels
    ]
    same_class = wrong["class_id"][:, None] == label_ids
    none = np.zeros(len(spellings), bool)
    rivals = ~np.transpose([nested.get(label.class_name, none) for label in labels])[wrong["class_id"]]
    same, other = iou * same_class, iou * rivals
    tests = [same.max(axis=1) >= MIN_IOU, other.max(axis=1) >= MIN_IOU, same.max(axis=1) >= _TOUCHING]
    return (
        np.select(tests, [Cause.DUPLICATE, Cause.WRONG_CLASS, Cause.LOOSE_BOX], Cause.BACKGROUND),
        np.select(tests, [same.argmax(axis=1), other.argmax(axis=1), same.argmax(axis=1)], -1),
    )
