"""Decoys: copies of labels made wrong on purpose, which show what each kind of mistake looks like."""

from collections.abc import Sequence

import numpy as np

from hdpm_core.audit.findings import Mistake
from hdpm_core.ops.boxes import box_iou
from hdpm_core.two_stage.data.views import IGNORE, LabelledViews

_MOST_OF_A_KIND = 400
_TRIES = 8
_SHIFTED_IOUS = (0.25, 0.55)  # with the label
_STRAY_IOU = 0.3  # at most, with any label
_SAME_BOX_IOU = 0.5

# That a box holds an object of a class: a label, or a decoy.
CLAIM = np.dtype(
    [
        ("box", np.float32, 4),  # in fine cells
        ("class", int),
        ("mistake", int),
        ("label", int),  # which of its image's boxes it is or stands in for; -1 for a stray decoy
    ]
)


def label_claims(image: LabelledViews) -> np.ndarray:
    labels = np.flatnonzero(image.classes != IGNORE)
    return _claims(image.views[0].boxes[labels], image.classes[labels], Mistake.NONE, labels)


def other_classes(image: LabelledViews, claims: np.ndarray) -> np.ndarray:
    """A mask (claims, classes) of what each might be instead: the classes that its box does not have."""
    on_box = box_iou(claims["box"], image.views[0].boxes) > _SAME_BOX_IOU
    on_box &= claims["label"][:, None] != np.arange(len(image.classes))
    classes = np.arange(len(image.complete))
    return ~(on_box @ (image.classes[:, None] == classes)) & (claims["class"][:, None] != classes)


def draw_decoys(images: Sequence[LabelledViews], rng: np.random.Generator) -> list[np.ndarray]:
    """CLAIM rows for each image."""
    labels = [label_claims(image) for image in images]
    everyone = np.concatenate(labels)
    extents = np.repeat([image.views[0].extent for image in images], list(map(len, labels)), axis=0)
    sizes = (everyone["box"][:, 2:] - everyone["box"][:, :2]) / extents
    count = min(len(everyone), _MOST_OF_A_KIND)
    # A stray box is as likely in an empty image as in a crowded one.
    originals, homes = rng.permutation(len(everyone))[:count], rng.integers(len(images), size=count)
    decoys = []
    for number, (image, own) in enumerate(zip(images, labels, strict=True)):
        drawn, strays = own[rng.random(len(own)) < count / len(everyone)], originals[homes == number]
        kinds = (
            _shifted(image, drawn, rng),
            _stray(image, sizes[strays], everyone["class"][strays], rng),
            _misnamed(image, drawn, rng),
        )
        decoys.append(np.concatenate(kinds))
    return decoys


def _shifted(image: LabelledViews, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moved and resized."""
    boxes, extent, shape = labels["box"], image.views[0].extent, (_TRIES, len(labels), 2)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    centres = centres + sides * rng.uniform(-0.5, 0.5, shape)
    sides = sides * np.exp(rng.uniform(-0.4, 0.4, shape))
    starts = (centres - sides / 2).clip(0, extent - 0.25)
    tries = np.concatenate([starts, (centres + sides / 2).clip(starts + 0.25, extent)], axis=2)
    ious = np.array([box_iou(each, boxes).diagonal() for each in tries])
    best = np.abs(ious - rng.uniform(*_SHIFTED_IOUS, len(labels))).argmin(axis=0), np.arange(len(labels))
    decoys = _claims(tries[best], labels["class"], Mistake.SHIFTED, labels["label"])
    return decoys[ious[best] <= _SHIFTED_IOUS[1]]


def _stray(
    image: LabelledViews, sizes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`sizes` are shares of the image's sides. A large box may find no room."""
    view, starts = image.views[0], rng.random((_TRIES, len(sizes), 2)) * (1 - sizes)
    tries = np.concatenate([starts, starts + sizes], axis=2) * np.tile(view.extent, 2)
    clear = np.array([box_iou(each, view.boxes).max(axis=1, initial=0) <= _STRAY_IOU for each in tries])
    decoys = _claims(tries[clear.argmax(axis=0), np.arange(len(sizes))], classes, Mistake.STRAY, -1)
    return decoys[clear.any(axis=0)]


def _misnamed(image: LabelledViews, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    others = other_classes(image, labels)
    classes = (rng.random(others.shape) * others).argmax(axis=1)
    return _claims(labels["box"], classes, Mistake.MISNAMED, labels["label"])[others.any(axis=1)]


def _claims(boxes: np.ndarray, classes: np.ndarray, mistake: Mistake, labels: np.ndarray | int) -> np.ndarray:
    claims = np.zeros(len(boxes), CLAIM)
    claims["box"], claims["class"], claims["mistake"], claims["label"] = boxes, classes, mistake, labels
    return claims
