"""Known mistakes, planted in the training labels of a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.model.fitting import positive_labels

KINDS = ("dropped", "shifted", "relabelled", "stray")
SHARE = 0.05  # of a class's boxes, for each kind
SHIFTED_OVERLAP = (0.25, 0.5)  # with the true box: still on the object, but a miss by the VOC rule
_STRAY_OVERLAP = 0.25  # at most, with any label of the planted classes


@dataclass(frozen=True)
class Mistake:
    kind: str
    image: str
    true: Label | None  # None for a stray box
    wrong: Label | None  # None for a dropped one


def kinds_for(confused: Sequence[str]) -> tuple[str, ...]:
    """With one class, no box can be relabelled."""
    return tuple(kind for kind in KINDS if kind != "relabelled" or len(confused) > 1)


def draw_mistakes(
    dataset: Dataset,
    classes: Sequence[str],
    confused: Sequence[str],
    seed: int,
    kinds: Sequence[str] = KINDS,
    share: float = SHARE,
) -> list[Mistake]:
    """Mistakes in the boxes of `classes`. A relabelled box gets another class of `confused`."""
    rng, images, mistakes = np.random.default_rng(seed), dataset.split("trainval"), []
    for name in classes:
        boxes = [(image, label) for image in images for label in positive_labels(image, name)]
        count, others = round(share * len(boxes)), [other for other in confused if other != name]
        for number, index in enumerate(rng.permutation(len(boxes))[: count * len(kinds)]):
            (image, label), kind = boxes[index], kinds[number // count]
            if kind == "stray":
                image, box = _elsewhere(label.box, images, classes, rng)
                mistakes.append(Mistake(kind, image.name, None, Label(f"stray {len(mistakes)}", name, box)))
            elif kind == "shifted":
                wrong = replace(label, box=_shifted(label.box, image, rng))
                mistakes.append(Mistake(kind, image.name, label, wrong))
            elif kind == "relabelled":
                wrong = replace(label, class_name=others[rng.integers(len(others))])
                mistakes.append(Mistake(kind, image.name, label, wrong))
            else:
                mistakes.append(Mistake(kind, image.name, label, None))
    return mistakes


def with_mistakes(dataset: Dataset, mistakes: Iterable[Mistake]) -> Dataset:
    labels = {image.name: {label.key: label for label in image.labels} for image in dataset.images}
    for mistake in mistakes:
        if mistake.wrong is not None:
            labels[mistake.image][mistake.wrong.key] = mistake.wrong
        else:
            del labels[mistake.image][mistake.true.key]
    images = (replace(image, labels=tuple(labels[image.name].values())) for image in dataset.images)
    return replace(dataset, images=tuple(images))


def _shifted(box: Box, image: ImageRecord, rng: np.random.Generator) -> Box:
    """Moved in any direction, and cut off where it leaves the image."""
    while True:
        step = rng.uniform(-0.7, 0.7, 2) * (box.width, box.height)
        moved = Box(*(box + np.tile(step, 2)).round().clip(0, (image.width, image.height) * 2).tolist())
        if SHIFTED_OVERLAP[0] <= iou(box, moved) < SHIFTED_OVERLAP[1]:
            return moved


def _elsewhere(
    box: Box, images: Sequence[ImageRecord], classes: Sequence[str], rng: np.random.Generator
) -> tuple[ImageRecord, Box]:
    """A box of the same size, anywhere in any image but on an object of these classes."""
    while True:
        image = images[rng.integers(len(images))]
        size = np.minimum((box.width, box.height), (image.width, image.height))
        corner = (rng.random(2) * ((image.width, image.height) - size)).round()
        stray = Box(*corner.tolist(), *(corner + size).tolist())
        objects = (label.box for label in image.labels if label.class_name in classes)
        if all(iou(stray, other) <= _STRAY_OVERLAP for other in objects):
            return image, stray
