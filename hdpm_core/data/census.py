"""Counts of a dataset's images and boxes, which follow an edit without a pass over all the images."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hdpm_core.data.dataset import ImageRecord


class ImageState(NamedTuple):
    split: str
    split_is_automatic: bool
    checked: bool
    has_boxes: bool

    @staticmethod
    def of(image: "ImageRecord") -> "ImageState":
        return ImageState(image.split, image.split_is_automatic, image.checked, bool(image.labels))

    @property
    def is_trained_on(self) -> bool:
        return (self.checked or self.has_boxes) and self.split in ("train", "val")


@dataclass(frozen=True)
class Census:
    states: Counter[ImageState]  # the number of images in each
    boxes: Counter[str]  # by class
    images_of: Mapping[str, frozenset[str]]  # by class: the names of those that have a box of it
    straddling: tuple[str, ...]  # the images whose near-copies lie both in and out of the test split

    @staticmethod
    def of(images: Sequence["ImageRecord"]) -> "Census":
        shared = {image.group for image in images if image.split == "test" and image.group}
        shared &= {image.group for image in images if image.split != "test"}
        straddling = tuple(image.name for image in images if image.group in shared)
        return Census(Counter(map(ImageState.of, images)), _boxes(images), _images_of(images), straddling)

    def after(self, old: Sequence["ImageRecord"], new: Sequence["ImageRecord"]) -> "Census":
        """With the `old` images replaced by the `new` ones, which have the same splits and groups."""
        left, came, images_of = _images_of(old), _images_of(new), dict(self.images_of)
        for name in left.keys() | came.keys():
            if turned := left.get(name, frozenset()) ^ came.get(name, frozenset()):
                images_of[name] = turned ^ images_of.get(name, frozenset())
        return Census(
            self.states + Counter(map(ImageState.of, new)) - Counter(map(ImageState.of, old)),
            self.boxes + _boxes(new) - _boxes(old),
            {name: images for name, images in images_of.items() if images},
            self.straddling,
        )


def _boxes(images: Iterable["ImageRecord"]) -> Counter[str]:
    return Counter(label.class_name for image in images for label in image.labels)


def _images_of(images: Iterable["ImageRecord"]) -> dict[str, frozenset[str]]:
    names = defaultdict(list)
    for image in images:
        for label in image.labels:
            names[label.class_name].append(image.name)
    return {class_name: frozenset(own) for class_name, own in names.items()}
